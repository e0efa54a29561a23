"""A persona's way out to other apps as a card, and its way back.

Other apps read only the card's own fields, so every edit goes into those, and they win when the card returns. What no
field can hold travels in an extension.
"""

import hashlib
import json
from collections import Counter
from typing import Any

from bot.errors import UserError
from bot.personas.cards.formats import (
    ALIASES,
    SAME_FIELDS,
    TEXT_FIELDS,
    fields_of,
    greeting_of,
    nickname_of,
    prose_of,
    values_of,
    with_prose,
)
from bot.personas.cards.values import listed, table, text
from bot.personas.lore.books import book_of
from bot.personas.model import Persona, validated
from bot.personas.reading import with_quoted_facts
from engine.wording import key_words

EXTENSION = "staytrue"
V2 = {"spec": "chara_card_v2", "spec_version": "2.0"}
V2_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys((*TEXT_FIELDS, "creator_notes", "system_prompt", "post_history_instructions"), ""),
    **{"creator": "", "character_version": "", "alternate_greetings": [], "tags": [], "extensions": {}},
}
OWN_FIELDS = ("facts", "read_facts", "style", "reply_length", "voice")
OWN_PICTURE = {"type": "icon", "uri": "ccdefault:", "name": "main", "ext": "png"}


def persona_from_card(card: Any, source: str, fallback_name: str) -> tuple[Persona, bool]:
    """And whether its facts have yet to be read."""
    card = fields_of(card, source)
    data = card["data"]
    own = table(table(data.get("extensions")).pop(EXTENSION, None))
    added = _take_added(data, own)
    values = values_of(data, source, fallback_name) | {"card": json.dumps(card)}
    if own and "digest" not in own:  # an earlier release wrote it, and put its edits nowhere else
        return with_prose(own | {key: values[key] for key in ("name", "card")}, source), False
    gone = set(map(text, listed(own.get("added")))) - set(added)
    style, facts = text(own.get("style")), [fact for fact in map(text, listed(own.get("facts"))) if fact not in gone]
    values |= {key: own[key] for key in OWN_FIELDS if key in own} | {"style": "" if style in gone else style}
    if facts and own.get("digest") == _digest(data):
        return validated(values | {"facts": facts}, source), False
    unread = [f"My name is {values['name']}."]
    values |= {"facts": [*unread, *(fact for fact in facts if fact in added)], "read_facts": unread}
    return with_quoted_facts(validated(values, source)), True


def card_of(persona: Persona) -> dict[str, Any]:
    """One that was imported keeps its version, its unknown keys, and the very text of each field that is unchanged."""
    card = _kept_card(persona)
    data = V2_DEFAULTS | {key: value for key, value in card["data"].items() if value is not None}
    data |= _edited_fields(persona, data)
    stated = persona.stated_facts()
    facts = [fact for fact in persona.facts if fact not in stated]
    is_said = persona.card and key_words(persona.style) <= key_words(persona.description)
    styles = [persona.style] if persona.style and not is_said else []
    own = persona.model_dump(mode="json", include=set(OWN_FIELDS)) | {"added": facts + styles, "digest": _digest(data)}
    for key, lines in (("description", facts), ("personality", styles)):
        data[key] = "\n".join(filter(None, (_as_written(data[key]), *lines)))
    data["extensions"] = table(data["extensions"]) | {EXTENSION: own}
    if "assets" in data:
        data["assets"] = _assets(data["assets"])
    version = {} if card.get("spec") == "chara_card_v3" else V2
    return _with_copies_updated(card, data) | version | {"data": _with_copies_updated(data, data)}


def as_v2(card: dict[str, Any]) -> dict[str, Any]:
    """What a PNG holds for apps that know no V3."""
    return card | V2 | {"data": {key: value for key, value in card["data"].items() if key != "assets"}}


def _kept_card(persona: Persona) -> dict[str, Any]:
    try:
        card = table(json.loads(persona.card or "{}"))
    except (ValueError, RecursionError):
        raise UserError(f"The `card` of {persona.name} is not JSON. Remove that line from its file.") from None
    return card | {"data": table(card.get("data"))}


def _edited_fields(persona: Persona, data: dict[str, Any]) -> dict[str, Any]:
    old, edited = prose_of(data, persona.name), dict[str, Any](name=persona.name)
    edited |= {
        key: getattr(persona, field) for field, key in SAME_FIELDS.items() if getattr(persona, field) != old[field]
    }
    if persona.description != old["description"]:
        personality = prose_of(data | {"description": ""}, persona.name)["description"]
        description = persona.description.removesuffix(f"\n\n{personality}")
        edited |= {"description": description} | ({"personality": ""} if description == persona.description else {})
    greetings = (*listed(data["alternate_greetings"]), data["first_mes"])
    written = {greeting_of(one, data, persona.name): _as_written(one) for one in greetings}
    edited["first_mes"], *edited["alternate_greetings"] = (
        written.get(one, one) for one in (persona.greeting, *persona.alternate_greetings)
    )
    if persona.lore or persona.lore_budget or "character_book" in data:
        book = table(data.get("character_book"))
        edited["character_book"] = book_of(persona.lore, persona.lore_budget, book, nickname_of(data))
    return edited


def _take_added(data: dict[str, Any], own: dict[str, Any]) -> list[str]:
    """Takes out of the card the lines that its export added. Returns those that were still there."""
    added, taken = Counter(map(text, listed(own.get("added")))), list[str]()
    for key in ("description", "personality") if added else ():
        kept = []
        for line in reversed(_as_written(data.get(key)).split("\n")):
            if added[text(line)]:
                added[text(line)] -= 1
                taken.append(text(line))
            else:
                kept.append(line)
        data[key] = "\n".join(reversed(kept))
    return taken


def _as_written(value: Any) -> str:
    return value if isinstance(value, str) else text(value)


def _digest(data: dict[str, Any]) -> str:
    """Of the words that facts are read from. Editors change line ends and spaces."""
    words = " ".join(text(data.get(key)) for key in ("description", "personality")).split()
    return hashlib.sha256(" ".join(words).encode()).hexdigest()


def _assets(assets: Any) -> list[dict[str, Any]]:
    """Files that came packed with the card are not kept, so nothing may point at them."""
    outside = [
        one for one in map(table, listed(assets)) if str(one.get("uri")).startswith(("http", "data:", "ccdefault:"))
    ]
    return outside if any(one.get("type") == "icon" for one in outside) else [OWN_PICTURE, *outside]


def _with_copies_updated(holder: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """Many cards repeat their fields under older names, for apps that know only those."""
    copies = ALIASES | {key: key for key in ("name", *TEXT_FIELDS)}
    return holder | {key: data[field] for key, field in copies.items() if key in holder}
