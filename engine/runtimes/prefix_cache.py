"""Key-value caches of prompts, in a radix tree under a byte budget.

An entry is found by its tokens and by nothing else. So it cannot be stale after a swap, an edit or
an undo, and a beginning that several worlds or chats share is computed and stored once.
"""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(eq=False)
class _Node:
    tokens: tuple[int, ...]
    states: Tensor  # [..., tokens, head width]
    siblings: dict[int, "_Node"]  # its parent's children
    children: dict[int, "_Node"] = field(default_factory=dict)


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


class PrefixCache:
    def __init__(self, budget_bytes: int) -> None:
        self._budget = budget_bytes
        self.clear()

    def clear(self) -> None:
        self.used_bytes = 0
        self._roots: dict[int, _Node] = {}
        # A parent is always touched after its children, so the least recent node is a leaf.
        self._recency: OrderedDict[_Node, None] = OrderedDict()

    def keep_only(self, prompts: Iterable[Sequence[int]]) -> None:
        prompts = list(prompts)
        for prompt in prompts:
            self.store(prompt[: self.known(prompt)], torch.empty(0))  # so that a node ends where the prompt does
        kept = {node for prompt in prompts for node, _ in self._walk(prompt)}
        for node in [node for node in self._recency if node not in kept]:
            self._remove(node)

    def known(self, tokens: Sequence[int]) -> int:
        return sum(shared for _, shared in self._walk(tokens))

    def find(self, tokens: Sequence[int]) -> list[Tensor]:
        """The states of the longest known beginning of `tokens`, in pieces."""
        return [node.states[..., :shared, :] for node, shared in self._walk(tokens)]

    def store(self, tokens: Sequence[int], states: Tensor) -> None:
        """`states` covers the end of `tokens`, from where `find` left off or earlier."""
        walked = self._walk(tokens)
        known = sum(shared for _, shared in walked)
        path = [node for node, _ in walked]
        if walked:
            path[-1] = self._split(*walked[-1])
        if known < len(tokens):
            siblings = path[-1].children if path else self._roots
            leaf = _Node(tuple(tokens[known:]), states[..., known - len(tokens) :, :].clone(), siblings)
            siblings[leaf.tokens[0]] = leaf
            self.used_bytes += leaf.states.nbytes
            path.append(leaf)
        for node in reversed(path):
            self._recency[node] = None
            self._recency.move_to_end(node)
        while self.used_bytes > self._budget:
            self._remove(next(iter(self._recency)))

    def _remove(self, node: _Node) -> None:
        del self._recency[node], node.siblings[node.tokens[0]]
        self.used_bytes -= node.states.nbytes

    def _walk(self, tokens: Sequence[int]) -> list[tuple[_Node, int]]:
        path, children, position = [], self._roots, 0
        while position < len(tokens) and (node := children.get(tokens[position])):
            shared = shared_length(node.tokens, tokens[position:])
            path.append((node, shared))
            if shared < len(node.tokens):
                break
            children, position = node.children, position + shared
        return path

    @staticmethod
    def _split(node: _Node, length: int) -> _Node:
        """Returns a node that ends after `length` tokens. `node` keeps the rest, and its age."""
        if length == len(node.tokens):
            return node
        head = _Node(node.tokens[:length], node.states[..., :length, :].clone(), node.siblings)
        head.siblings[head.tokens[0]] = head
        node.tokens, node.states, node.siblings = (
            node.tokens[length:],
            node.states[..., length:, :].clone(),
            head.children,
        )
        head.children[node.tokens[0]] = node
        return head
