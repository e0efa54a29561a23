"""The messages that others reply to."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, insert, select, update

from storage.tables import InboxRow, MessageRow, QuoteRow, ReplyRow


@dataclass(frozen=True)
class Quoted:
    key: str
    user_id: str
    own: bool
    author: str
    text: str


@dataclass(frozen=True)
class Quotes:
    sql: Connection

    def add(self, item: int, quoted: Quoted) -> None:
        """`item` is the inbox's id of the message that replies."""
        self.sql.execute(insert(QuoteRow), {"inbox_id": item, **asdict(quoted)})

    def attach(self, item: int, line: int) -> None:
        """The message that replies has entered the history."""
        self.sql.execute(update(QuoteRow).filter_by(inbox_id=item).values(line=line))

    def before(self, line: int) -> Quoted | None:
        columns = QuoteRow.key, QuoteRow.user_id, QuoteRow.own, QuoteRow.author, QuoteRow.text
        row = self.sql.execute(select(*columns).filter_by(line=line)).first()
        return Quoted(*row) if row else None

    def has(self, key: str) -> bool:
        return self.sql.scalar(select(QuoteRow.id).filter_by(key=key).limit(1)) is not None

    def edit(self, key: str, text: str) -> None:
        """With no text, it is deleted. The first drafts of the answers to it go too, since they may repeat it."""
        lines = select(QuoteRow.line).filter_by(key=key)
        asked = select(MessageRow.id).where(MessageRow.id.in_(lines) | MessageRow.line.in_(lines))
        self.sql.execute(update(ReplyRow).where(ReplyRow.prompt_id.in_(asked)).values(trace=None))
        self.sql.execute((update(QuoteRow).values(text=text) if text else delete(QuoteRow)).filter_by(key=key))

    def drop_unheard(self) -> None:
        """Those whose message was settled without entering the history."""
        waiting = select(InboxRow.id).filter_by(state="turn")
        self.sql.execute(delete(QuoteRow).where(QuoteRow.line.is_(None), QuoteRow.inbox_id.not_in(waiting)))
