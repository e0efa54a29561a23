"""The lessons as the reader's model sees them. Reading them is slow, so each chat's states are kept in a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from engine.files import write_whole
from engine.reader.page import Page, Pager, Span, pieces
from engine.research.journal import identity
from engine.research.labelled_chats import Labelled, LabelledChat
from engine.research.training.tree_layers import PageTree, TreeLayers


@dataclass(frozen=True)
class Example:
    """A message or a reply. Its spans index its chat's `nodes`."""

    said: Labelled
    own: bool
    sentences: tuple[Span, ...]
    turning: int  # the last token before the reply


@dataclass(frozen=True)
class ReadChat:
    chat: LabelledChat
    lines: tuple[Span, ...]
    examples: list[Example]
    tree: PageTree
    nodes: list[int]  # the tree's, for each token that a span counts
    states: Tensor  # [nodes, depths, width]


def read_chat(chat: LabelledChat, pager: Pager, layers: TreeLayers, folder: Path) -> ReadChat:
    opening = pager.opening(chat.bounds)
    pages, starts, examples, count = [opening.tokens], [0], list[Example](), len(opening.tokens)
    for said, own, page, spans in _pages(chat, pager, opening):
        if spans:
            shift = count - spans[0].start
            moved = tuple(Span(one.text, one.start + shift, one.end + shift) for one in spans)
            pages.append(page.tokens)
            starts.append(spans[0].start)
            count += len(page.tokens) - spans[0].start
            examples.append(Example(said, own, moved, examples[-1].turning if own else count - 1))
    tree = PageTree(pages)
    if not (file := folder / f"{identity(pages)[:24]}.safetensors").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(file, save({"states": layers.states(tree).bfloat16()}))
    nodes = [node for path, start in zip(tree.paths, starts, strict=True) for node in path[start:]]
    return ReadChat(chat, opening.lines, examples, tree, nodes, load_file(file)["states"])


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
