from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import delete, func, literal, select, union_all, update
from sqlalchemy.orm import Session

from storage.models import ChatRow, ChoiceRow, ConversationRow, InboxRow, MessageRow, OutboxRow, ReplyRow


@dataclass(frozen=True)
class Choice:
    scope: str
    persona_id: int
    locked: bool


@dataclass(frozen=True)
class Chats:
    session: Session

    def ensure(self, chat: str, private: bool) -> None:
        if not self.session.get(ChatRow, chat):
            self.session.add(ChatRow(id=chat, platform=chat.partition(":")[0], private=private))
            self.session.flush()

    def count(self) -> int:
        return self.session.execute(select(func.count()).select_from(ChatRow)).scalar_one()

    def active(self, platform: str, since: float, limit: int) -> list[tuple[str, bool, str]]:
        """The id, privacy and thread of the places that last had a message for the bot."""
        is_last = (MessageRow.conversation_id == ConversationRow.id) & (
            MessageRow.position == ConversationRow.length - 1
        )
        talked = select(ConversationRow.chat_id, ConversationRow.thread, MessageRow.created_at.label("at"))
        places = union_all(
            talked.join(MessageRow, is_last), select(InboxRow.chat_id, literal(""), InboxRow.received_at)
        ).subquery()
        query = (
            select(ChatRow.id, ChatRow.private, places.c.thread)
            .join(places, places.c.chat_id == ChatRow.id)
            .where(ChatRow.platform == platform, places.c.at >= since)
            .group_by(ChatRow.id, places.c.thread)
        )
        rows = self.session.execute(query.order_by(func.max(places.c.at).desc()).limit(limit))
        return [(chat, private, thread) for chat, private, thread in rows]

    def mode(self, chat: str) -> str:
        return self.session.scalar(select(ChatRow.mode).where(ChatRow.id == chat)) or "addressed"

    def set_mode(self, chat: str, mode: str) -> None:
        self.session.get_one(ChatRow, chat).mode = mode

    def announce(self, chat: str, persona_id: int) -> bool:
        """Note that the chat now knows who speaks. True if it knew another persona before."""
        row = self.session.get_one(ChatRow, chat)
        before, row.announced_persona_id = row.announced_persona_id, persona_id
        return before not in (None, persona_id)

    def choice(self, scopes: Sequence[str]) -> Choice | None:
        """The choice of the first scope that has made one."""
        rows = self.session.scalars(select(ChoiceRow).where(ChoiceRow.scope.in_(scopes)))
        row = min(rows, key=lambda row: scopes.index(row.scope), default=None)
        return Choice(row.scope, row.persona_id, row.locked) if row else None

    def choose(self, scope: str, persona_id: int, *, locked: bool = False) -> None:
        self.session.merge(ChoiceRow(scope=scope, persona_id=persona_id, locked=locked))

    def clear_choices(self, persona_id: int | None = None) -> None:
        """Every choice, or those of one persona."""
        wanted = [] if persona_id is None else [ChoiceRow.persona_id == persona_id]
        self.session.execute(delete(ChoiceRow).where(*wanted))

    def move(self, old: str, new: str) -> None:
        """Follow a group to its new id. Doing it twice is harmless."""
        if row := self.session.get(ChatRow, old):
            kept = {name: getattr(row, name) for name in ("platform", "private", "mode", "announced_persona_id")}
            self.session.merge(ChatRow(id=new, **kept))
        for table in (ConversationRow, ReplyRow, InboxRow, OutboxRow):
            self.session.execute(update(table).where(table.chat_id == old).values(chat_id=new))
        if choice := self.choice([old]):
            self.choose(new, choice.persona_id, locked=choice.locked)
        self.session.execute(delete(ChoiceRow).where(ChoiceRow.scope == old))
        self.session.execute(delete(ChatRow).where(ChatRow.id == old))
