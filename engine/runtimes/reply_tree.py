"""Candidate replies as a tree, so that they are all read in one pass, and a shared beginning is read once."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class ReplyTree:
    """A node is a beginning of some reply, at which the next token is predicted. Node 0 is the empty one."""

    def __init__(self, replies: Sequence[Sequence[int]]) -> None:
        self.replies = replies
        nodes: dict[tuple[int, int], int] = {}  # by parent and token
        self.paths: list[list[int]] = []  # for each reply, the node at which each of its tokens is predicted
        for reply in replies:
            path = [0]
            for token in reply[:-1]:
                path.append(nodes.setdefault((path[-1], token), len(nodes) + 1))
            self.paths.append(path)
        self.edges = list(nodes)  # the parent and the token of nodes 1 and up; a parent comes before its children

    def __len__(self) -> int:
        return len(self.edges) + 1

    def behind(self, prompt: Sequence[int], device: Any) -> tuple[Tensor, Tensor, Tensor]:
        """One row of ids, its positions, and its attention mask. Its last `len(self)` tokens are the nodes."""
        ids = [*prompt, *(token for _, token in self.edges)]
        root, positions = len(prompt) - 1, list(range(len(prompt)))
        visible = torch.ones(len(ids), len(ids), dtype=torch.bool).tril()
        for index, (parent, _) in enumerate(self.edges, start=len(prompt)):
            positions.append(positions[root + parent] + 1)
            visible[index] = visible[root + parent]
            visible[index, index] = True
        return (
            torch.tensor([ids], device=device),
            torch.tensor([positions], device=device),
            visible[None, None].to(device),
        )

    def gathered(self, logits: Sequence[Tensor] | Tensor) -> Tensor:
        """[nodes, vocabulary], from the logits of each reply read alone, [tokens, vocabulary]."""
        rows = {
            node: own[depth] for path, own in zip(self.paths, logits, strict=True) for depth, node in enumerate(path)
        }
        return torch.stack([rows[node] for node in range(len(self))])
