"""The vocabulary of XLM-R, which both multilingual encoders have. A copy takes 280 MB, so a process holds one."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from tokenizers import Tokenizer, pre_tokenizers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from engine.loading.hub import load_bare_tokenizer

PADDING = 1


class MultilingualTokens:
    """It changes no setting of the tokenizer, so threads can share that."""

    _shared: ClassVar[Tokenizer | None] = None

    def __init__(self, model: str) -> None:
        self._tokenizer = MultilingualTokens._shared = self._shared or _loaded(model)

    def batch(self, texts: Sequence[str], most: int, overlap: int | None = None) -> tuple[Tensor, Tensor]:
        """Padded tokens, and their mask. A long text is cut off or, with an `overlap`, takes several rows."""
        rows, tokenizer = [], self._tokenizer
        for text in texts:
            encoded = tokenizer.encode(text, add_special_tokens=False)
            encoded.truncate(most - tokenizer.num_special_tokens_to_add(False), overlap or 0)
            first = tokenizer.post_process(encoded)
            rows += [torch.tensor(one.ids) for one in (first, *(first.overflowing if overlap is not None else ()))]
        tokens = pad_sequence(rows, batch_first=True, padding_value=PADDING)
        return tokens, pad_sequence([*map(torch.ones_like, rows)], batch_first=True)


def _loaded(model: str) -> Tokenizer:
    """The two models' files differ on spare white space. This drops it, as transformers does for both."""
    tokenizer = load_bare_tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    return tokenizer
