"""Everything that is kept about a person: handing it over, and taking it away."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, delete, select, update

from storage.tables import (
    ChatRow,
    ChoiceRow,
    ConversationRow,
    InboxRow,
    MemoryRow,
    MessageRow,
    OutboxRow,
    PersonaRow,
    ReplyRow,
    SceneNoteRow,
    UserRow,
)

# Longer than any platform keeps a message that it might deliver again.
INBOX_KEY_SECONDS = 3 * 86_400
OVERHEARD_SECONDS = 2 * 3600  # what nobody has brought into a scene by then is no longer part of one


@dataclass(frozen=True)
class PersonalData:
    sql: Connection

    def export(self, user: str) -> dict[str, Any]:
        messages = (
            select(
                ConversationRow.chat_id.label("chat"),
                PersonaRow.slug.label("persona"),
                MessageRow.created_at.label("time"),
                MessageRow.own.label("from_character"),
                MessageRow.author,
                MessageRow.text,
                MessageRow.undone,
                ReplyRow.contradiction,
            )
            .select_from(MessageRow)
            .join(ConversationRow)
            .join(PersonaRow)
            .outerjoin(ReplyRow, ReplyRow.message_id == MessageRow.id)
            .where(MessageRow.user_id == user, MessageRow.own | MessageRow.kind.not_in(["castmate", "greeting"]))
        )
        about_them = (MemoryRow.about == user) | MemoryRow.about.startswith(f"{user}#", autoescape=True)
        memories = select(ConversationRow.chat_id.label("chat"), MemoryRow.text).join(MemoryRow).where(about_them)
        notes = select(SceneNoteRow.chat_id.label("chat"), SceneNoteRow.text).filter_by(user_id=user)
        overheard = select(InboxRow.chat_id, InboxRow.payload).filter_by(user_id=user, state="overheard")
        return {
            "user": user,
            "messages": [
                {**row, "time": datetime.fromtimestamp(row["time"], UTC).isoformat(timespec="seconds")}
                for row in self.sql.execute(messages.order_by(MessageRow.id)).mappings()
            ],
            "memories": [dict(row) for row in self.sql.execute(memories.order_by(MemoryRow.id)).mappings()],
            "notes": [dict(row) for row in self.sql.execute(notes.order_by(SceneNoteRow.id)).mappings()],
            "overheard": [
                {"chat": chat, "text": json.loads(str(payload))["text"]}
                for chat, payload in self.sql.execute(overheard)
            ],
        }

    def groups_of(self, user: str) -> list[str]:
        """Those that the user wrote in, under every id that they have had."""
        query = select(ChatRow.id, ChatRow.former_id).join(ConversationRow).join(MessageRow)
        rows = self.sql.execute(query.where(MessageRow.user_id == user, ~ChatRow.private).distinct())
        return [chat for row in rows for chat in row if chat]

    def conversations_of(self, user: str) -> list[int]:
        """Their private ones count even if retention has emptied them."""
        spoken_in = select(MessageRow.conversation_id).filter_by(user_id=user)
        return list(self.sql.scalars(spoken_in.union(select(ConversationRow.id).filter_by(chat_id=user))))

    def forget(self, user: str) -> None:
        """All that stays is the bare id of an owner, of a blocked user, or of a chat that an owner locked."""
        # In a group, the notes on other people's turns can quote what this user said.
        shared = select(ConversationRow.chat_id).join(MessageRow).where(MessageRow.user_id == user)
        self._clear_text(ReplyRow.chat_id.in_(shared))
        if self.sql.scalar(shared.limit(1)):  # then a report that is still waiting may quote them
            self.sql.execute(delete(OutboxRow).where(OutboxRow.user_id.is_(None)))
        statements: Sequence[Any] = (
            delete(ReplyRow).filter_by(user_id=user),
            delete(MessageRow).filter_by(user_id=user),
            delete(InboxRow).filter_by(user_id=user),
            delete(OutboxRow).filter_by(user_id=user),
            delete(SceneNoteRow).filter_by(user_id=user),
            delete(ChoiceRow).filter_by(scope=user, locked=False),
            delete(ChoiceRow).where(ChoiceRow.scope.startswith(f"{user}/", autoescape=True), ~ChoiceRow.locked),
            delete(ChatRow).filter_by(id=user),
            delete(UserRow).filter_by(id=user, owner=False, blocked=False),
        )
        for statement in statements:
            self.sql.execute(statement)

    def expire(self, before: float) -> None:
        """Delete older text, and the memories made from it. The replies' figures stay."""
        self._clear_text(ReplyRow.created_at < before)
        self.sql.execute(delete(MessageRow).where(MessageRow.created_at < before))
        self.sql.execute(delete(SceneNoteRow).where(SceneNoteRow.created_at < before))

    def prune_inbox(self, now: float) -> None:
        stale = InboxRow.state == "overheard", InboxRow.received_at < now - OVERHEARD_SECONDS
        self.sql.execute(delete(InboxRow).where(*stale))
        self.sql.execute(
            delete(InboxRow).where(InboxRow.payload.is_(None), InboxRow.received_at < now - INBOX_KEY_SECONDS)
        )

    def _clear_text(self, wanted: Any) -> None:
        """A fact that a reply broke is the persona's text, and stays."""
        self.sql.execute(update(ReplyRow).where(wanted, ReplyRow.trace.is_not(None)).values(trace=None))
        self.sql.execute(
            update(ReplyRow).where(wanted, ReplyRow.against.is_not(None), ~ReplyRow.against_fact).values(against=None)
        )
