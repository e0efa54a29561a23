"""Reads a turn's sentences against what binds the character: its facts, and lasting things that it said of itself."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from engine.api import ReplyRequest
from engine.reader.claims import FIRST_PERSON
from engine.reader.reader import MESSAGE_SENTENCES, OPEN_QUESTION, SAYS_A_FACT, Reader, Reading
from engine.text import fold, sentences, standalone_sentences

# Cosines: a sentence may be about a memory, or says what someone else said.
MEMORY_RELEVANCE, ECHO = 0.4, 0.75


def denied_in(readings: Iterable[Reading]) -> tuple[str, ...]:
    """The facts that a message's sentences take to be false."""
    return tuple(dict.fromkeys(one.against for one in readings if one.against))


class Guard:
    """Made anew for each turn."""

    def __init__(self, reader: Reader, request: ReplyRequest) -> None:
        self._reader, self._request = reader, request
        self._binds: dict[str, bool] = {}
        self._read_replies: dict[tuple[str, tuple[str, ...]], Reading] = {}

    def read_message(self, text: str) -> list[Reading]:
        return [self._read(sentence, None) for sentence in standalone_sentences(text)[-MESSAGE_SENTENCES:]]

    def read_reply(self, sentence: str, earlier: Sequence[str] = (), denied: Sequence[str] = ()) -> Reading:
        """`denied` is what the message takes to be false. It counts until an `earlier` sentence has put it right.

        After "My mule's called Bishop", "He's sturdy" no longer goes along with "what's your horse called".
        """
        nearest = self._reader.embedder.nearest
        standing = tuple(fact for fact in denied if not nearest(fact, earlier, 1, SAYS_A_FACT))
        if (key := (sentence, standing)) not in self._read_replies:
            self._read_replies[key] = self._read(sentence, self._request.history[-1].text, standing)
        return self._read_replies[key]

    def own_memories(self, text: str, count: int, relevance: float) -> list[str]:
        """Those nearest to `text` that bind the character."""
        own = [memory.text for memory in self._request.memories if not memory.about]
        nearest = self._reader.embedder.nearest(text, own, count, relevance)
        return [own[index] for index, _ in nearest if self._is_binding(own[index])]

    def may_bind(self, reading: Reading) -> bool:
        """Whether the character said something lasting of itself that is neither a slip nor an echo of a user."""
        is_own = reading.lasting and not reading.against and FIRST_PERSON.search(fold(reading.sentence))
        return bool(is_own) and not self._reader.embedder.nearest(reading.sentence, self._users_statements, 1, ECHO)

    def _read(self, sentence: str, asked: str | None, denied: Sequence[str] = ()) -> Reading:
        """The persona outranks a memory: a sentence that says one of its facts is held to nothing else."""
        about = f"{asked or ''} {sentence}"
        is_fact = self._reader.embedder.nearest(sentence, self._request.character.facts, 1, ECHO)
        memories = [] if is_fact else self.own_memories(about, 2, MEMORY_RELEVANCE)
        return self._reader.read(sentence, self._facts_near(sentence, asked), asked, denied, memories)

    def _is_binding(self, memory: str) -> bool:
        """It is read again, since the persona may have changed, and earlier releases stored slips and echoes."""
        if memory not in self._binds:
            reading = self._reader.read(memory, self._facts_near(memory, OPEN_QUESTION), OPEN_QUESTION)
            self._binds[memory] = self.may_bind(reading)
        return self._binds[memory]

    def _facts_near(self, sentence: str, asked: str | None) -> list[str]:
        return self._reader.bearing_on(sentence, asked, self._request.character.name, self._request.character.facts)

    @cached_property
    def _users_statements(self) -> list[str]:
        said = [sentence for turn in self._request.history if not turn.own for sentence in sentences(turn.text)]
        remembered = [memory.text for memory in self._request.memories if memory.about]
        return [sentence for sentence in (*said, *remembered) if "?" not in sentence]
