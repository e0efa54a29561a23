"""Conversations' running summaries, and what else is derived from a message and must go when that changes."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, insert, select, update

from storage.tables import MessageRow, SummaryRow, VectorRow


@dataclass(frozen=True)
class StoredSummary:
    until: int
    created_at: float
    text: str


_OF = select(SummaryRow.until, SummaryRow.created_at, SummaryRow.text).filter_by(conversation_id=bindparam("of"))


def drop_derived(sql: Connection, messages: ColumnElement[bool]) -> None:
    """Their vectors, which are made again if they still stand, and any summary that covers one of them."""
    covered = (MessageRow.conversation_id == SummaryRow.conversation_id) & (MessageRow.position < SummaryRow.until)
    theirs = select(MessageRow.conversation_id).where(messages).correlate(None)
    sql.execute(delete(SummaryRow).where(SummaryRow.conversation_id.in_(theirs), exists().where(messages, covered)))
    sql.execute(delete(VectorRow).where(VectorRow.message_id.in_(select(MessageRow.id).where(messages))))
    sql.execute(update(MessageRow).where(messages).values(embedded=False))


@dataclass(frozen=True)
class Summaries:
    sql: Connection

    def of(self, conversation: int) -> StoredSummary | None:
        return StoredSummary(*row) if (row := self.sql.execute(_OF, {"of": conversation}).first()) else None

    def save(self, conversation: int, summary: StoredSummary) -> None:
        self.sql.execute(delete(SummaryRow).filter_by(conversation_id=conversation))
        self.sql.execute(insert(SummaryRow), {"conversation_id": conversation} | vars(summary))
