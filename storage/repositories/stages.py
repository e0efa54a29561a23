"""What is set for one channel or thread: its cast, its author's note, and who people play."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, insert, select

from storage.tables import CastRow, StageNoteRow

AUTHOR = ""  # in place of a user, for the author's note

_CAST = (
    select(CastRow.persona_id)
    .filter_by(chat_id=bindparam("chat"), thread=bindparam("thread"))
    .order_by(CastRow.position)
)
_NOTE = select(StageNoteRow.text).filter_by(
    chat_id=bindparam("chat"), thread=bindparam("thread"), about=bindparam("about")
)


@dataclass(frozen=True)
class Stages:
    sql: Connection

    def cast(self, chat: str, thread: str) -> list[int]:
        """Personas' ids, in the order that they joined."""
        return list(self.sql.scalars(_CAST, {"chat": chat, "thread": thread}))

    def set_cast(self, chat: str, thread: str, personas: Sequence[int]) -> None:
        self.sql.execute(delete(CastRow).filter_by(chat_id=chat, thread=thread))
        for position, persona in enumerate(personas):
            self.sql.execute(insert(CastRow).values(chat_id=chat, thread=thread, persona_id=persona, position=position))

    def note(self, chat: str, thread: str, about: str) -> str:
        return self.sql.scalar(_NOTE, {"chat": chat, "thread": thread, "about": about}) or ""

    def parts(self, chat: str, thread: str, users: Collection[str]) -> dict[str, str]:
        """By user."""
        query = select(StageNoteRow.about, StageNoteRow.text).filter_by(chat_id=chat, thread=thread)
        return {user: text for user, text in self.sql.execute(query.where(StageNoteRow.about.in_(users)))}

    def set_note(self, chat: str, thread: str, about: str, writer: str, text: str) -> None:
        """With no text, remove it."""
        where = {"chat_id": chat, "thread": thread, "about": about}
        self.sql.execute(delete(StageNoteRow).filter_by(**where))
        if text:
            self.sql.execute(insert(StageNoteRow).values(user_id=writer, created_at=time.time(), text=text, **where))
