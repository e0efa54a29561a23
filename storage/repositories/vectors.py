"""The vectors of messages and memories, and what a search needs to know of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update
from sqlalchemy.orm import aliased

from storage.repositories.conversations import MESSAGES, Message
from storage.tables import ConversationRow, MemoryRow, MessageRow, VectorRow


@dataclass(frozen=True)
class Unembedded:
    message_id: int
    conversation_id: int
    texts: tuple[tuple[int | None, str], ...]  # the message's, and then each memory's with its id


@dataclass(frozen=True)
class Sought:
    """A message, or a memory in one."""

    message: Message
    memory: str | None
    before: str  # the other side's message before it


_SOUGHT = MessageRow.undone, MessageRow.unsought, MessageRow.kind, ConversationRow.closed
_STATE = select(MessageRow.id, MessageRow.conversation_id, MessageRow.author, MessageRow.text, *_SOUGHT).join(
    ConversationRow
)
_WAITING = _STATE.where(~MessageRow.embedded)
_OLD_AND_WAITING = (
    _WAITING.where(MessageRow.conversation_id == bindparam("conversation"), MessageRow.position < bindparam("before"))
    .order_by(MessageRow.position.desc())
    .limit(bindparam("most"))
)
_SINCE = (
    select(
        VectorRow.id,
        MessageRow.position,
        MessageRow.own,
        MessageRow.user_id,
        MessageRow.author,
        MessageRow.text,
        MemoryRow.text,
        VectorRow.vector,
    )
    .join(MessageRow, VectorRow.message_id == MessageRow.id)
    .outerjoin(MemoryRow, VectorRow.memory_id == MemoryRow.id)
    .where(VectorRow.conversation_id == bindparam("conversation"), VectorRow.id > bindparam("after"))
    .order_by(VectorRow.id)
    .limit(bindparam("most"))
)
_BEFORE = aliased(MessageRow)
_FOUND = (
    MESSAGES.add_columns(VectorRow.id, MemoryRow.text, _BEFORE.text)
    .select_from(VectorRow)
    .join(MessageRow, VectorRow.message_id == MessageRow.id)
    .outerjoin(MemoryRow, VectorRow.memory_id == MemoryRow.id)
    .outerjoin(
        _BEFORE,
        (_BEFORE.conversation_id == MessageRow.conversation_id)
        & (_BEFORE.position == MessageRow.position - 1)
        & (_BEFORE.own != MessageRow.own)
        & ~(_BEFORE.undone | _BEFORE.unsought),
    )
    .where(VectorRow.id.in_(bindparam("ids", expanding=True)), ~MessageRow.undone, MemoryRow.replaced_by_id.is_(None))
)


@dataclass(frozen=True)
class Vectors:
    sql: Connection

    def unembedded(self, most: int) -> list[Unembedded]:
        return self._with_memories(self.sql.execute(_WAITING.limit(most)).all())

    def unembedded_in(self, conversation: int, before: int, most: int) -> list[Unembedded]:
        """The latest before that position."""
        values = {"conversation": conversation, "before": before, "most": most}
        return self._with_memories(self.sql.execute(_OLD_AND_WAITING, values).all())

    def save(self, read: Sequence[Unembedded], vectors: Sequence[str]) -> None:
        """A vector for each of their texts, in order. A message that has changed meanwhile goes on waiting."""
        ids, each = [one.message_id for one in read], iter(vectors)
        unchanged = set(self._with_memories(self.sql.execute(_WAITING.where(MessageRow.id.in_(ids))).all()))
        rows = [
            {
                "conversation_id": one.conversation_id,
                "message_id": one.message_id,
                "memory_id": memory,
                "vector": vector,
            }
            for one in read
            for (memory, _), vector in zip(one.texts, each, strict=False)
            if one in unchanged
        ]
        done = [one.message_id for one in read if one in unchanged]
        self.sql.execute(delete(VectorRow).where(VectorRow.message_id.in_(done)))
        self.sql.execute(update(MessageRow).where(MessageRow.id.in_(done)).values(embedded=True))
        if rows:
            self.sql.execute(insert(VectorRow), rows)

    def since(self, conversation: int, after: int, most: int) -> list[tuple[int, int, str, str, str, bool]]:
        """Each later vector's id, position, speaker (none for the character), words, value, and if it is a memory's."""
        rows = self.sql.execute(_SINCE, {"conversation": conversation, "after": after, "most": most})
        return [
            (number, position, "" if own else user, f"{author}: {memory or text}", vector, bool(memory))
            for number, position, own, user, author, text, memory, vector in rows
        ]

    def sought(self, ids: Collection[int]) -> dict[int, Sought]:
        """By vector, for those that still stand."""
        rows = self.sql.execute(_FOUND, {"ids": list(ids)})
        return {number: Sought(Message(*said), memory, before or "") for *said, number, memory, before in rows}

    def _with_memories(self, rows: Sequence[Any]) -> list[Unembedded]:
        if not rows:
            return []
        query = select(MemoryRow.message_id, MemoryRow.id, MemoryRow.text).order_by(MemoryRow.id)
        memories = self.sql.execute(query.where(MemoryRow.message_id.in_([row.id for row in rows]))).all()
        waiting = []
        for row in rows:
            own = [] if row.unsought else [(None, f"{row.author}: {row.text}")]
            made = [(memory, f"{row.author}: {text}") for message, memory, text in memories if message == row.id]
            is_sought = not (row.undone or row.closed or row.kind == "overheard")
            waiting.append(Unembedded(row.id, row.conversation_id, (*own, *made) if is_sought else ()))
        return waiting
