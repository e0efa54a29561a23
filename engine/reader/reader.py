"""Reads a sentence of a chat: does it go against one of the character's facts, and what does its speaker tell?

It is the general NLI model with an adapter and a head of its own, taught by `staytrue train reader`. It sees a reply's
sentence beside the message that it answers, since "She's fine." is a slip only after "how's the wife".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from scipy.special import expit, logit

from engine.assets import ASSETS
from engine.errors import EngineError
from engine.loading.devices import Placement
from engine.reader.claims import claims
from engine.reader.judge.conflicts import ConflictFinder
from engine.reader.nli import CONTRADICTION, GENERAL_MODEL, Nli, Pair

SHIPPED = ASSETS / "reader.safetensors"
AGAINST, LASTING, EVENT = range(3)  # its outputs, each a probability of its own
ASKED_WORDS, SENTENCE_WORDS = 32, 60
MESSAGE_SENTENCES = 6  # the last of a long message
# It always reads a sentence beside a message and a fact. These stand in where there is none at hand.
OPEN_QUESTION, ANY_FACT = "Tell me about yourself.", "My name is Sam."
# Only the nearest facts are read, so that 500 cost no more than a few.
FACTS_PER_REPLY_SENTENCE, FACTS_PER_MESSAGE_SENTENCE = 4, 9
# Set on the tuning sets. A wrong correction or repair costs more than a miss, and a spare memory of a user very little.
PREMISE_PROBABILITY = 0.35
# A false premise raises the odds of unrelated facts too, so nearness in meaning counts: in log-odds, from this cosine.
NEARNESS_WEIGHT, USUAL_NEARNESS = 8.0, 0.25
SUSPECT_PROBABILITY = 0.25  # from here on, a reply's sentence is a slip if the judge thinks so too
INVITED_PROBABILITY = 0.9  # and from here on without the judge, if the message took that fact to be false
MEMORY_PROBABILITY = 0.8  # in place of the first two, against a memory, which is often a passing remark
LASTING_PROBABILITY, TOLD_PROBABILITY = 0.2, 0.1
SAYS_A_FACT = 0.5  # the cosine from which a sentence that does not go against a fact is taken to say it


@dataclass(frozen=True)
class Reading:
    sentence: str
    against: str = ""  # the fact that it goes against, or takes to be false
    lasting: bool = False  # its speaker tells something of themselves that will stay true
    told: bool = False  # that, or something that happened to them


def pair_of(fact: str, sentence: str, asked: str | None) -> Pair:
    """`asked` is the message that the character's sentence answers, or None for a sentence of the message itself."""
    said = " ".join(sentence.split()[:SENTENCE_WORDS])
    if asked is None:
        return fact, f"they say to me: {said}"
    return fact, f"they: {' '.join(asked.split()[-ASKED_WORDS:])} | i reply: {said}"


class Reader:
    def __init__(self, judge: ConflictFinder, placement: Placement, file: Path = SHIPPED) -> None:
        self.embedder, self._judge = judge.embedder, judge
        self.nli = Nli(GENERAL_MODEL, placement, file)
        if "head_weight" not in (head := load_file(file)):
            raise EngineError(f"{file} is not a reader. Set engine.reader to what `staytrue train reader` wrote.")
        self.nli.model.classifier.load_state_dict({"weight": head["head_weight"], "bias": head["head_bias"]})

    def bearing_on(self, sentence: str, asked: str | None, name: str, facts: Sequence[str]) -> list[str]:
        """Unlike things can conflict ("as a vet", "I restore clocks"), so who the character is is always among them.

        A message is not read against the name, or every other name in it would count as a mistake.
        """
        count = FACTS_PER_MESSAGE_SENTENCE if asked is None else FACTS_PER_REPLY_SENTENCE
        nearest = self.embedder.nearest(f"{asked or ''} {sentence}", facts, count)
        named = [] if asked is None else [f"My name is {name}."]
        return list(dict.fromkeys([*(facts[index] for index, _ in nearest), *facts[:1], *named]))

    def read(
        self,
        sentence: str,
        facts: Sequence[str],
        asked: str | None,
        denied: Sequence[str] = (),
        memories: Sequence[str] = (),
    ) -> Reading:
        """`asked` is as for `pair_of`, and `denied` holds the facts that it took to be false."""
        binding = list(dict.fromkeys([*facts, *denied, *memories]))
        read = self.probabilities([pair_of(fact, sentence, asked) for fact in binding])
        chances = self._by_nearness(sentence, binding, read) if asked is None else read[:, AGAINST]
        suspects = sorted(zip(chances.tolist(), binding, strict=True), reverse=True)
        suspects = [(chance, fact) for chance, fact in suspects if fact not in memories or chance >= MEMORY_PROBABILITY]
        if asked is None:
            broken = (fact for chance, fact in suspects if chance >= PREMISE_PROBABILITY)
        else:
            broken = (
                fact
                for chance, fact in suspects
                if (fact in denied and chance >= INVITED_PROBABILITY)
                or (chance >= SUSPECT_PROBABILITY and self._judge_agrees(fact, sentence, asked, facts))
            )
        lasting, event = read[:, [LASTING, EVENT]].mean(axis=0).tolist()
        return Reading(sentence, next(broken, ""), lasting >= LASTING_PROBABILITY, lasting + event >= TOLD_PROBABILITY)

    def denied_by(self, sentence: str, facts: Sequence[str]) -> list[tuple[float, str]]:
        """Every fact that a message's sentence may take to be false, with its chance, and the likeliest first."""
        near = self.bearing_on(sentence, None, "", facts)
        chances = self._by_nearness(sentence, near, self.probabilities([pair_of(one, sentence, None) for one in near]))
        return sorted(one for one in zip(chances.tolist(), near, strict=True) if one[0] >= PREMISE_PROBABILITY)[::-1]

    def is_lasting(self, sentence: str) -> bool:
        return bool(self.probabilities([pair_of(ANY_FACT, sentence, OPEN_QUESTION)])[0, LASTING] >= LASTING_PROBABILITY)

    def _by_nearness(self, sentence: str, facts: Sequence[str], read: NDArray[np.float32]) -> NDArray[np.floating]:
        vectors = self.embedder.embed([sentence, *facts])
        return np.asarray(
            expit(logit(read[:, AGAINST]) + NEARNESS_WEIGHT * (vectors[1:] @ vectors[0] - USUAL_NEARNESS))
        )

    def _judge_agrees(self, fact: str, sentence: str, asked: str, facts: Sequence[str]) -> bool:
        """The two were taught on different data, and seldom take the same true sentence for a slip.

        Its word does not count if it finds the same conflict in the fact that the sentence says, as it does between
        "I am fifty-two" and "I am an only child".
        """
        if not self._conflicts(fact, sentence, asked):
            return False
        said = [facts[index] for index, _ in self.embedder.nearest(sentence, facts, 1, SAYS_A_FACT)]
        return not any(other != fact and self._conflicts(fact, other) for other in said)

    def _conflicts(self, fact: str, sentence: str, asked: str = "") -> bool:
        pairs = [(fact, claim.statement) for claim in claims(sentence, asked)]
        return bool((self._judge.nli.probabilities(pairs)[:, CONTRADICTION] >= self._judge.thresholds.fact).any())

    @torch.inference_mode()
    def probabilities(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        """[pairs, 3]"""
        return np.asarray(self.nli.logits(pairs).sigmoid().cpu())
