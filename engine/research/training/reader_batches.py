"""A lesson's states and labels, in the shapes that the reader's heads take."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from engine.reader.heads import OUTPUTS, Heads
from engine.research.labelled_chats import Mark
from engine.research.training.lesson_states import Example, ReadChat

UNKNOWN = -1
# A model that reads from left to right can know a mark's words for what they are only some way in, and just after.
KNOWN_FROM_SHARE, KNOWN_AFTER_CHARACTERS = 0.35, 12


@dataclass(frozen=True)
class Batch:
    """One chat. Its examples are messages and replies."""

    standard: Tensor  # [tokens of sentences + examples, size]: the latter are the states before each reply
    sentence_of: Tensor  # [tokens]
    example_of: Tensor  # [sentences]
    token_labels: Tensor  # [tokens, outputs]
    sentence_labels: Tensor  # [sentences, outputs]
    example_labels: Tensor  # [examples, outputs]
    lines: Tensor  # [lines, size]
    line_of: Tensor  # [sentences]: the one that it goes against
    is_own: Tensor  # [sentences]


def batch_of(read: ReadChat, heads: Heads) -> Batch:
    standard, examples = heads.standard(read.states[read.nodes]), read.examples
    spans = [span for example in examples for span in example.sentences]
    rows = [row for span in spans for row in range(span.start, span.end)] + [one.turning for one in examples]
    labels = [_labels(example, read) for example in examples]
    example_of = torch.tensor([place for place, one in enumerate(examples) for _ in one.sentences])
    tokens, sentences, whole, lines = (torch.cat(part) for part in zip(*labels, strict=True))
    return Batch(
        standard[rows].bfloat16(),
        torch.tensor([place for place, span in enumerate(spans) for _ in range(span.start, span.end)]),
        example_of,
        tokens,
        sentences,
        whole,
        torch.stack([standard[line.start : line.end].mean(dim=0) for line in read.lines]).bfloat16(),
        lines,
        torch.tensor([one.own for one in examples])[example_of],
    )


def _labels(example: Example, read: ReadChat) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Of its tokens, sentences and whole, and each sentence's line. What follows a fault is not known to be good."""
    ends, sizes, start = [], [span.end - span.start for span in example.sentences], 0
    for span, size in zip(example.sentences, sizes, strict=True):
        start = example.said.text.index(span.text, start)
        ends.append(start + torch.arange(1, size + 1) * len(span.text) / size)  # each token's, roughly
        start += len(span.text)
    at = torch.cat(ends)
    tokens, whole = torch.full((len(at), len(OUTPUTS)), UNKNOWN), torch.full((1, len(OUTPUTS)), UNKNOWN)
    for column, (side, kind) in enumerate(map(str.split, OUTPUTS)):
        if (marks := _marks_of(kind, example, read)) is not None and example.own == (side == "reply"):
            tokens[:, column], whole[0, column] = _token_labels(at, marks, kind), bool(marks)
    sentences = torch.stack([torch.where(one.amax(0) > 0, 1, one.amin(0)) for one in tokens.split(sizes)])
    numbers = {line.text: number for number, line in enumerate(read.lines)}
    broken = [mark for mark in example.said.marks if mark.line]
    lines = [next((numbers[mark.line] for mark in broken if _within(one, mark).any()), UNKNOWN) for one in ends]
    return tokens, sentences, whole, torch.tensor(lines)


def _marks_of(kind: str, example: Example, read: ReadChat) -> list[Mark] | None:
    """None where the lesson does not tell."""
    kinds = {mark.kind for mark in example.said.marks}
    faults = kinds - {"lasting"} if example.own else kinds & {"against", "borrowed"}
    # One fault often looks like another, and a slip is often something lasting.
    is_unclear = (
        faults and kind not in kinds and (kind, *faults) not in (("refusal", "assistant"),) and "asks" not in kind
    )
    if kind not in read.chat.kinds or is_unclear or (kind == "of_others" and not kinds & {kind, "asks_of_people"}):
        return None
    meant = {kind, "of_others"} if kind == "asks_of_people" else {kind}
    return [mark for mark in example.said.marks if mark.kind in meant]


def _token_labels(at: Tensor, marks: Sequence[Mark], kind: str) -> Tensor:
    labels = torch.zeros(len(at), dtype=torch.long)
    for mark in marks:
        labels[(at > mark.start) & (at <= mark.end + KNOWN_AFTER_CHARACTERS if kind == "lasting" else True)] = UNKNOWN
    for mark in marks:
        labels[_within(at, mark)] = 1
    return labels


def _within(at: Tensor, mark: Mark) -> Tensor:
    return (at > mark.start + (mark.end - mark.start) * KNOWN_FROM_SHARE) & (at <= mark.end + 3)
