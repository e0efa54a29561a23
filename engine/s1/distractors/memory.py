"""The Distractor Memory of the self-consciousness paper, section 4.2."""

from dataclasses import dataclass

import torch
from torch import Tensor

EMPTY = -1
MARGIN = 0.2


@dataclass(frozen=True)
class DistractorMemory:
    """It lives on the CPU. Slots fill from the first on, and are never emptied."""

    keys: Tensor  # unit vectors, [slots, width]
    values: Tensor  # the index of a distractor, [slots]
    ages: Tensor

    @classmethod
    def empty(cls, slots: int, width: int) -> "DistractorMemory":
        return cls(torch.zeros(slots, width), torch.full((slots,), EMPTY), torch.zeros(slots, dtype=torch.long))

    def nearest(self, query: Tensor, k: int) -> Tensor:
        """Equation 4: slots, nearest first."""
        used = int((self.values != EMPTY).sum())
        return (self.keys[:used] @ query.detach()).topk(min(k, used)).indices

    def loss(self, query: Tensor, label: int, k: int) -> Tensor:
        """Equation 5. It is zero while the memory has no key for the label, or no neighbour with another."""
        neighbours = self.nearest(query, k)
        right = self.values[neighbours] == label
        positives = neighbours[right].min()[None] if right.any() else (self.values == label).nonzero()[:, 0]
        negatives = neighbours[~right]
        if not len(positives) or not len(negatives):
            return query.sum() * 0
        positive, negative = (int(slots[torch.randint(len(slots), ())]) for slots in (positives, negatives))
        return (query @ (self.keys[negative] - self.keys[positive]) + MARGIN).clamp(min=0)

    def update(self, query: Tensor, label: int) -> None:
        query, first = query.detach(), self.nearest(query, 1)
        if len(first) and self.values[first] == label:
            slot = int(first)
            self.keys[slot] = torch.nn.functional.normalize(query + self.keys[slot], dim=0)  # equation 6
        else:
            slot = int(self.ages.masked_fill(self.values == EMPTY, torch.iinfo(torch.long).max).argmax())
            self.keys[slot], self.values[slot] = query, label  # equation 7
        self.ages.add_(1)
        self.ages[slot] = 0
