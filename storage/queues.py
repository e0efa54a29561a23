"""The inbox and the outbox, which make a message survive a crash on either side of its turn."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.orm import Session

from storage.models import InboxRow, MessageRow, OutboxRow

Waiting = Literal["turn", "command"]
Settled = Literal["answered", "merged", "refused", "expired"]


@dataclass(frozen=True)
class Received:
    id: int
    chat_id: str
    received_at: float
    payload: str
    message_id: int | None


@dataclass(frozen=True)
class Parcel:
    id: int
    created_at: float
    payload: str


@dataclass(frozen=True)
class Inbox:
    session: Session

    def has(self, key: str) -> bool:
        return self.session.scalar(select(InboxRow.id).filter_by(key=key)) is not None

    def add(self, key: str, chat: str, user: str, state: Waiting | Settled, payload: str | None = None) -> int:
        row = insert(InboxRow).values(
            key=key, chat_id=chat, user_id=user, state=state, payload=payload, received_at=time.time()
        )
        return self.session.execute(row.returning(InboxRow.id)).scalar_one()

    def waiting(self, state: Waiting, chat: str | None = None) -> list[Received]:
        query = select(InboxRow).filter_by(state=state, **({"chat_id": chat} if chat else {}))
        rows = self.session.scalars(query.order_by(InboxRow.id))
        return [Received(row.id, row.chat_id, row.received_at, row.payload or "", row.message_id) for row in rows]

    def are_waiting(self, items: Collection[int], state: Waiting = "turn") -> bool:
        query = select(func.count()).where(InboxRow.id.in_(items), InboxRow.state == state)
        return self.session.scalar(query) == len(items)

    def mark_stored(self, item: int, message: int) -> None:
        self.session.execute(update(InboxRow).filter_by(id=item).values(message_id=message))

    def settle(self, items: Collection[int], state: Settled) -> None:
        self.session.execute(update(InboxRow).where(InboxRow.id.in_(items)).values(state=state, payload=None))

    def waiting_chats(self) -> list[str]:
        """Those with a turn to take, the longest waiting first."""
        query = select(InboxRow.chat_id).filter_by(state="turn").group_by(InboxRow.chat_id)
        return list(self.session.scalars(query.order_by(func.min(InboxRow.id))))

    def waiting_turns(self) -> int:
        return self.session.execute(select(func.count()).where(InboxRow.state == "turn")).scalar_one()

    def counts(self) -> dict[str, int]:
        rows = self.session.execute(select(InboxRow.state, func.count()).group_by(InboxRow.state))
        return {state: count for state, count in rows}

    def was_never_used(self) -> bool:
        return not any(self.session.scalar(select(table.id).limit(1)) for table in (InboxRow, MessageRow, OutboxRow))


@dataclass(frozen=True)
class Outbox:
    session: Session

    def add(self, chat: str, user: str | None, payload: str) -> None:
        self.session.add(OutboxRow(chat_id=chat, user_id=user, payload=payload, created_at=time.time()))

    def first(self, chat: str) -> Parcel | None:
        query = select(OutboxRow.id, OutboxRow.created_at, OutboxRow.payload).filter_by(chat_id=chat)
        row = self.session.execute(query.order_by(OutboxRow.id).limit(1)).first()
        return Parcel(*row) if row else None

    def chats(self) -> list[str]:
        return list(self.session.scalars(select(OutboxRow.chat_id).distinct()))

    def remove(self, parcel: int) -> None:
        self.session.execute(delete(OutboxRow).filter_by(id=parcel))
