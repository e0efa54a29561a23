"""For revision 0006. The first release reworded a card's lore, left out macros, and bundled no descriptions."""

import json
import time
from contextlib import suppress

import sqlalchemy as sa

from bot.errors import UserError
from bot.personas.cards.formats import greeting_of, kept_fields, nickname_of, with_prose
from bot.personas.cards.values import table, text
from bot.personas.library import bundled
from bot.personas.lore.books import budget_of, entries_of
from bot.personas.lore.entry import LoreEntry
from bot.personas.model import Persona
from engine.wording import key_words

BUNDLED = ("bramble", "juno", "mortimer", "odile", "sprocket")
_PERSONAS = sa.table("personas", *map(sa.column, ("id", "slug", "listed")))
_VERSIONS = sa.table(
    "persona_versions", *map(sa.column, ("persona_id", "number", "name", "created_at", "document", "avatar"))
)


def complete_personas(sql: sa.Connection) -> None:
    for number, slug in sql.execute(sa.select(_PERSONAS.c.id, _PERSONAS.c.slug).where(_PERSONAS.c.listed)).all():
        latest = sa.select(_VERSIONS).filter_by(persona_id=number).order_by(_VERSIONS.c.number.desc()).limit(1)
        row = sql.execute(latest).one()
        with suppress(UserError):  # it then stays as it is
            stored = whole = with_prose(document := json.loads(row.document), row.name)
            if stored.card:
                whole = _with_lore(stored if "read_facts" in document else _with_macros(stored))
            elif slug in BUNDLED and row.number == 1 and _is_as_it_came(stored, bundled(slug)):
                whole = bundled(slug)
            if whole != stored:
                new = {"number": row.number + 1, "created_at": time.time(), "document": json.dumps(whole.document())}
                sql.execute(sa.insert(_VERSIONS).values(row._asdict() | new))


def _is_as_it_came(stored: Persona, shipped: Persona) -> bool:
    """0.1 gave it no prose. 0.2 opened its examples with a story, which models took for the user's own."""
    if stored.examples.startswith("{{user}}: i overslept and missed my exam"):
        return stored == shipped.changed(examples=stored.examples)
    return stored == shipped.changed(description="", examples="")


def _with_macros(persona: Persona) -> Persona:
    """Text that has words of the owner's own stays theirs."""
    data = kept_fields(persona)
    greeting = greeting_of(first := data.get("first_mes"), data, persona.name)
    had_macros = any(f"{{{{{name}" in text(first).lower() for name in ("random", "pick", "roll", "reverse"))
    is_the_cards = had_macros and persona.greeting and key_words(persona.greeting) <= key_words(greeting)
    return persona.changed(greeting=greeting) if is_the_cards else persona


def _with_lore(persona: Persona) -> Persona:
    book = table((data := kept_fields(persona)).get("character_book"))
    if not persona.lore or any(entry.card_entry for entry in persona.lore):
        return persona
    written = entries_of(book, persona.name, nickname_of(data))
    by_keys: dict[tuple[str, ...], list[LoreEntry]] = {}
    for entry in sorted((one for one in written if one.enabled), key=lambda one: one.order):
        by_keys.setdefault(entry.keys, []).append(entry)

    def restored(entry: LoreEntry) -> LoreEntry:
        if not by_keys.get(entry.keys):
            return entry
        original = by_keys[entry.keys].pop(0)
        is_reworded = key_words(entry.content) <= key_words(f"{persona.name} {original.content}")
        return original if is_reworded else original.model_copy(update={"content": entry.content})

    lore = [*map(restored, persona.lore), *(entry for entry in written if not entry.enabled)]
    return persona.changed(lore=lore, lore_budget=persona.lore_budget or budget_of(book))
