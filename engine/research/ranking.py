"""Scores replies that are already written, under S0 or S1. Evaluation and distractor labelling share it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from engine.runtimes.reply_tree import ReplyTree
from engine.s1.equations import next_prior, self_conscious, uniform_prior
from engine.scene import Scene
from engine.settings import PriorUpdate
from engine.speakers.protocol import Speaker

NODES_AT_ONCE = 8  # keeps S1's tensors in the processor's cache
NLI_RANK = 10


class Candidates:
    """Each world reads them once, however many methods ask.

    S1's normaliser sums over the vocabulary in every world, so a world keeps its whole distribution at each node.
    """

    def __init__(self, speaker: Speaker, replies: Sequence[str], seed: int) -> None:
        self._speaker, self._seed = speaker, seed
        self._tree = ReplyTree([speaker.encode(reply) for reply in replies])
        self._read: dict[tuple[int, ...], Tensor] = {}
        self.lengths = [len(reply) for reply in self._tree.replies]

    @torch.inference_mode()
    def scores(self, worlds: Sequence[Scene], alpha: float, beta: float, update: PriorUpdate = "L0") -> list[float]:
        """The mean log-probability per token of each. `worlds[0]` is the speaker's own, and alone it gives S0."""
        s0 = [self.s0(world) for world in worlds]
        spoken = s0[0]
        if len(worlds) > 1:
            priors, spoken = self._priors(s0, beta, update), torch.empty_like(spoken)
            for start in range(0, len(self._tree), NODES_AT_ONCE):
                some = slice(start, start + NODES_AT_ONCE)
                spoken[some], _ = self_conscious(torch.stack([one[some] for one in s0]), priors[:, some], alpha, beta)
        tree = self._tree
        return [float(spoken[path, list(reply)].mean()) for path, reply in zip(tree.paths, tree.replies, strict=True)]

    def s0(self, world: Scene) -> Tensor:
        """Log-probabilities, [nodes, vocabulary]."""
        prompt = tuple(self._speaker.render(world))
        if prompt not in self._read:
            self._read[prompt] = self._speaker.read(prompt, self._tree, self._seed).float().log_softmax(dim=-1)
        return self._read[prompt]

    def _priors(self, s0: list[Tensor], beta: float, update: PriorUpdate) -> Tensor:
        """[worlds, nodes]. The prior follows each candidate's own tokens."""
        parents, tokens = [parent for parent, _ in self._tree.edges], [token for _, token in self._tree.edges]
        priors = [uniform_prior(len(s0))]
        for parent, said in zip(parents, torch.stack([one[parents, tokens] for one in s0], dim=1).cpu(), strict=True):
            _, listener = self_conscious(said[:, None], priors[parent], 0, beta)
            priors.append(next_prior(said, listener[:, 0], update))
        return torch.stack(priors, dim=1).to(s0[0].device)


def with_nli(scores: Sequence[float], contradictions: Sequence[float]) -> list[float]:
    """A sure contradiction drops from first place to tenth (Welleck et al., 2019)."""
    best = sorted(scores, reverse=True)[:NLI_RANK]
    return [score - (best[0] - best[-1]) * chance for score, chance in zip(scores, contradictions, strict=True)]
