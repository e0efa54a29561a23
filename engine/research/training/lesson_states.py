"""The lessons as the reader's model sees them. Reading them is slow, so each chat's states are kept in a file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from engine.files import write_whole
from engine.reader.page import Page, Pager, Span, pieces
from engine.reader.states import States
from engine.research.journal import identity
from engine.research.labelled_chats import Labelled, LabelledChat
from engine.research.training.tree_layers import Stretch


@dataclass(frozen=True)
class Example:
    """A message or a reply. Its spans index its chat's states."""

    said: Labelled
    own: bool
    sentences: tuple[Span, ...]
    turning: int  # the last token before the reply


@dataclass(frozen=True)
class ReadChat:
    chat: LabelledChat
    lines: tuple[Span, ...]
    examples: list[Example]
    states: Tensor  # [tokens, depths, width]


def as_in_a_chat(states: States, stretches: Sequence[Stretch]) -> Tensor:
    for tokens, _ in sorted(stretches, key=lambda one: -len(one[0])):  # long stretches are read faster
        for _ in states.reading(tokens):
            pass
    return torch.cat([states.of(*one) for one in stretches])


def read_chat(
    chat: LabelledChat, pager: Pager, states_of: Callable[[Sequence[Stretch]], Tensor], folder: Path
) -> ReadChat:
    opening = pager.opening(chat.bounds)
    wanted, examples, count = [(opening.tokens, 0)], list[Example](), len(opening.tokens)
    for said, own, page, spans in _pages(chat, pager, opening):
        if spans:
            shift = count - spans[0].start
            moved = tuple(Span(one.text, one.start + shift, one.end + shift) for one in spans)
            wanted.append((page.tokens, spans[0].start))
            count += len(page.tokens) - spans[0].start
            examples.append(Example(said, own, moved, examples[-1].turning if own else count - 1))
    if not (file := folder / f"{identity(wanted)[:24]}.safetensors").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(file, save({"states": states_of(wanted).bfloat16()}))
    return ReadChat(chat, opening.lines, examples, load_file(file)["states"])


def _pages(chat: LabelledChat, pager: Pager, page: Page) -> Iterator[tuple[Labelled, bool, Page, tuple[Span, ...]]]:
    known = 0
    for turn in chat.turns:
        for earlier in turn.history[known:-1]:
            page = pager.with_turn(page, earlier, group=chat.is_group)
        known, asked = len(turn.history) - 1, pager.with_turn(page, turn.history[-1], group=chat.is_group)
        turning = pager.with_new_turn(asked, own=True)
        yield turn.message, False, turning, asked.sentences
        for reply in turn.replies:
            answered = pager.with_sentences(turning, pieces(reply.text))
            yield reply, True, answered, answered.sentences
