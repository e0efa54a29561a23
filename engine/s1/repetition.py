"""What a token loses for saying again what the character has said."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache

from engine.scene import Scene
from engine.settings import EngineSettings
from engine.speakers.protocol import Speaker
from engine.text import is_finished, words
from engine.wording import key_words

DRY_BASE, DRY_FREE_TOKENS, DRY_MOST_TOKENS = 1.75, 2, 12
RUN_ENDERS = frozenset('\n:"*')
NEGATIONS = (" not", " never", " no", " cannot")
LOOP_USES = 4  # a token that one reply has had so often is spared nothing, or "no no no" would never end
BEGINNING_LETTERS, KEPT_PERSONAS = range(3, 20), 16
RUT_REPLIES, OPENING_TOKENS = 5, 6
PHRASE_REPLIES = 10
PHRASE_STEP, PHRASE_MOST = 3, 12  # times the strength: for each use after the first, and at most


class Dry:
    """DRY: a token that would extend a run of n tokens said before loses `strength * 1.75 ** (n - 2)`.

    The start of a reply counts as a run of two, so that replies do not all open alike.
    """

    def __init__(self, earlier: Iterable[Sequence[int]], strength: float, ends_run: Callable[[int], bool]) -> None:
        self._strength, self._ends_run = strength, ends_run
        self._said: list[int] = []
        self._after: dict[int, list[int]] = defaultdict(list)  # by token, the places that follow it
        self._runs: dict[int, int] = {}  # by place, how many tokens before it match the reply's end
        for reply in filter(None, earlier):
            self._runs[len(self._said)] = DRY_FREE_TOKENS
            for token in reply:
                self._note(token)

    def add(self, token: int) -> None:
        places = () if self._ends_run(token) else self._after[token]
        self._runs = {place: self._runs.get(place - 1, 0) + 1 for place in places}
        self._note(token)

    def penalties(self) -> dict[int, float]:
        by_length = sorted((run, self._said[place]) for place, run in self._runs.items() if run >= DRY_FREE_TOKENS)
        return {
            token: self._strength * DRY_BASE ** (min(run, DRY_MOST_TOKENS) - DRY_FREE_TOKENS)
            for run, token in by_length
            if not self._ends_run(token)
        }

    def _note(self, token: int) -> None:
        self._said.append(token)
        self._after[token].append(len(self._said))


class Ruts:
    """Steers away from how recent replies opened, and from words that several of them had.

    DRY sees only exact phrases, and "her eyes soften" comes back as "her amber eyes softening".
    """

    def __init__(
        self, recent: Sequence[Sequence[int]], strength: float, wears_out: Callable[[int], bool], opening_tokens: int
    ) -> None:
        self._strength, self._alike = strength, [reply[:opening_tokens] for reply in recent]
        uses = Counter(token for reply in recent for token in set(reply))
        self._worn = Counter({token: count - 1 for token, count in uses.items() if count > 1 and wears_out(token)})

    def add(self, token: int) -> None:
        self._alike = [opening[1:] for opening in self._alike if opening and opening[0] == token]

    def penalties(self) -> dict[int, float]:
        openings = Counter(opening[0] for opening in self._alike if opening)
        counts = self._worn | Counter({token: count - 1 for token, count in openings.items()})
        return {token: self._strength * count for token, count in counts.items()}


class Phrases:
    """Steers away from turns of phrase that several recent replies had, such as "..., you say?" and "I've got".

    Each use makes a small model surer of the next, so the charge grows with each. It falls on a phrase's second token
    and its third, where the sentence can still go another way. DRY charges most at the end, where it cannot.
    """

    def __init__(self, recent: Sequence[Sequence[int]], strength: float, before: Sequence[int] = ()) -> None:
        self._last = tuple(before[-2:])
        self._charges: dict[tuple[int, ...], dict[int, float]] = defaultdict(dict)
        uses = Counter(phrase for reply in recent for phrase in set(zip(reply, reply[1:], reply[2:], strict=False)))
        for (first, second, third), count in reversed(uses.most_common()):
            if count > 1:
                charge = strength * min(PHRASE_STEP * (count - 1), PHRASE_MOST)
                self._charges[first,][second] = self._charges[first, second][third] = charge

    def add(self, token: int) -> None:
        self._last = (*self._last[-1:], token)

    def penalties(self) -> dict[int, float]:
        return dict(Counter(self._charges.get(self._last[-1:], {})) | Counter(self._charges.get(self._last, {})))


class Repetition:
    """All three, for one reply. Only the `small` profile has ruts and phrases."""

    def __init__(self, speaker: Speaker, scene: Scene, settings: EngineSettings) -> None:
        strength, self._text = settings.repetition_penalty, cache(lambda *tokens: speaker.decode(tokens))
        encode, replies = cache(speaker.encode), _replies_in(scene) if strength else []
        said = [scene.prose.examples, *replies, scene.begun] if strength else []
        self._dry = Dry(map(encode, filter(None, said)), strength, self._ends_run)
        recent = [*map(encode, replies[-PHRASE_REPLIES:])] if settings.profile == "small" else []
        # Kept from opening with "*Ada smiles", a role-play opens with "*I", and may go on as the user.
        opening = 0 if scene.begun or scene.prose.role_play else OPENING_TOKENS
        # No word wears out while the message or the notes are about it.
        self._at_hand = key_words(" ".join(["not", scene.name, scene.history[-1].text, *scene.recalled, *scene.notes]))
        self._ruts = Ruts(recent[-RUT_REPLIES:], strength, self._wears_out, opening)
        begun = encode(scene.begun)[:-1] if scene.begun else []
        # In a cast, phrases are free and facts are not spared, or reciting them would be the cheapest reply.
        phrased, self._stated = ([], ()) if scene.castmates else (recent, scene.facts)
        self._phrases, self._last, self._uses = Phrases(phrased, strength, begun), tuple(begun[-1:]), Counter[int]()

    def add(self, token: int) -> None:
        self._last = (token,)
        self._uses[token] += 1
        for part in (self._dry, self._ruts, self._phrases):
            part.add(token)

    def penalties(self) -> dict[int, float]:
        losses = Counter(self._ruts.penalties())
        losses.update({token: loss for token, loss in self._dry.penalties().items() if not self._is_stated(token)})
        losses.update({token: loss for token, loss in self._phrases.penalties().items() if self._is_spare(token)})
        return {token: loss for token, loss in losses.items() if not self._is_bound(token)}

    def _ends_run(self, token: int) -> bool:
        return not RUN_ENDERS.isdisjoint(self._text(token))

    def _wears_out(self, token: int) -> bool:
        return bool(re.fullmatch(r" ?[^\W\d]{4,}", word := self._text(token)) and key_words(word) - self._at_hand)

    def _as_next(self, token: int) -> str:
        """Some tokenizers leave out the space before a token that stands alone."""
        return self._text(*self._last, token)[len(self._text(*self._last)) :]

    def _is_bound(self, token: int) -> bool:
        """A name, a number, a negation or the rest of a word. Kept from "Admiral", a model calls the cat "Adrian"."""
        last, text = self._text(*self._last), self._as_next(token)
        is_a_name = text[:1] == " " and text[1:2].isupper() and text != " I" and not is_finished(last)
        is_a_piece = text[:1].islower() or text in ("'t", "’t") or "\ufffd" in last  # which is half a character
        is_a_number = text.strip().isdigit() or (last[-1:].isdigit() and text in (".", ","))
        is_bound = is_a_name or is_a_piece or is_a_number or text in NEGATIONS
        return bool(last) and is_bound and self._uses[token] < LOOP_USES

    def _is_stated(self, token: int) -> bool:
        """It begins a telling word of a fact. Kept from "I drink my tea black", a model drinks it white."""
        start = self._as_next(token).strip().lower()
        return start in _beginnings_in(self._stated) and bool(key_words(start)) and self._uses[token] < LOOP_USES

    def _is_spare(self, token: int) -> bool:
        """Not a sentence's first word, or the model would sooner stop, and its replies grow curt."""
        text, opens = self._as_next(token), is_finished(self._text(*self._last))
        is_needed = self._is_stated(token) or self._at_hand & key_words(text)
        return any(map(str.isalpha, text)) and not (opens or is_needed)


@lru_cache(KEPT_PERSONAS)
def _beginnings_in(facts: tuple[str, ...]) -> frozenset[str]:
    telling = (word for word in set(words(" ".join(facts))) if key_words(word))
    return frozenset(word[:end] for word in telling for end in BEGINNING_LETTERS if end <= len(word))


def _replies_in(scene: Scene) -> list[str]:
    """Castmates' too, or a phrase goes round the cast. People's words are left out, so that they can be quoted."""
    return [turn.text for turn in scene.history if turn.own or (turn.author in scene.castmates and not turn.user)]
