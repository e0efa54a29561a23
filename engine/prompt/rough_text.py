"""Counts and cuts text for a model whose tokenizer is not at hand. It errs on the high side."""

import re

from engine.prompt.plain_text import PlainText

# Few tokenizers need more than one token for any of these: most words, four letters of a longer one, or a mark.
_PIECE = re.compile(r" ?[A-Za-z][a-z]{0,4}(?![a-z])| ?[A-Za-z][a-z]{0,3}| ?[^\x00-\x7f]|.", re.DOTALL)


class RoughText(PlainText):
    def __init__(self) -> None:
        # Servers read control tokens in a message as such, and nearly every model spells its own in these two ways.
        self._control = re.compile(r"(<(?=[^\s<>]{1,40}>)|\[(?=/?[A-Z_]{3,40}\]))")

    def count(self, text: str) -> int:
        return sum(map(_cost, _PIECE.findall(text)))

    def _ends(self, text: str, tokens: int) -> tuple[str, str]:
        pieces = [part for piece in _PIECE.findall(text) for part in (piece, *[""] * (_cost(piece) - 1))]
        return "".join(pieces[:tokens]), "".join(pieces[-tokens:])


def _cost(piece: str) -> int:
    return max(1, len(piece[-1].encode(errors="ignore")) - 1)
