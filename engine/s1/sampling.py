"""Chooses each chat's next token, and keeps a reply from repeating itself or earlier ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

TOP_K = 40
DRY_BASE, DRY_FREE_TOKENS, DRY_MOST_TOKENS = 1.75, 2, 12


class TrigramBlocker:
    """Forbids any token that would complete a 3-gram seen before."""

    def __init__(self, context: Sequence[int] = ()) -> None:
        self._followers: dict[tuple[int, ...], set[int]] = {}
        self._last: tuple[int, ...] = ()
        for token in context:
            self.add(token)
        self._last = ()

    def add(self, token: int) -> None:
        if len(self._last) == 2:
            self._followers.setdefault(self._last, set()).add(token)
        self._last = (*self._last[-1:], token)

    def blocked(self) -> set[int]:
        return self._followers.get(self._last, set())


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


def choose(
    s1: Tensor,
    s0: Tensor,
    penalties: Sequence[dict[int, float]],
    min_p: float,
    temperature: float,
    chances: Sequence[float],
) -> Tensor:
    """`s1` and `s0` are [chats, vocabulary]. Each chat brings its own chance in [0, 1), so no other affects its draw.

    Min-p looks at S0, so that the listener chooses only among tokens that the speaker might have said anyway.
    """
    width = s0.shape[-1]  # a tokenizer may list more
    known = {
        chat * width + token: loss for chat, own in enumerate(penalties) for token, loss in own.items() if token < width
    }
    penalty = s0.new_zeros(s0.numel())
    penalty[list(known)] = s0.new_tensor(list(known.values()))
    s0, scores = s0 - penalty.view(s0.shape), s1 - penalty.view(s0.shape)
    if min_p:
        scores = scores.masked_fill(s0 < s0.amax(dim=-1, keepdim=True) + math.log(min_p), -torch.inf)
    if temperature == 0:
        return scores.argmax(dim=-1)
    best = scores.topk(min(TOP_K, width))
    upto = (best.values / temperature).softmax(dim=-1).cumsum(dim=-1)
    drawn = (upto < s0.new_tensor(chances)[:, None] * upto[:, -1:]).sum(dim=-1, keepdim=True)
    return best.indices.gather(-1, drawn)[:, 0]
