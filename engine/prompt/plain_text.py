"""Keeps what people write from being read as a model's control tokens."""

import re
import unicodedata
from typing import Any

MOST_CHARACTERS_PER_TOKEN = 8  # on average over a text, so that no more of a long one is read than could be kept
DEEPEST_INDENT = 32
_NORMALISED = re.compile("[^\ufdfa\ufdfb]+")  # each of these two would become a whole phrase


class PlainText:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = {index: str(token) for index, token in tokenizer.added_tokens_decoder.items()}
        # Some tokenizers also list ordinary words and runs of spaces as added tokens.
        controls = {index: text for index, text in added.items() if re.fullmatch(r"[<\[_]\S+", text)}
        self.control_tokens = frozenset(controls) | frozenset(tokenizer.all_special_ids)
        spellings = {*controls.values(), *tokenizer.all_special_tokens}
        self._control = re.compile(f"(?={'|'.join(map(re.escape, spellings)) or '(?!)'})(.)", re.IGNORECASE)

    def defuse(self, text: str, *, lines: bool = False) -> str:
        """One line unless `lines`, with a space put into anything that spells a control token."""
        text = _NORMALISED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text.encode(errors="ignore").decode())
        keeps_indents = lines and "```" in text
        spaced = "\n".join(_spaced(line, keeps_indents) for line in (text.splitlines() if lines else [text]))
        return self._control.sub(r"\1 ", re.sub(r"\n{3,}", "\n\n", spaced.strip()))

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def count(self, text: str) -> int:
        return len(self.encode(text))

    def clip(self, text: str, tokens: int, *, lines: bool = False) -> str:
        """Defused text of about `tokens` at most. The middle goes, since a question may be at either end."""
        reach = tokens * MOST_CHARACTERS_PER_TOKEN
        text = self.defuse(text if len(text) <= 2 * reach else f"{text[:reach]} ... {text[-reach:]}", lines=lines)
        if self.count(text) <= tokens:
            return text
        return self.defuse(" ... ".join(self._ends(text, max(1, tokens // 2 - 1))), lines=lines)

    def _ends(self, text: str, tokens: int) -> tuple[str, ...]:
        ids = self.encode(text)
        return tuple(self._tokenizer.decode(part, skip_special_tokens=True) for part in (ids[:tokens], ids[-tokens:]))


def _spaced(line: str, keeps_indent: bool) -> str:
    indent = line[: len(line) - len(line.lstrip(" \t"))] if keeps_indent and line.strip() else ""
    return indent[:DEEPEST_INDENT] + " ".join(line.split())
