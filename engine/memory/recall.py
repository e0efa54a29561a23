"""Finds the facts, memories and lore that bear on a message."""

import re
from functools import cached_property

from engine.api import ReplyRequest
from engine.memory.looking_back import People, note_of, own_answers, their_lines
from engine.reader.embedder import Embedder
from engine.reader.guard import Guard
from engine.reader.questions import (
    asks_about_the_chat,
    asks_for_its_own,
    asks_to_remember,
    asks_who_it_is,
    presses,
    subject_of,
)
from engine.reader.wording import key_words
from engine.text import words

# Cosines between MiniLM embeddings, set on the tuning probes.
FACT_RELEVANCE, PRESSED_FACT_RELEVANCE = 0.35, 0.15
OWN_MEMORY_RELEVANCE, MEMORY_RELEVANCE = 0.25, 0.5
LORE_RELEVANCE = 0.4
RUNNER_UP_MARGIN = 0.08  # a second fact must be nearly as close as the first
RECALLED = 2
LORE_OPENING_CHARACTERS = 200  # an entry says what it is about at its start

_YOU = {"you", "your", "yours", "yourself", "you're", "you've", "youre", "u", "ur", "ya"}
_CAPITAL_WITHIN = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
_I = {"i", "my", "i'm", "i've", "im", "ive", "me"}


class Recall:
    """Made anew for each turn."""

    def __init__(self, embedder: Embedder, request: ReplyRequest, guard: Guard) -> None:
        self._embedder, self._request, self._guard = embedder, request, guard
        self._message = request.history[-1].text
        self._subject = re.sub(rf"(?i)\b{re.escape(request.character.name)}\b", "", subject_of(self._message))
        self._lore_openings = [entry[:LORE_OPENING_CHARACTERS] for entry in request.character.lore]
        embedder.embed_authored([*request.character.facts, *self._lore_openings])

    def facts(self) -> tuple[str, ...]:
        """The persona's, and what the character has said of itself."""
        facts = self._request.character.facts
        if asks_who_it_is(self._message):
            return facts[:RECALLED]
        if self.is_about_a_user():  # "I'm getting a cat" is no reason to bring up the character's own
            return ()
        relevance = PRESSED_FACT_RELEVANCE if presses(self._message) else FACT_RELEVANCE
        found = self._embedder.nearest(self._message, facts, RECALLED, relevance)
        nearest = [facts[index] for index, cosine in found if cosine >= found[0][1] - RUNNER_UP_MARGIN]
        asks = asks_to_remember(self._message)
        said = self._guard.own_memories(self._message, RECALLED, OWN_MEMORY_RELEVANCE if asks else MEMORY_RELEVANCE)
        return (*nearest, *said)

    def notes(self) -> tuple[str, ...]:
        """What people have said of themselves, and what the character answered long ago."""
        request, asks = self._request, asks_to_remember(self._message)
        # Only the asker's own for a question about themselves, so that nobody is given another's.
        said = set(words(self._subject))
        is_about_nobody = not (said & _YOU or self._named)  # "who was the mug for, again?"
        people = People(
            request, bool(said & _I) or (is_about_nobody and asks_about_the_chat(self._message)), self._named
        )
        is_about_some = people.asker or people.names
        if asks and is_about_some and not asks_for_its_own(self._subject):
            notes = their_lines(self._embedder, people, self._subject)
        else:
            heard = people.memories if is_about_some else [one for one in request.memories if one.about]
            found = self._embedder.nearest(self._message, [memory.text for memory in heard], RECALLED, MEMORY_RELEVANCE)
            notes = [note_of(heard[index], request.sender) for index, _ in sorted(found)]
        answers = own_answers(self._embedder, request, self._subject) if asks and not self.is_about_a_user() else []
        return (*notes, *answers)

    def lore(self) -> tuple[str, ...]:
        found = self._embedder.nearest(self._message, self._lore_openings, 1, LORE_RELEVANCE)
        return tuple(self._request.character.lore[index] for index, _ in found)

    def is_about_a_user(self) -> bool:
        said = set(words(self._subject))
        return bool(said & _I or self._named) and not said & _YOU and not asks_for_its_own(self._subject)

    @cached_property
    def _named(self) -> set[str]:
        """The people whom the message names. "The Dude" is not named by every "the", nor Will by every "will"."""
        request = self._request
        capitalised = words(" ".join(_CAPITAL_WITHIN.findall(self._message)))
        telling = (*capitalised, *filter(key_words, words(self._message)))
        said = {word.removesuffix("s").removesuffix("'") for word in telling}
        people = {turn.author for turn in (*request.earlier, *request.history) if turn.user and not turn.own}
        people |= {one.name for one in request.memories if one.about}
        return {name for name in people if (first := words(name)[:1]) and first[0].removesuffix("s") in said}
