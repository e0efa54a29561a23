"""Changes to something that was said, in every conversation that heard it. A line's id is that of its first row."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, literal, select, update

from storage.repositories.conversations import MESSAGES, Message
from storage.repositories.summaries import drop_derived
from storage.tables import MemoryRow, MessageRow

_HANDLES = select(MessageRow.handles).filter_by(id=bindparam("first"))
_CHANGE = update(MessageRow).filter_by(id=bindparam("first"))
_BY_KEY = MESSAGES.where(MessageRow.key == bindparam("key")).order_by(MessageRow.id)


def rows_of(*lines: int) -> ColumnElement[bool]:
    return MessageRow.id.in_(lines) | MessageRow.line.in_(lines)


@dataclass(frozen=True)
class Lines:
    sql: Connection

    def with_key(self, key: str) -> list[Message]:
        return [Message(*row) for row in self.sql.execute(_BY_KEY, {"key": key})]

    def heard(self, line: int) -> dict[int, Message]:
        """By conversation, unless it is undone."""
        rows = self.sql.execute(MESSAGES.where(rows_of(line), ~MessageRow.undone))
        return {message.conversation_id: message for message in (Message(*row) for row in rows)}

    def undo(self, lines: Collection[int]) -> None:
        """Take them out of the history, with the memories that came of them."""
        rows = select(MessageRow.id).where(rows_of(*lines))
        drop_derived(self.sql, rows_of(*lines))
        self.sql.execute(update(MessageRow).where(rows_of(*lines)).values(undone=True))
        self.sql.execute(delete(MemoryRow).where(MemoryRow.message_id.in_(rows)))
        self.sql.execute(update(MemoryRow).where(MemoryRow.replaced_by_id.in_(rows)).values(replaced_by_id=None))

    def delete(self, line: int) -> None:
        drop_derived(self.sql, rows_of(line))
        self.sql.execute(delete(MessageRow).where(rows_of(line)))

    def edit(self, line: int, text: str, still_says: Callable[[str], bool]) -> None:
        """A memory that it no longer bears out goes, and what that memory had corrected comes back."""
        rows = select(MessageRow.id).where(rows_of(line))
        drop_derived(self.sql, rows_of(line))
        self.sql.execute(update(MessageRow).where(rows_of(line)).values(text=text))
        memories = self.sql.execute(select(MemoryRow.id, MemoryRow.text).where(MemoryRow.message_id.in_(rows))).all()
        if gone := [memory for memory, said in memories if not still_says(said)]:
            self.sql.execute(delete(MemoryRow).where(MemoryRow.id.in_(gone)))
            self.sql.execute(update(MemoryRow).where(MemoryRow.replaced_by_id.in_(rows)).values(replaced_by_id=None))

    def repost(self, line: int, key: str, author: str) -> None:
        """It now stands on the platform as another message, under another name."""
        self.sql.execute(update(MessageRow).where(rows_of(line)).values(author=author, key=key))

    def versions(self, line: int) -> list[Message]:
        """Of a reply, oldest first."""
        rows = self.sql.execute(MESSAGES.where(rows_of(line), MessageRow.own).order_by(MessageRow.id))
        return [Message(*row) for row in rows]

    def add_version(self, reply: Message, text: str, at: float) -> Message:
        """It takes the reply's place in the history."""
        same = ("conversation_id", "position", "user_id", "own", "author")
        new = {"text": text, "created_at": at, "line": reply.line}
        columns = MessageRow.__table__.c
        row = select(*(columns[name] for name in same), *(literal(new[name], columns[name].type) for name in new))
        self.sql.execute(insert(MessageRow).from_select([*same, *new], row.where(MessageRow.id == reply.id)))
        self.choose(version := self.versions(reply.line)[-1])
        return version

    def choose(self, version: Message) -> None:
        """The other versions leave the history. Their memories are set aside, in case one is chosen again."""
        own = rows_of(version.line) & MessageRow.own
        drop_derived(self.sql, rows_of(version.line))
        self.sql.execute(update(MessageRow).where(own).values(undone=MessageRow.id != version.id))
        self.sql.execute(update(MessageRow).where(rows_of(version.line), ~MessageRow.own).values(text=version.text))
        theirs = MemoryRow.message_id.in_(select(MessageRow.id).where(own))
        self.sql.execute(update(MemoryRow).where(theirs).values(replaced_by_id=MemoryRow.message_id))
        self.sql.execute(update(MemoryRow).filter_by(message_id=version.id).values(replaced_by_id=None))

    def handles(self, line: int) -> list[str]:
        """The platform's, on each part of a reply that was delivered."""
        return (self.sql.scalar(_HANDLES, {"first": line}) or "").split()

    def note_delivery(self, line: int, part: int, key: str, handle: str) -> None:
        """An empty handle means that the part is deleted."""
        handles = self.handles(line)
        handles[part : part + 1] = [handle]
        self.sql.execute(_CHANGE, {"first": line, "handles": " ".join(handles)} | ({} if part else {"key": key}))
