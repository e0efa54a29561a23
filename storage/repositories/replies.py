import time
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Select, func, insert, select, update

from storage.tables import ConversationRow, MessageRow, PersonaVersionRow, ReplyRow

Reaction = Literal["retried", "undone", "reset"]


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
    prompt_tokens: int | None = None
    reply_tokens: int | None = None


@dataclass(frozen=True)
class Unscored:
    id: int
    prompt_id: int
    persona_version_id: int
    text: str
    chat_id: str


@dataclass(frozen=True)
class Scores:
    c: int | None = None
    ue: int | None = None
    ue_pairs: int | None = None
    contradiction: float | None = None
    flagged: bool = False
    against: str | None = None
    against_fact: bool = False
    habit: str | None = None


@dataclass(frozen=True)
class Slip:
    """A reply that may need mending, and whose text is still kept."""

    message_id: int  # this version's
    line: int
    text: str
    prompt_id: int | None
    chat_id: str
    thread: str
    persona_id: int
    fact: str | None  # that it went against


_ADD = insert(ReplyRow).returning(ReplyRow.id)


@dataclass(frozen=True)
class Replies:
    sql: Connection

    def add(self, reply: NewReply, at: float | None = None) -> int:
        return self.sql.execute(_ADD, vars(reply) | {"created_at": at or time.time()}).scalar_one()

    def trace(self, message: int) -> str | None:
        return self.sql.scalar(select(ReplyRow.trace).filter_by(message_id=message))

    def clear_traces(self, conversation: int, since: int, quotes: Callable[[str], bool]) -> None:
        """Of the replies after the message `since`, those that `quotes`."""
        later = select(MessageRow.id).where(MessageRow.conversation_id == conversation, MessageRow.id > since)
        rows = self.sql.execute(select(ReplyRow.id, ReplyRow.trace).where(ReplyRow.message_id.in_(later))).all()
        for reply in (reply for reply, trace in rows if trace and quotes(trace)):
            self.sql.execute(update(ReplyRow).filter_by(id=reply).values(trace=None))

    def prompt_of(self, message: int) -> int | None:
        """The message that a reply answers, as long as it is kept."""
        return self.sql.scalar(select(ReplyRow.prompt_id).filter_by(message_id=message))

    def unscored(self, limit: int, before: float) -> list[Unscored]:
        query = (
            select(ReplyRow.id, ReplyRow.prompt_id, ReplyRow.persona_version_id, MessageRow.text, ReplyRow.chat_id)
            .join(MessageRow, ReplyRow.message_id == MessageRow.id)
            .where(ReplyRow.judge_version.is_(None), ReplyRow.prompt_id.is_not(None), ReplyRow.created_at <= before)
        )
        rows = self.sql.execute(query.order_by(ReplyRow.id).limit(limit))
        return [Unscored(reply, prompt or 0, version, text, chat) for reply, prompt, version, text, chat in rows]

    def save_scores(self, reply: int, judge_version: str, scores: Scores) -> None:
        values = asdict(scores) | {"judge_version": judge_version}
        self.sql.execute(update(ReplyRow).filter_by(id=reply).values(values))

    def reopen_scores(self, judge_version: str) -> None:
        """Queue again what another version of the judge scored, as far as its text is still kept."""
        stale = ReplyRow.judge_version != judge_version, ReplyRow.prompt_id.is_not(None)
        cleared = asdict(Scores()) | {"judge_version": None, "second_flagged": False, "second_against": None}
        self.sql.execute(update(ReplyRow).where(*stale).values(cleared))

    def note_reaction(self, messages: Collection[int], reaction: Reaction, since: float = 0) -> None:
        """The first stands."""
        wanted = ReplyRow.message_id.in_(messages), ReplyRow.reaction.is_(None), ReplyRow.created_at >= since
        self.sql.execute(update(ReplyRow).where(*wanted).values(reaction=reaction))

    def clear_reaction(self, message: int) -> None:
        self.sql.execute(update(ReplyRow).filter_by(message_id=message).values(reaction=None))

    def slip(self, reply: int) -> Slip | None:
        return next(iter(self._slips(ReplyRow.id == reply, limit=1)), None)

    def slips_of(self, persona_id: int, limit: int) -> list[Slip]:
        """The latest that an admin has confirmed, and that can be asked again."""
        confirmed = ReplyRow.slipped.is_(True), ReplyRow.prompt_id.is_not(None)
        return self._slips(PersonaVersionRow.persona_id == persona_id, *confirmed, limit=limit)

    def _slips(self, *wanted: Any, limit: int) -> list[Slip]:
        said = MessageRow.id, func.coalesce(MessageRow.line, MessageRow.id), MessageRow.text, ReplyRow.prompt_id
        where = ReplyRow.chat_id, ConversationRow.thread, PersonaVersionRow.persona_id
        query: Select[*tuple[Any, ...]] = select(
            *said, *where, ReplyRow.against, ReplyRow.against_fact, ReplyRow.second_against
        )
        query = query.select_from(ReplyRow).join(MessageRow, ReplyRow.message_id == MessageRow.id)
        query = query.join(ConversationRow).join(PersonaVersionRow, ReplyRow.persona_version_id == PersonaVersionRow.id)
        rows = self.sql.execute(query.where(*wanted).order_by(ReplyRow.id.desc()).limit(limit))
        return [
            Slip(message, line, text, prompt, chat, thread, persona, against if is_fact else second)
            for message, line, text, prompt, chat, thread, persona, against, is_fact, second in rows
        ]

    def save_verdict(self, reply: int, **verdict: bool) -> None:
        """As `slipped` or `overruled`."""
        self.sql.execute(update(ReplyRow).filter_by(id=reply).values(verdict))

    def chat_of(self, reply: int) -> str | None:
        return self.sql.scalar(select(ReplyRow.chat_id).filter_by(id=reply))

    def persona_of(self, reply: int) -> int | None:
        return self.sql.scalar(select(PersonaVersionRow.persona_id).join(ReplyRow).where(ReplyRow.id == reply))
