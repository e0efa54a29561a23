import time
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, insert, select, update

from storage.tables import MessageRow, ReplyRow


@dataclass(frozen=True)
class NewReply:
    message_id: int
    prompt_id: int
    chat_id: str
    user_id: str
    persona_version_id: int
    engine: str
    seconds: float
    timings: dict[str, float]
    outcome: str
    trace: str | None
    uncertainty: float | None = None


@dataclass(frozen=True)
class Unscored:
    id: int
    prompt_id: int
    persona_version_id: int
    text: str


@dataclass(frozen=True)
class Scores:
    c: int | None = None
    ue: int | None = None
    ue_pairs: int | None = None
    contradiction: float | None = None
    flagged: bool = False
    against: str | None = None
    against_fact: bool = False
    second_against: str | None = None


_ADD = insert(ReplyRow).returning(ReplyRow.id)


@dataclass(frozen=True)
class Replies:
    sql: Connection

    def add(self, reply: NewReply, at: float | None = None) -> int:
        return self.sql.execute(_ADD, vars(reply) | {"created_at": at or time.time()}).scalar_one()

    def trace(self, message: int) -> str | None:
        return self.sql.scalar(select(ReplyRow.trace).filter_by(message_id=message))

    def prompt_of(self, message: int) -> int | None:
        """The message that a reply answers, as long as it is kept."""
        return self.sql.scalar(select(ReplyRow.prompt_id).filter_by(message_id=message))

    def unscored(self, limit: int, before: float) -> list[Unscored]:
        query = (
            select(ReplyRow.id, ReplyRow.prompt_id, ReplyRow.persona_version_id, MessageRow.text)
            .join(MessageRow, ReplyRow.message_id == MessageRow.id)
            .where(ReplyRow.judge_version.is_(None), ReplyRow.prompt_id.is_not(None), ReplyRow.created_at <= before)
        )
        rows = self.sql.execute(query.order_by(ReplyRow.id).limit(limit))
        return [Unscored(reply, prompt or 0, version, text) for reply, prompt, version, text in rows]

    def save_scores(self, reply: int, judge_version: str, scores: Scores) -> None:
        values = asdict(scores) | {"judge_version": judge_version, "second_flagged": bool(scores.second_against)}
        self.sql.execute(update(ReplyRow).filter_by(id=reply).values(values))

    def reopen_scores(self, judge_version: str) -> None:
        """Queue again what another version of the judge scored, as far as its text is still kept."""
        stale = ReplyRow.judge_version != judge_version, ReplyRow.prompt_id.is_not(None)
        cleared = asdict(Scores()) | {"judge_version": None, "second_flagged": False}
        self.sql.execute(update(ReplyRow).where(*stale).values(cleared))

    def save_verdict(self, reply: int, slipped: bool, chat: str | None) -> bool:
        """False if there is no such reply, or none in `chat`."""
        statement = update(ReplyRow).filter_by(id=reply, **({"chat_id": chat} if chat else {}))
        return self.sql.scalar(statement.values(slipped=slipped).returning(ReplyRow.id)) is not None
