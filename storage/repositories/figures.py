"""What reports and reviews read. The database does the counting, so a busy day needs little memory."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import BigInteger, ColumnElement, Connection, Select, func, select, true
from sqlalchemy.orm import aliased

from storage.tables import ChatRow, MessageRow, PersonaVersionRow, ReplyRow

Grouping = Literal["persona", "engine", "platform"]

SUSPECT = ReplyRow.flagged | ReplyRow.second_flagged | (ReplyRow.outcome == "watched")
_GROUPS = {"persona": PersonaVersionRow.name, "engine": ReplyRow.engine, "platform": ChatRow.platform}


@dataclass(frozen=True)
class Span:
    start: float
    end: float
    judge_version: str  # scores from any other version are left out
    chat: str | None = None
    quote_private: bool = True
    quote_withdrawn: bool = True  # replies that were deleted or replaced. A message that was undone is never quoted


@dataclass(frozen=True)
class Tally:
    replies: int
    guarded: int
    repaired: int
    last_resorts: int
    scored: int
    flagged: int
    second_flagged: int
    slips: int  # replies whose first draft conflicted, or that either model flagged as sent
    c: int
    ue: int
    ue_pairs: int
    reviewed: int
    agreed: int
    reviewed_unflagged: int
    missed: int
    overruled: int = 0  # stopped drafts that an admin found fine. They count as no slip
    without_c: int = 0  # scored replies that are not in English


@dataclass(frozen=True)
class ChatUsage:
    chat: str
    replies: int
    tokens: int
    seconds: float  # of all its replies together
    slips: int


@dataclass(frozen=True)
class Uncertainty:
    replies: int
    mean: float
    highest: float
    mean_of_slips: float | None


@dataclass(frozen=True)
class ScoredTurn:
    id: int
    user_id: str
    created_at: float
    persona: str
    message: str
    reply: str
    against: str | None
    second_against: str | None
    trace: str | None
    chat_id: str
    persona_version_id: int
    title: str
    is_private: bool
    author: str


@dataclass(frozen=True)
class Figures:
    sql: Connection

    def judge_version(self, before: float) -> str | None:
        """The version behind the newest score."""
        query = select(ReplyRow.judge_version).where(ReplyRow.created_at < before, ReplyRow.contradiction.is_not(None))
        return self.sql.scalar(query.order_by(ReplyRow.created_at.desc()).limit(1))

    def first_reply(self, since: float) -> float | None:
        """Its time."""
        return self.sql.scalar(select(func.min(ReplyRow.created_at)).where(ReplyRow.created_at >= since))

    def tally(self, span: Span) -> Tally:
        return Tally(*self.sql.execute(_within(span, *_counts(span))).one())

    def tally_by(self, span: Span, grouping: Grouping) -> dict[str, Tally]:
        group = _GROUPS[grouping]
        rows = self.sql.execute(_within(span, group, *_counts(span)).group_by(group).order_by(func.count().desc()))
        return {name: Tally(*counts) for name, *counts in rows}

    def usage(self, start: float, end: float) -> list[ChatUsage]:
        tokens = func.coalesce(func.sum(ReplyRow.prompt_tokens + ReplyRow.reply_tokens), 0).cast(BigInteger)
        slips = func.count().filter(_CONFLICTED | SUSPECT)
        chat = ReplyRow.chat_id + ""  # or SQLite would walk the index of chats, and so every day's replies
        query = select(chat.label("chat"), func.count(), tokens, func.sum(ReplyRow.seconds), slips).group_by("chat")
        rows = self.sql.execute(query.where(ReplyRow.created_at >= start, ReplyRow.created_at < end))
        return [ChatUsage(*row) for row in rows]

    def people(self, start: float, end: float) -> int:
        """How many got a reply."""
        query = select(func.count(ReplyRow.user_id.distinct()))
        return self.sql.execute(query.where(ReplyRow.created_at >= start, ReplyRow.created_at < end)).scalar_one()

    def unscored(self) -> int:
        waiting = ReplyRow.judge_version.is_(None), ReplyRow.prompt_id.is_not(None), ReplyRow.message_id.is_not(None)
        return self.sql.execute(select(func.count()).select_from(ReplyRow).where(*waiting)).scalar_one()

    def reply_seconds(self, span: Span) -> list[float]:
        return list(self.sql.scalars(_within(span, ReplyRow.seconds)))

    def uncertainty_by_persona(self, span: Span) -> dict[str, Uncertainty]:
        """Of the replies whose engine gave one."""
        value, name, slip = ReplyRow.uncertainty, PersonaVersionRow.name, _scored(span) & (_CONFLICTED | SUSPECT)
        query = _within(span, name, func.count(), func.avg(value), func.max(value), func.avg(value).filter(slip))
        rows = self.sql.execute(query.where(value.is_not(None)).group_by(name).order_by(name))
        return {persona: Uncertainty(*figures) for persona, *figures in rows}

    def broken_facts(self, span: Span) -> Counter[tuple[str, str]]:
        """How often each (persona, fact) was broken in what was sent."""
        query = _within(span, PersonaVersionRow.name, ReplyRow.against).where(_scored(span), ReplyRow.against_fact)
        return Counter((persona, fact) for persona, fact in self.sql.execute(query) if fact)

    def repaired_traces(self, span: Span) -> Iterator[tuple[int, str]]:
        """The persona version and the trace of each reply whose first draft conflicted."""
        query = _within(span, ReplyRow.persona_version_id, ReplyRow.trace).where(
            _CONFLICTED, ReplyRow.trace.is_not(None)
        )
        return ((version, trace) for version, trace in self.sql.execute(query.execution_options(yield_per=1000)))

    def worst(self, span: Span, limit: int) -> list[ScoredTurn]:
        return self._exchanges(span, SUSPECT & _scored(span), ReplyRow.contradiction.desc(), limit)

    def caught(self, span: Span, limit: int) -> list[ScoredTurn]:
        return self._exchanges(span, _CONFLICTED & ReplyRow.trace.is_not(None), ReplyRow.id.desc(), limit)

    def troubles(self, span: Span) -> Counter[tuple[str, str]]:
        """How often each (persona, habit or reaction) came up."""
        counts: Counter[tuple[str, str]] = Counter()
        for column in (ReplyRow.habit, ReplyRow.reaction):
            query = _within(span, PersonaVersionRow.name, column, func.count()).where(column.is_not(None))
            for persona, kind, count in self.sql.execute(query.group_by(PersonaVersionRow.name, column)):
                counts[persona, kind] = count
        return counts

    def troubled(self, span: Span) -> int:
        """Sent replies that were flagged, that show a habit, or that their readers turned down."""
        wrong = (_scored(span) & SUSPECT) | ReplyRow.habit.is_not(None) | ReplyRow.reaction.is_not(None)
        return int(self.sql.execute(_within(span, func.count()).where(wrong)).scalar_one())

    def with_trouble(self, span: Span, persona: str, kind: str) -> ScoredTurn | None:
        """The latest."""
        wanted = (PersonaVersionRow.name == persona) & ((ReplyRow.habit == kind) | (ReplyRow.reaction == kind))
        return next(iter(self._exchanges(span, wanted, ReplyRow.id.desc(), 1)), None)

    def latest(self, span: Span, limit: int) -> list[ScoredTurn]:
        return self._exchanges(span, true(), ReplyRow.id.desc(), limit)

    def versions(self, span: Span) -> list[int]:
        """Of the personas that spoke."""
        return sorted(self.sql.scalars(_within(span, ReplyRow.persona_version_id).distinct()))

    def unreviewed(self, span: Span, limit: int, *, suspect: bool) -> list[ScoredTurn]:
        """The worst suspect replies, or any others at random."""
        wanted = _scored(span) & ReplyRow.slipped.is_(None) & (SUSPECT if suspect else ~SUSPECT)
        return self._exchanges(span, wanted, ReplyRow.contradiction.desc() if suspect else func.random(), limit)

    def unreviewed_drafts(self, span: Span, limit: int) -> list[ScoredTurn]:
        """The latest replies whose first draft was stopped."""
        wanted = _STOPPED & ReplyRow.overruled.is_(None) & ReplyRow.trace.is_not(None)
        return self._exchanges(span, wanted, ReplyRow.id.desc(), limit)

    def confirmed(self, span: Span, limit: int) -> list[ScoredTurn]:
        """The latest that an admin has called slips."""
        return self._exchanges(span, ReplyRow.slipped.is_(True), ReplyRow.id.desc(), limit)

    def _exchanges(self, span: Span, wanted: ColumnElement[bool], order: Any, limit: int) -> list[ScoredTurn]:
        prompt, reply = aliased(MessageRow), aliased(MessageRow)
        columns = (ReplyRow.id, ReplyRow.user_id, ReplyRow.created_at, PersonaVersionRow.name, prompt.text, reply.text)
        notes = (ReplyRow.against, ReplyRow.second_against, ReplyRow.trace, ReplyRow.chat_id)
        query = (
            _within(span, *columns, *notes, ReplyRow.persona_version_id, ChatRow.title, ChatRow.private, prompt.author)
            .join(prompt, ReplyRow.prompt_id == prompt.id)
            .join(reply, ReplyRow.message_id == reply.id)
            .where(wanted, ~prompt.undone, *([] if span.quote_private else [~ChatRow.private]))
            .where(*([] if span.quote_withdrawn else [~reply.undone]))
        )
        return [ScoredTurn(*row) for row in self.sql.execute(query.order_by(order).limit(limit))]


_STOPPED = ReplyRow.outcome.in_(["repaired", "last_resort"])  # stored replies may have the second
_CONFLICTED = _STOPPED & ReplyRow.overruled.is_not(True)


def _within(span: Span, *columns: Any) -> Select[*tuple[Any, ...]]:
    query = select(*columns).select_from(ReplyRow).join(PersonaVersionRow).join(ChatRow, ReplyRow.chat_id == ChatRow.id)
    query = query.where(ReplyRow.created_at >= span.start, ReplyRow.created_at < span.end)
    return query.where(ReplyRow.chat_id == span.chat) if span.chat else query


def _scored(span: Span) -> ColumnElement[bool]:
    return (ReplyRow.judge_version == span.judge_version) & ReplyRow.contradiction.is_not(None)


def _counts(span: Span) -> list[Any]:
    """In the order of Tally's fields."""
    scored, count = _scored(span), func.count()
    reviewed = scored & ReplyRow.slipped.is_not(None)
    return [
        count,
        count.filter(ReplyRow.outcome != "unchecked"),
        count.filter(_CONFLICTED & (ReplyRow.outcome == "repaired")),
        count.filter(_CONFLICTED & (ReplyRow.outcome == "last_resort")),
        count.filter(scored),
        count.filter(scored & ReplyRow.flagged),
        count.filter(scored & ReplyRow.second_flagged),
        count.filter(scored & (_CONFLICTED | SUSPECT)),
        *(  # PostgreSQL sums whole numbers as decimals
            func.coalesce(func.sum(column).filter(scored), 0).cast(BigInteger)
            for column in (ReplyRow.c, ReplyRow.ue, ReplyRow.ue_pairs)
        ),
        count.filter(reviewed),
        count.filter(reviewed & (ReplyRow.slipped == SUSPECT)),
        count.filter(reviewed & ~SUSPECT),
        count.filter(reviewed & ~SUSPECT & ReplyRow.slipped),
        count.filter(ReplyRow.overruled.is_(True)),
        count.filter(scored & ReplyRow.c.is_(None)),
    ]
