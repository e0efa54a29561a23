"""Runs a GGUF model. Each row is one of llama.cpp's sequences, and rows share the cache of a common beginning."""

import weakref
from collections import OrderedDict
from collections.abc import Sequence

import llama_cpp as llama
import numpy as np
import torch
from torch import Tensor

from engine.errors import EngineError
from engine.runtimes.llama_model import LlamaModel, last_errors
from engine.runtimes.prefix_cache import shared_length

BATCH_TOKENS = 512
IDLE_ROWS = 32  # finished ones, which stay as caches while there is room
CACHE_FULL = 1  # what `llama_decode` returns


class LlamaRuntime:
    def __init__(self, model: LlamaModel, tokens: int, rows: int) -> None:
        # A recurrent layer's state cannot be taken back to an earlier token.
        self.reuses = not (llama.llama_model_is_recurrent(model.handle) or llama.llama_model_is_hybrid(model.handle))
        self._rows = rows + IDLE_ROWS * self.reuses
        options = llama.llama_context_default_params()
        options.n_ctx, options.n_batch, options.n_seq_max = tokens, BATCH_TOKENS, self._rows
        options.kv_unified = options.swa_full = True
        options.n_threads = options.n_threads_batch = torch.get_num_threads()
        if not (context := llama.llama_init_from_model(model.handle, options)):
            advice = "Lower context_tokens, or engine.batch_chats."
            raise EngineError(f"llama.cpp has no room for its cache. {advice}{last_errors()}")
        self._model, self._context, self._memory = model, context, llama.llama_get_memory(context)
        self._batch = llama.llama_batch_init(BATCH_TOKENS, 0, 1)
        weakref.finalize(self, llama.llama_free, context).atexit = False
        self._tokens: OrderedDict[int, list[int]] = OrderedDict()  # by row, least recently used first
        self._open: set[int] = set()
        self._forgotten: set[int] = set()  # rows that were open at a `keep_only`, and must leave nothing

    def known(self, tokens: Sequence[int]) -> int:
        return self._nearest(tokens)[0]

    def start(self, prompt: Sequence[int]) -> tuple[int, Tensor]:
        """A new row, and its logits [vocabulary]."""
        if len(self._tokens) == self._rows:
            self._evict()
        row = min(set(range(self._rows)) - self._tokens.keys())
        known, source = self._nearest(prompt[:-1])  # the last token must run, for its logits
        if known:
            llama.llama_memory_seq_cp(self._memory, source, row, 0, known)
            self._tokens.move_to_end(source)
        self._tokens[row] = list(prompt[:known])
        self._open.add(row)
        try:
            for start in range(known, len(prompt), BATCH_TOKENS):
                logits = self.step([(row, token) for token in prompt[start : start + BATCH_TOKENS]])
        except Exception:
            self._drop(row)
            raise
        return row, logits[0]

    def step(self, fed: Sequence[tuple[int, int]]) -> Tensor:
        """Feeds each (row, token). Returns the logits after each row's last, [rows, vocabulary]."""
        batch, last = self._batch, {row: place for place, (row, _) in enumerate(fed)}
        lengths = {row: len(self._tokens[row]) for row in last}
        batch.n_tokens = len(fed)
        for place, (row, token) in enumerate(fed):
            batch.token[place], batch.pos[place], batch.logits[place] = token, lengths[row], last[row] == place
            batch.n_seq_id[place], batch.seq_id[place][0] = 1, row
            lengths[row] += 1
        while (status := llama.llama_decode(self._context, batch)) == CACHE_FULL:
            self._evict()
        if status:
            raise EngineError(f"llama.cpp failed on a step, with status {status}.")
        for row, token in fed:
            self._tokens[row].append(token)
        logits = (llama.llama_get_logits_ith(self._context, place) for place in last.values())
        return torch.from_numpy(np.stack([np.ctypeslib.as_array(one, (self._model.size,)) for one in logits]))

    def release(self, row: int) -> None:
        if row in self._forgotten or not self.reuses:
            self._drop(row)
            return
        own = self._tokens[row]
        for other in [other for other in self._idle() if own[: len(self._tokens[other])] == self._tokens[other]]:
            self._drop(other)
        self._open.remove(row)

    def keep_only(self, prompts: Sequence[Sequence[int]]) -> None:
        self._forgotten = set(self._open)
        for row in self._idle():
            kept = max((shared_length(self._tokens[row], prompt) for prompt in prompts), default=0)
            llama.llama_memory_seq_rm(self._memory, row, kept, -1)
            del self._tokens[row][kept:]

    def _nearest(self, tokens: Sequence[int]) -> tuple[int, int]:
        """How many of `tokens` a row holds at most, and which row."""
        usable = self._tokens if self.reuses else {}
        return max(((shared_length(own, tokens), row) for row, own in usable.items()), default=(0, 0))

    def _idle(self) -> list[int]:
        return [row for row in self._tokens if row not in self._open]

    def _evict(self) -> None:
        if not (idle := self._idle()):
            raise torch.OutOfMemoryError("llama.cpp's cache is full.")
        self._drop(idle[0])

    def _drop(self, row: int) -> None:
        llama.llama_memory_seq_rm(self._memory, row, -1, -1)
        del self._tokens[row]
        self._open.discard(row)
        self._forgotten.discard(row)
