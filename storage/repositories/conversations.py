import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Select, bindparam, delete, func, insert, select, update

from storage.tables import ConversationRow, MemoryRow, MessageRow, SummaryRow, VectorRow

# History is read from a multiple of this position, so that its start holds still for many turns.
HISTORY_BLOCK_MESSAGES = 48

# Ordinary; by someone who plays a part; by someone who was not addressing the bot; a character's greeting; or
# its reply as a castmate heard it; or brought in from another program.
Kind = Literal["", "played", "overheard", "greeting", "castmate", "imported"]


@dataclass(frozen=True)
class Message:
    id: int
    conversation_id: int
    user_id: str
    own: bool
    author: str
    text: str
    position: int
    line: int
    kind: Kind
    lore: str | None
    created_at: float

    @property
    def block(self) -> int:
        return self.position // HISTORY_BLOCK_MESSAGES

    @property
    def is_castmates(self) -> bool:
        return not self.own and self.kind in ("castmate", "greeting")

    @property
    def lore_marks(self) -> list[int]:
        return list(map(int, (self.lore or "").split()))


def _history_start(end: int) -> int:
    return (end // HISTORY_BLOCK_MESSAGES - 1) * HISTORY_BLOCK_MESSAGES


def leaving(history: list[Message]) -> int:
    """How many of these will have left the history after a reply and one more message."""
    start = _history_start(history[-1].position + 2)
    return sum(message.position < start for message in history)


MESSAGES: Select[*tuple[Any, ...]] = select(
    MessageRow.id,
    MessageRow.conversation_id,
    MessageRow.user_id,
    MessageRow.own,
    MessageRow.author,
    MessageRow.text,
    MessageRow.position,
    func.coalesce(MessageRow.line, MessageRow.id),
    MessageRow.kind,
    MessageRow.lore,
    MessageRow.created_at,
)
_MESSAGE = MESSAGES.where(MessageRow.id == bindparam("message"), ~MessageRow.undone)
_POSITION = select(MessageRow.conversation_id, MessageRow.position).filter_by(id=bindparam("message"))
_HISTORY = MESSAGES.where(
    MessageRow.conversation_id == bindparam("conversation"),
    MessageRow.position.between(bindparam("start"), bindparam("end")),
    ~MessageRow.undone | (MessageRow.id == bindparam("last")),
).order_by(MessageRow.position)
_IMPORTED = "created_at", "own", "author", "text"
_ADD_MESSAGE = insert(MessageRow).returning(MessageRow.id)
_OPEN = (
    select(ConversationRow.id)
    .filter_by(chat_id=bindparam("chat"), thread=bindparam("thread"), persona_id=bindparam("persona"), closed=False)
    .order_by(ConversationRow.id)
)
_START = insert(ConversationRow).returning(ConversationRow.id)
_CHAT = select(ConversationRow.chat_id).filter_by(id=bindparam("conversation"))
_LENGTHEN = (
    update(ConversationRow)
    .filter_by(id=bindparam("conversation"))
    .values(length=ConversationRow.length + 1)
    .returning(ConversationRow.length)
)


@dataclass(frozen=True)
class Conversations:
    sql: Connection

    def find(self, chat: str, thread: str, persona_id: int) -> int | None:
        return self.sql.scalar(_OPEN, {"chat": chat, "thread": thread, "persona": persona_id})

    def open(self, chat: str, thread: str, persona_id: int) -> int:
        if found := self.find(chat, thread, persona_id):
            return found
        return self.sql.execute(_START, {"chat_id": chat, "thread": thread, "persona_id": persona_id}).scalar_one()

    def chat_of(self, conversation: int) -> str:
        return self.sql.execute(_CHAT, {"conversation": conversation}).scalar_one()

    def close(self, conversation: int) -> None:
        self.sql.execute(update(ConversationRow).filter_by(id=conversation).values(closed=True))
        for table in (VectorRow, SummaryRow, MemoryRow):
            self.sql.execute(delete(table).filter_by(conversation_id=conversation))

    def append(
        self,
        conversation: int,
        user: str,
        author: str,
        text: str,
        *,
        own: bool = False,
        kind: Kind = "",
        line: int | None = None,
        key: str | None = None,
    ) -> int:
        """`line` is given for a copy of what another conversation holds."""
        length = self.sql.execute(_LENGTHEN, {"conversation": conversation}).scalar_one()
        where = {"conversation_id": conversation, "position": length - 1, "created_at": time.time()}
        what = {"user_id": user, "own": own, "author": author, "text": text, "kind": kind, "line": line, "key": key}
        return self.sql.execute(_ADD_MESSAGE, where | what).scalar_one()

    def put_before(self, conversation: int, user: str, said: Sequence[tuple[float, bool, str, str]], key: str) -> None:
        """Messages from elsewhere go before all that it holds: each one's time, whether it is own, author and text."""
        first = self.sql.scalar(select(func.min(MessageRow.position)).filter_by(conversation_id=conversation))
        if first is None:
            lengthened = _LENGTHEN.values(length=ConversationRow.length + len(said))
            first = self.sql.execute(lengthened, {"conversation": conversation}).scalar_one()
        shared = {"conversation_id": conversation, "user_id": user, "kind": "imported"}
        rows = [
            shared
            | {
                "position": first - len(said) + place,
                "key": None if place else key,
                **dict(zip(_IMPORTED, one, strict=True)),
            }
            for place, one in enumerate(said)
        ]
        self.sql.execute(insert(MessageRow), rows)

    def mark_lore(self, message: int, marks: Iterable[int]) -> None:
        self.sql.execute(update(MessageRow).filter_by(id=message).values(lore=" ".join(map(str, marks))))

    def message(self, message_id: int) -> Message | None:
        """None once it is undone or deleted."""
        row = self.sql.execute(_MESSAGE, {"message": message_id}).first()
        return Message(*row) if row else None

    def history(self, through: int) -> list[Message]:
        """The recent messages of a conversation, up to and including the one with the id `through`."""
        conversation, end = self.sql.execute(_POSITION, {"message": through}).one()
        return self._between(conversation, _history_start(end), end, through)

    def to_summarise(self, conversation: int, start: int, end: int) -> list[Message]:
        """From one position up to another, less what was overheard or is not to be recalled."""
        query = MESSAGES.where(MessageRow.conversation_id == conversation, MessageRow.position.between(start, end - 1))
        query = query.where(~MessageRow.undone, ~MessageRow.unsought, MessageRow.kind != "overheard")
        return [Message(*row) for row in self.sql.execute(query.order_by(MessageRow.position))]

    def latest(self, conversation: int, user: str | None = None) -> list[Message]:
        """The last that were said to the cast and by it, with one user or with anyone."""
        query = MESSAGES.where(MessageRow.conversation_id == conversation, ~MessageRow.undone)
        query = query.where(
            MessageRow.kind.in_(["", "played", "castmate"]), *([MessageRow.user_id == user] if user else [])
        )
        rows = self.sql.execute(query.order_by(MessageRow.position.desc()).limit(HISTORY_BLOCK_MESSAGES))
        return [Message(*row) for row in rows][::-1]

    def drop_overheard(self, conversation: int) -> None:
        """What has left the history."""
        length = self.sql.execute(select(ConversationRow.length).filter_by(id=conversation)).scalar_one()
        overheard = delete(MessageRow).filter_by(conversation_id=conversation, kind="overheard")
        self.sql.execute(overheard.where(MessageRow.position < _history_start(length - 1)))

    def _between(self, conversation: int, start: int, end: int, last: int) -> list[Message]:
        rows = self.sql.execute(_HISTORY, {"conversation": conversation, "start": start, "end": end, "last": last})
        return [Message(*row) for row in rows]
