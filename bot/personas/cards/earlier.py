"""Personas that an earlier release imported, which reworded a card's lore and left out its macros."""

from bot.personas.cards.formats import greeting_of, kept_fields, nickname_of
from bot.personas.cards.values import table, text
from bot.personas.lore.books import budget_of, entries_of
from bot.personas.lore.entry import LoreEntry
from bot.personas.model import Persona
from engine.reader.wording import key_words


def as_the_card_has_it(persona: Persona) -> Persona:
    """Text that has words of the owner's own stays theirs."""
    data = kept_fields(persona)
    book, first = table(data.get("character_book")), data.get("first_mes")
    greeting = greeting_of(first, data, persona.name)
    had_macros = any(f"{{{{{name}" in text(first).lower() for name in ("random", "pick", "roll", "reverse"))
    if had_macros and persona.greeting and key_words(persona.greeting) <= key_words(greeting):
        persona = persona.changed(greeting=greeting)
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
