"""What a character is made of."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from itertools import chain
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from bot.errors import UserError, invalid
from bot.personas.clock import apart_from_clock, with_clock
from bot.personas.fields import Lines, Part, ProseText, lines, lower, one_line, prose
from bot.personas.lore import cueing
from bot.personas.lore.decorators import with_greetings_swapped
from bot.personas.lore.entry import MAX_ENTRIES, LoreEntry
from bot.personas.placeholders import USER, fill_placeholders, for_anyone
from engine.api import Character, Prose, ReplyLength, Turn
from engine.settings import VOICE_NAME
from engine.text import full_stop, without_actions
from engine.wording import key_words

MAX_NAME_CHARACTERS = 64
MAX_FACTS = 2000
MAX_FACT_CHARACTERS = 500
MAX_STYLE_CHARACTERS = 1000
MAX_GREETING_CHARACTERS = 20_000
READ_PROSE_CHARACTERS = 200_000  # of each field; more than any window holds
PROSE_FIELDS = ("description", "scenario", "examples", "system_prompt", "post_history_instructions")


class Persona(Part):
    name: Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS), BeforeValidator(one_line)]
    facts: Annotated[
        tuple[Annotated[str, Field(max_length=MAX_FACT_CHARACTERS)], ...],
        Field(min_length=1, max_length=MAX_FACTS),
        BeforeValidator(lines),
    ]
    style: Annotated[str, Field(max_length=MAX_STYLE_CHARACTERS), BeforeValidator(one_line)] = ""
    greeting: Annotated[str, Field(max_length=MAX_GREETING_CHARACTERS), BeforeValidator(prose)] = ""
    alternate_greetings: tuple[ProseText, ...] = ()
    description: ProseText = ""
    scenario: ProseText = ""
    examples: ProseText = ""
    system_prompt: ProseText = ""
    post_history_instructions: ProseText = ""
    reply_length: Annotated[ReplyLength, BeforeValidator(lower)] = ""
    voice: Annotated[str, Field(pattern=f"^({VOICE_NAME})?$"), BeforeValidator(one_line)] = ""  # empty is the bot's
    lore: Annotated[tuple[LoreEntry, ...], Field(max_length=MAX_ENTRIES)] = ()
    lore_budget: Annotated[int, Field(ge=0)] = 0  # in tokens; 0 leaves it to the engine
    read_facts: Lines = ()  # those that were read from the prose, and not written by the owner
    card: str = ""  # the JSON of the card that it came from, kept whole for export

    def document(self) -> dict[str, Any]:
        """What is stored. Beside a card, what is empty is written out, or it would be taken from the card again."""
        always = {*PROSE_FIELDS, "alternate_greetings", "read_facts"} if self.card else set()
        return self.model_dump(mode="json", exclude_defaults=True) | self.model_dump(mode="json", include=always)

    def changed(self, **values: Any) -> "Persona":
        return validated(dict(self) | values, f"With that change, {self.name}")

    def prose_for_anyone(self, field: str) -> str:
        """Without the sentences that tell the time."""
        return apart_from_clock(self._filled(field))[0]

    def _filled(self, field: str) -> str:
        return for_anyone(getattr(self, field)[:READ_PROSE_CHARACTERS], self.name)

    def stated_facts(self) -> frozenset[str]:
        """Those that were read from the prose, as long as it still holds them."""
        if not self.read_facts:
            return frozenset()
        known = key_words(" ".join([self.name, *map(self.prose_for_anyone, PROSE_FIELDS[:3])]))
        return frozenset(fact for fact in set(self.read_facts) & set(self.facts) if key_words(fact) <= known)

    def character(self) -> Character:
        description, scenario, examples, system_prompt = map(self.prose_for_anyone, PROSE_FIELDS[:4])
        timely = (apart_from_clock(self._filled(field))[1] for field in ("description", "scenario", "system_prompt"))
        post_history = " ".join([*chain(*timely), self._filled("post_history_instructions")]).strip()
        acts = any(without_actions(text) != text for text in (self.greeting, examples))
        stated, standing = frozenset(map(full_stop, self.stated_facts())), cueing.standing(self.lore, self.name)
        opening = self.lore_cued_by([Turn(self.greet(""), own=True), Turn("")])
        prose = Prose(description, scenario, examples, system_prompt, post_history, acts, stated, standing, opening)
        lore = cueing.keyless(self.lore, self.name)
        return Character(self.name, tuple(map(full_stop, self.facts)), self.style, lore, prose, self.reply_length)

    def lore_cued_by(self, history: Sequence[Turn]) -> tuple[str, ...]:
        return cueing.texts(self.lore_fired_by(history), self.name, f"{len(history)} {history[-1].text[:100]}")

    def lore_fired_by(self, history: Sequence[Turn]) -> list[LoreEntry]:
        return cueing.fired(self.lore, self.lore_budget, self.name, history) if self.lore else []

    def greet(self, user: str, zone: tzinfo | None = None) -> str:
        return with_clock(fill_placeholders(self.greeting, self.name), datetime.now(zone)).replace(USER, user).strip()

    def with_greeting(self, number: int) -> "Persona":
        """The alternate greeting of that number, from 1, changes places with the one in use."""
        others = list(self.alternate_greetings)
        if not 1 <= number <= len(others):
            raise UserError(f"{self.name} has no alternate greeting {number}. There are {len(others)}.")
        greeting, others[number - 1] = others[number - 1], self.greeting
        lore = [one.model_copy(update={"content": with_greetings_swapped(one.content, number)}) for one in self.lore]
        return self.changed(greeting=greeting, alternate_greetings=others, lore=lore)


def validated(values: dict[str, Any], source: str) -> Persona:
    try:
        return Persona.model_validate(values)
    except ValidationError as error:
        raise invalid(error, Persona, f"{source} is not a valid persona.") from None
