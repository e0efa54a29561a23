import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from storage.models import ConversationRow, MemoryRow, MessageRow

# History is read from a multiple of this position, so that its start holds still for many turns.
HISTORY_BLOCK_MESSAGES = 48


@dataclass(frozen=True)
class Message:
    id: int
    conversation_id: int
    user_id: str
    own: bool
    author: str
    text: str


_MESSAGES = select(
    MessageRow.id, MessageRow.conversation_id, MessageRow.user_id, MessageRow.own, MessageRow.author, MessageRow.text
)


@dataclass(frozen=True)
class Conversations:
    session: Session

    def find(self, chat: str, thread: str, persona_id: int) -> int | None:
        query = select(ConversationRow.id).filter_by(chat_id=chat, thread=thread, persona_id=persona_id, closed=False)
        return self.session.scalar(query.order_by(ConversationRow.id).limit(1))

    def open(self, chat: str, thread: str, persona_id: int) -> int:
        if found := self.find(chat, thread, persona_id):
            return found
        row = ConversationRow(chat_id=chat, thread=thread, persona_id=persona_id)
        self.session.add(row)
        self.session.flush()
        return row.id

    def chat_of(self, conversation: int) -> str:
        return self.session.get_one(ConversationRow, conversation).chat_id

    def close(self, conversation: int) -> None:
        self.session.get_one(ConversationRow, conversation).closed = True
        self.session.execute(delete(MemoryRow).filter_by(conversation_id=conversation))

    def append(self, conversation: int, user: str, author: str, text: str, *, own: bool = False) -> int:
        row = self.session.get_one(ConversationRow, conversation)
        row.length += 1
        message = insert(MessageRow).values(
            conversation_id=conversation,
            position=row.length - 1,
            user_id=user,
            own=own,
            author=author,
            text=text,
            created_at=time.time(),
        )
        return self.session.execute(message.returning(MessageRow.id)).scalar_one()

    def message(self, message_id: int) -> Message | None:
        """None once it is undone or deleted."""
        row = self.session.execute(_MESSAGES.where(MessageRow.id == message_id, ~MessageRow.undone)).first()
        return Message(*row) if row else None

    def history(self, through: int) -> list[Message]:
        """The recent messages of a conversation, up to and including the one with the id `through`."""
        last = self.session.get_one(MessageRow, through)
        start = (last.position // HISTORY_BLOCK_MESSAGES - 1) * HISTORY_BLOCK_MESSAGES
        query = _MESSAGES.where(
            MessageRow.conversation_id == last.conversation_id,
            MessageRow.position.between(start, last.position),
            ~MessageRow.undone | (MessageRow.id == through),
        )
        return [Message(*row) for row in self.session.execute(query.order_by(MessageRow.position))]

    def latest_turn(self, conversation: int, user: str) -> list[Message]:
        """The user's last messages, then the reply to them if they got one."""
        query = select(MessageRow.id).filter_by(conversation_id=conversation, user_id=user, undone=False)
        last = self.session.scalar(query.order_by(MessageRow.position.desc()).limit(1))
        theirs = [message for message in self.history(last) if message.user_id == user] if last else []
        start = max((position + 1 for position, message in enumerate(theirs[:-1]) if message.own), default=0)
        return theirs[start:]

    def undo(self, ids: Collection[int]) -> None:
        """Take messages out of the history, with the memories that came of them."""
        self.session.execute(update(MessageRow).where(MessageRow.id.in_(ids)).values(undone=True))
        self.session.execute(delete(MemoryRow).where(MemoryRow.message_id.in_(ids)))
        self.session.execute(update(MemoryRow).where(MemoryRow.replaced_by_id.in_(ids)).values(replaced_by_id=None))
