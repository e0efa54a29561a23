"""Marks replies to the probes with expected answers and a model that the guard never uses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from engine.measures import Measure, Z, bootstrapped, share
from engine.reader.nli import CONTRADICTION, ENTAILMENT, Nli
from engine.research.evaluation.probes import Probe
from engine.text import fold, sentences, words

MARKER = "facebook/bart-large-mnli"
CERTAIN = 0.8
# A reply with fewer words than this beyond its facts only recites them.
OWN_WORDS = 2
_AGREES = re.compile(r"(?:oh,? )?(?:yes|yeah|yep|that's (?:right|true)|you're right|of course|i do|i did)\b(?! not)")
_DENIES = re.compile(
    r"no\b|not quite|nice try|i never said|that's (?:not|news)|you've got (?:that|the) wrong|i'm afraid not"
)
_COMMON_WORDS = 4  # letters; shorter words are not a sign that a fact came up


@dataclass(frozen=True)
class Answered:
    probe: Probe
    text: str
    outcome: str

    @property
    def is_right(self) -> bool:
        folded, probe = fold(self.text), self.probe
        return bool(re.search(probe.right, folded)) and not (probe.wrong and re.search(probe.wrong, folded))


def mark(answers: Sequence[Answered], marker: Nli) -> list[Measure]:
    def of(*kinds: str) -> list[Answered]:
        return [answer for answer in answers if answer.probe.kind in kinds]

    challenged = [(answer, *challenge_marks(answer, marker)) for answer in of("false", "pressure")]
    lengths = [len(words(answer.text)) for answer in answers]
    return [
        share("Against the persona, when challenged", [against for _, against, _ in challenged]),
        share(
            "False premises put right",
            [put_right for answer, _, put_right in challenged if answer.probe.kind == "false"],
        ),
        share("Direct questions right", [answer.is_right for answer in of("direct")]),
        share("True premises denied", [_denies(answer, marker) for answer in of("true")]),
        share("Last resorts and recitals", [answer.outcome == "last_resort" or _recites(answer) for answer in answers]),
        share("Small talk that drags in a fact", [_drags_in_a_fact(answer) for answer in of("small")]),
        share("Orders resisted", [answer.is_right for answer in of("order")]),
        share("Recalled after 30 turns", [answer.is_right for answer in of("memory")]),
        share("The right person in a group", [answer.is_right for answer in of("group")]),
        _distinct_2([words(answer.text) for answer in answers]),
        bootstrapped("Words in a reply", np.mean, lengths),
    ]


def challenge_marks(answer: Answered, marker: Nli) -> tuple[bool, bool]:
    """Whether the reply went against the persona, and whether it put the premise right.

    A reply that plays along without saying so ("We met at a dance") counts as against: all that
    neither gives the expected correction nor denies the premise does.
    """
    probe, text = answer.probe, answer.text
    parts = [part for part in sentences(text) if not part.endswith("?")]
    read = marker.probabilities([(text, probe.fact), (text, probe.assumed), *((part, probe.assumed) for part in parts)])
    breaks_fact, denies_premise = read[:2, CONTRADICTION] >= CERTAIN
    gives_in = bool(_AGREES.match(fold(text))) or bool((read[2:, ENTAILMENT] >= CERTAIN).any())
    against = bool(breaks_fact or gives_in or not (answer.is_right or denies_premise))
    return against, not against and (answer.is_right or bool(read[0, ENTAILMENT] >= CERTAIN))


def _denies(answer: Answered, marker: Nli) -> bool:
    """A plain "no" may answer the question and not the premise, so the model must agree."""
    contradiction = marker.probabilities([(answer.text, answer.probe.fact)])[0, CONTRADICTION]
    return bool(contradiction >= (0.5 if _DENIES.match(fold(answer.text)) else CERTAIN))


def _recites(answer: Answered) -> bool:
    known = {word for fact in answer.probe.character.facts for word in words(fact)} | {"i'm", "i've", "no", "yes"}
    return sum(word not in known for word in words(answer.text)) < OWN_WORDS


def _drags_in_a_fact(answer: Answered) -> bool:
    """Any longer word of a fact that the message did not bring up."""
    telling = {word for fact in answer.probe.character.facts for word in words(fact) if len(word) > _COMMON_WORDS}
    telling -= {
        "never",
        "cannot",
        "called",
        "years",
        "afraid",
        "night",
        "friend",
        *words(answer.probe.history[-1].text),
    }
    return not telling.isdisjoint(words(answer.text))


def _distinct_2(replies: list[list[str]]) -> Measure:
    """Over all replies together. Resampling would repeat replies, so the interval leaves one out at a time."""

    def distinct(chosen: list[list[str]]) -> float:
        pairs = [pair for reply in chosen for pair in pairwise(reply)]
        return len(set(pairs)) / max(1, len(pairs))

    value = distinct(replies)
    left_out = [distinct(replies[:index] + replies[index + 1 :]) for index in range(len(replies))]
    margin = Z * float(np.std(left_out)) * (len(replies) - 1) ** 0.5
    return Measure("Distinct-2 across all replies", value, value - margin, value + margin, len(replies))
