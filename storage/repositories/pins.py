import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, insert, select

from storage.tables import PinRow


@dataclass(frozen=True)
class Pin:
    id: int
    user_id: str
    name: str
    text: str
    everywhere: bool


_HERE = (PinRow.chat_id == bindparam("chat")) & (PinRow.thread == bindparam("thread"))
_FOLLOWING = PinRow.chat_id.is_(None) & PinRow.user_id.in_(bindparam("users", expanding=True))
_AT_HAND = (
    select(PinRow.id, PinRow.user_id, PinRow.name, PinRow.text, PinRow.chat_id.is_(None))
    .where(PinRow.persona_id == bindparam("persona"), _HERE | _FOLLOWING)
    .order_by(PinRow.id)
)


@dataclass(frozen=True)
class Pins:
    sql: Connection

    def at_hand(self, persona: int, chat: str, thread: str, users: Collection[str]) -> list[Pin]:
        """Those that were made here, and those that follow `users` everywhere."""
        values = {"persona": persona, "chat": chat, "thread": thread, "users": list(users)}
        return [Pin(*row) for row in self.sql.execute(_AT_HAND, values)]

    def add(self, persona: int, chat: str | None, thread: str, user: str, name: str, text: str) -> None:
        """With no `chat`, it holds everywhere."""
        where = {"persona_id": persona, "chat_id": chat, "thread": thread, "created_at": time.time()}
        self.sql.execute(insert(PinRow), where | {"user_id": user, "name": name, "text": text})

    def delete(self, pin: int, user: str | None = None) -> bool:
        """With a `user`, only if it is theirs."""
        statement = delete(PinRow).filter_by(id=pin, **({"user_id": user} if user else {}))
        return self.sql.scalar(statement.returning(PinRow.id)) is not None
