"""Gathers one day's report from the database."""

import json
from collections import Counter
from datetime import date
from zoneinfo import ZoneInfo

from bot.personas.library import character_of
from bot.reports.days import DAY, start_of
from bot.reports.excerpts import excerpt_of
from bot.reports.leads import leads_of
from bot.reports.model import BrokenFact, Day, Report
from storage.repositories.figures import Span
from storage.store import Store

PLOTTED_DAYS = 30
COMPARED_DAYS = 7
LISTED_FACTS = 8
LISTED_EXCHANGES = 8


def build_report(
    store: Store, day: date, zone: ZoneInfo, chat: str | None, quote_private: bool, quote_withdrawn: bool = True
) -> Report:
    figures = store.figures
    version = figures.judge_version(before=start_of(day + DAY, zone))

    def span(first: date, last: date) -> Span:
        return Span(
            start_of(first, zone), start_of(last + DAY, zone), version or "", chat, quote_private, quote_withdrawn
        )

    today = span(day, day)
    dates = [day - back * DAY for back in reversed(range(PLOTTED_DAYS))]
    tallies = [figures.tally(span(one, one)) for one in dates]
    seconds = sorted(figures.reply_seconds(today))
    broken, troubles = _broken_facts(store, today), Counter[str]()
    for (_, kind), count in figures.troubles(today).items():
        troubles[kind] += count
    return Report(
        date=day,
        timezone=str(zone),
        chat=chat,
        judge_version=version,
        quotes_private_chats=quote_private,
        total=tallies[-1],
        week_before=figures.tally(span(day - COMPARED_DAYS * DAY, day - DAY)),
        by_persona=figures.tally_by(today, "persona"),
        by_engine=figures.tally_by(today, "engine"),
        by_platform=figures.tally_by(today, "platform"),
        days=[Day(date=one, scored=tally.scored, slips=tally.slips) for one, tally in zip(dates, tallies, strict=True)],
        median_seconds=seconds[len(seconds) // 2] if seconds else None,
        p95_seconds=seconds[int(len(seconds) * 0.95)] if seconds else None,
        broken_facts=broken,
        worst=[excerpt_of(one, zone, caught=False) for one in figures.worst(today, LISTED_EXCHANGES)],
        caught=[excerpt_of(one, zone, caught=True) for one in figures.caught(today, LISTED_EXCHANGES)],
        reviews=figures.tally(span(dates[0], day)),
        uncertainty=figures.uncertainty_by_persona(today),
        nightly=False,
        troubled=figures.troubled(today),
        troubles=dict(troubles.most_common()),
        leads=leads_of(store, today, zone, broken),
    )


def _broken_facts(store: Store, span: Span) -> list[BrokenFact]:
    """Only the personas' own facts and descriptions. What a character made up in a chat belongs to that chat."""
    sent = store.figures.broken_facts(span)
    conflicts = Counter(
        (version, json.loads(trace)["conflict"]) for version, trace in store.figures.repaired_traces(span)
    )
    characters = {version: character_of(store.personas.version(version)) for version in {v for v, _ in conflicts}}
    drafts: Counter[tuple[str, str]] = Counter()
    for (version, conflict), count in conflicts.items():
        if conflict in characters[version].facts or conflict in characters[version].prose.description:
            drafts[characters[version].name, conflict] += count
    return [
        BrokenFact(persona=persona, fact=fact, in_drafts=drafts[persona, fact], in_sent=sent[persona, fact])
        for (persona, fact), _ in (drafts + sent).most_common(LISTED_FACTS)
    ]
