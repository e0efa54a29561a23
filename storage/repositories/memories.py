from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from storage.tables import MemoryRow, MessageRow

# A turn reads this many of a conversation's newest memories, so that its cost does not grow with the chat.
ACTIVE_MEMORIES = 400


@dataclass(frozen=True)
class StoredMemory:
    id: int
    text: str
    about: str
    name: str
    message_id: int


_STANDING = (
    select(MemoryRow.id, MemoryRow.text, MemoryRow.about, MemoryRow.name, MemoryRow.message_id)
    .where(MemoryRow.replaced_by_id.is_(None))
    .order_by(MemoryRow.id.desc())
    .limit(ACTIVE_MEMORIES)
)
_ACTIVE = _STANDING.where(MemoryRow.conversation_id == bindparam("conversation"))


@dataclass(frozen=True)
class Memories:
    sql: Connection

    def active(self, conversation: int) -> list[StoredMemory]:
        rows = self.sql.execute(_ACTIVE, {"conversation": conversation})
        return [StoredMemory(*row) for row in rows][::-1]

    def from_turns_of(self, conversation: int, user: str) -> list[StoredMemory]:
        """What the user said of themselves, and what the character said of itself to them."""
        query = _STANDING.join(MessageRow, MemoryRow.message_id == MessageRow.id)
        rows = self.sql.execute(query.where(MemoryRow.conversation_id == conversation, MessageRow.user_id == user))
        return [StoredMemory(*row) for row in rows][::-1]

    def add(self, conversation: int, message: int, text: str, about: str, name: str) -> None:
        source = {"conversation_id": conversation, "message_id": message}
        self.sql.execute(insert(MemoryRow), source | {"text": text, "about": about, "name": name})

    def replace(self, memories: Collection[int], by_message: int) -> None:
        if memories:
            self.sql.execute(update(MemoryRow).where(MemoryRow.id.in_(memories)).values(replaced_by_id=by_message))

    def made_by(self, message: int) -> list[str]:
        return list(self.sql.scalars(select(MemoryRow.text).filter_by(message_id=message).order_by(MemoryRow.id)))

    def drop_made_by(self, message: int) -> None:
        self.sql.execute(delete(MemoryRow).filter_by(message_id=message))

    def delete(self, memory: int, user: str) -> bool:
        """Only a memory that came from one of the user's own turns."""
        theirs = select(MessageRow.id).where(MessageRow.user_id == user)
        statement = delete(MemoryRow).where(MemoryRow.id == memory, MemoryRow.message_id.in_(theirs))
        return self.sql.scalar(statement.returning(MemoryRow.id)) is not None
