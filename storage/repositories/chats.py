from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cache
from typing import Any

from sqlalchemy import Connection, Select, bindparam, delete, func, insert, literal, select, union_all, update

from storage.repositories.upsert import upsert
from storage.tables import (
    BanRow,
    CastRow,
    ChatRow,
    ChoiceRow,
    ConversationRow,
    InboxRow,
    MessageRow,
    OutboxRow,
    PinRow,
    ReplyRow,
    StageNoteRow,
)


@dataclass(frozen=True)
class Choice:
    scope: str
    persona_id: int
    locked: bool


@dataclass(frozen=True)
class Manner:
    """What a chat's admins have set."""

    mode: str = "addressed"
    follows: bool = False
    role_play: bool = False
    length: str = ""
    filter: str = ""
    guard: str = ""
    timezone: str = ""
    speaks: bool = False


_CHAT = select(ChatRow).filter_by(id=bindparam("chat"))
_CHANGE = update(ChatRow).filter_by(id=bindparam("chat"))


@cache
def _choices(scopes: int) -> Select[str, int, bool]:
    """With one parameter for each, since a list would be spliced into the statement anew at each run."""
    query = select(ChoiceRow.scope, ChoiceRow.persona_id, ChoiceRow.locked)
    return query.where(ChoiceRow.scope.in_([bindparam(f"scope{number}") for number in range(scopes)]))


@dataclass(frozen=True)
class Chats:
    sql: Connection

    def ensure(self, chat: str, private: bool, address: str = "", title: str = "", server: str = "") -> None:
        if not (row := self._row(chat)):
            self.sql.execute(insert(ChatRow), {"id": chat, "platform": chat.partition(":")[0], "private": private})
        told = {"address": address, "title": title, "server": server}
        if news := {key: value for key, value in told.items() if value and value != getattr(row, key, None)}:
            self.sql.execute(_CHANGE, {"chat": chat, **news})

    def former_id(self, chat: str) -> str | None:
        return row.former_id if (row := self._row(chat)) else None

    def is_private(self, chat: str) -> bool:
        return bool(self._row(chat).private)

    def is_known_as_private(self, chat: str) -> bool:
        return bool((row := self._row(chat)) and row.private)

    def count(self) -> int:
        return self.sql.execute(select(func.count()).select_from(ChatRow)).scalar_one()

    def active(self, platform: str, since: float, limit: int) -> list[tuple[str, bool, str, str]]:
        """The id, privacy, thread and address of the places that last had a message for the bot."""
        is_last = (MessageRow.conversation_id == ConversationRow.id) & (
            MessageRow.position == ConversationRow.length - 1
        )
        talked = select(ConversationRow.chat_id, ConversationRow.thread, MessageRow.created_at.label("at"))
        places = union_all(
            talked.join(MessageRow, is_last), select(InboxRow.chat_id, literal(""), InboxRow.received_at)
        ).subquery()
        query = (
            select(ChatRow.id, ChatRow.private, places.c.thread, ChatRow.address)
            .join(places, places.c.chat_id == ChatRow.id)
            .where(ChatRow.platform == platform, places.c.at >= since)
            .group_by(ChatRow.id, places.c.thread)
        )
        rows = self.sql.execute(query.order_by(func.max(places.c.at).desc()).limit(limit))
        return [(chat, private, thread, address or "") for chat, private, thread, address in rows]

    def manner(self, chat: str) -> Manner:
        return Manner(*(getattr(row, one.name) for one in fields(Manner))) if (row := self._row(chat)) else Manner()

    def set_manner(self, chat: str, **changed: str | bool) -> None:
        self.sql.execute(_CHANGE, {"chat": chat, **changed})

    def drop_overheard(self, chat: str, thread: str | None = None) -> list[int]:
        """In one thread, or in all. Returns their conversations."""
        place = {"chat_id": chat} | ({} if thread is None else {"thread": thread})
        here = select(ConversationRow.id).filter_by(**place)
        self.sql.execute(delete(MessageRow).where(MessageRow.conversation_id.in_(here), MessageRow.kind == "overheard"))
        self.sql.execute(delete(InboxRow).filter_by(state="overheard", **place))
        return list(self.sql.scalars(here))

    def announce(self, chat: str, persona_id: int) -> bool:
        """Note that the chat now knows who speaks. True if it knew another persona before."""
        before = self._row(chat).announced_persona_id
        if before != persona_id:
            self.sql.execute(_CHANGE, {"chat": chat, "announced_persona_id": persona_id})
        return before not in (None, persona_id)

    def choice(self, scopes: Sequence[str]) -> Choice | None:
        """The choice of the first scope that has made one."""
        values = {f"scope{number}": scope for number, scope in enumerate(scopes)}
        choices = (Choice(*row) for row in self.sql.execute(_choices(len(scopes)), values))
        return min(choices, key=lambda choice: scopes.index(choice.scope), default=None)

    def most_chosen(self, limit: int) -> list[int]:
        """Personas' ids."""
        chosen = union_all(select(ChoiceRow.persona_id), select(CastRow.persona_id)).subquery().c.persona_id
        query = select(chosen).group_by(chosen).order_by(func.count().desc())
        return list(self.sql.scalars(query.limit(limit)))

    def choose(self, scope: str, persona_id: int, *, locked: bool = False) -> None:
        upsert(self.sql, ChoiceRow, {"scope": scope}, persona_id=persona_id, locked=locked)

    def clear_choices(self, persona_id: int | None = None) -> None:
        """Every choice and cast, or one persona's part in them."""
        for table in (ChoiceRow, CastRow):
            self.sql.execute(delete(table).where(*([] if persona_id is None else [table.persona_id == persona_id])))

    def move(self, old: str, new: str) -> None:
        """Follow a group to its new id. Doing it twice is harmless."""
        self.ensure(new, private=False)
        self.sql.execute(_CHANGE, {"chat": new, "former_id": self.former_id(new) or self.former_id(old) or old})
        if row := self._row(old):
            kept = asdict(self.manner(old)) | {"announced_persona_id": row.announced_persona_id}
            self.sql.execute(_CHANGE, {"chat": new, **kept})
            self.sql.execute(delete(CastRow).filter_by(chat_id=new))
        # Its messages have other ids there.
        moving = MessageRow.conversation_id.in_(select(ConversationRow.id).filter_by(chat_id=old))
        self.sql.execute(update(MessageRow).where(moving, MessageRow.handles.is_not(None)).values(handles=None))
        banned = select(BanRow.user_id).filter_by(scope=new).correlate(None)
        self.sql.execute(update(BanRow).where(BanRow.scope == old, BanRow.user_id.not_in(banned)).values(scope=new))
        for table in (ConversationRow, ReplyRow, InboxRow, OutboxRow, CastRow, StageNoteRow, PinRow):
            self.sql.execute(update(table).where(table.chat_id == old).values(chat_id=new))
        if choice := self.choice([old]):
            self.choose(new, choice.persona_id, locked=choice.locked)
        self.sql.execute(delete(ChoiceRow).where(ChoiceRow.scope == old))
        self.sql.execute(delete(ChatRow).where(ChatRow.id == old))

    def _row(self, chat: str) -> Any:
        return self.sql.execute(_CHAT, {"chat": chat}).first()
