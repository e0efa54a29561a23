"""The few things in a day that are most worth an owner's time, each with an exchange and a next step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from bot.personas.library import character_of
from bot.reports.clashes import clashes_in
from bot.reports.excerpts import excerpt_of
from bot.reports.model import BrokenFact, Lead
from engine.reader.claims import SECOND_PERSON
from engine.text import fold, sentences
from engine.wording import common_key_words, key_words
from storage.repositories.figures import ScoredTurn, Span
from storage.store import Store

LEADS = 4
LEAST_TIMES = 2
SEARCHED_EXCHANGES = 2000
QUESTION_DAYS, QUESTION_ASKERS = 7, 3
CLASH_WEIGHT = 5  # as much as this many bad replies, since either side makes a slip of the other
_TURNED_DOWN = "Read what people turned down, and add an example of what they wanted."
# What was seen, and what to do about it.
TROUBLES = {
    "name": ("lost track of who it is", "Make its first fact say its name, and /reset the chat."),
    "other": (
        "spoke or acted for someone else",
        "Give it examples in which it answers only for itself, or try a larger model.",
    ),
    "assistant": ("talked like an assistant", "Give it a description and examples in its own voice."),
    "repeat": (
        "repeated itself",
        "/reset the chat. If the phrase is from its greeting or examples, vary those; or raise repetition_penalty.",
    ),
    "retried": ("was asked for another version", _TURNED_DOWN),
    "undone": ("had a turn undone", "What was taken back is not shown. Ask people what they had wanted."),
    "reset": ("was reset right after a reply", _TURNED_DOWN),
}
_SMALL_TALK = """\
    what how why whom whose ur u doing going up there here today tonight day night okay ok alright sure really think
    mean know say tell want feel feeling right still again just now yourself lol ever any got get help remember
    favourite favorite much many bot real"""


def leads_of(store: Store, span: Span, zone: ZoneInfo, broken: Sequence[BrokenFact]) -> list[Lead]:
    found = [
        *_broken(store, span, zone, broken),
        *_clashes(store, span),
        *_troubles(store, span, zone),
        *_questions(store, span, zone),
    ]
    return [lead for _, lead in sorted(found, key=lambda pair: -pair[0])[:LEADS]]


def _broken(store: Store, span: Span, zone: ZoneInfo, broken: Sequence[BrokenFact]) -> Iterator[tuple[int, Lead]]:
    for one in broken[:1]:
        if (times := one.in_drafts + one.in_sent) >= LEAST_TIMES:
            sent = (excerpt_of(said, zone, caught=False) for said in store.figures.worst(span, SEARCHED_EXCHANGES))
            drafts = (excerpt_of(said, zone, caught=True) for said in store.figures.caught(span, SEARCHED_EXCHANGES))
            shown = next(
                (said for said in (*sent, *drafts) if (said.persona, said.against) == (one.persona, one.fact)), None
            )
            step = (
                "Say it in the description too, or move it up with /character edit. Then run `staytrue persona check`."
            )
            yield (
                times,
                Lead(finding=f'{one.persona} went against "{one.fact}" {times} times.', step=step, exchange=shown),
            )


def _clashes(store: Store, span: Span) -> Iterator[tuple[int, Lead]]:
    for version in map(store.personas.version, store.figures.versions(span)):
        now = character_of(store.personas.latest(version.persona_id))
        for one, other in clashes_in(store, version.id)[:1]:
            if (one in now.facts or one in now.prose.description) and other in now.facts:
                finding = f'Two things about {version.name} seem to conflict: "{one}" and "{other}"'
                yield CLASH_WEIGHT, Lead(finding=finding, step=f"Change one with /character edit {version.slug}.")


def _troubles(store: Store, span: Span, zone: ZoneInfo) -> Iterator[tuple[int, Lead]]:
    for (persona, kind), times in store.figures.troubles(span).most_common(2 * LEADS):
        (what, step), said = TROUBLES[kind], store.figures.with_trouble(span, persona, kind)
        finding = f"{persona} {what} {'once' if times == 1 else f'{times:,} times'}."
        yield times, Lead(finding=finding, step=step, exchange=said and excerpt_of(said, zone))


def _questions(store: Store, span: Span, zone: ZoneInfo) -> Iterator[tuple[int, Lead]]:
    """Questions are the same if they have the same telling words."""
    week = replace(span, start=span.end - QUESTION_DAYS * 86_400)
    asked: dict[tuple[int, frozenset[str]], dict[str, ScoredTurn]] = defaultdict(dict)
    personas: dict[int, int] = {}
    for said in store.figures.latest(week, SEARCHED_EXCHANGES):
        if (version := said.persona_version_id) not in personas:
            personas[version] = store.personas.version(version).persona_id
        for question in sentences(said.message)[-2:]:
            if "?" in question and SECOND_PERSON.search(fold(question).replace(" ur ", " your ")):
                topic = frozenset(key_words(question) - common_key_words(_SMALL_TALK) - key_words(said.persona))
                asked[personas[version], topic].setdefault(said.user_id, said)
    for (persona, topic), askers in asked.items():
        if (
            topic
            and len(askers) >= QUESTION_ASKERS
            and (latest := next(iter(askers.values()))).created_at >= span.start
        ):
            character = character_of(current := store.personas.latest(persona))
            if topic.isdisjoint(key_words(" ".join([*character.facts, character.prose.description]))):
                finding = (
                    f"{len(askers)} people asked {current.name} this within a week, and the persona leaves it open."
                )
                step = (
                    f"Add the answer as a fact with /character edit {current.slug}, so that everyone gets the same one."
                )
                yield len(askers), Lead(finding=finding, step=step, exchange=excerpt_of(latest, zone))
