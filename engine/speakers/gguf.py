"""A GGUF file on llama.cpp's bindings, as a speaker."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from engine.errors import EngineError
from engine.loading.devices import Placement
from engine.loading.hub import locate_gguf
from engine.prompt.layouts import layout_for
from engine.settings import EngineSettings, HostSettings
from engine.speakers.templated import STRETCH_TOKENS, TemplatedSpeaker

GPU_LAYERS = (-1, 56, 44, 36, 28, 22, 16, 10)  # all, and then ever fewer, until they fit


class GgufSpeaker(TemplatedSpeaker):
    follows_instructions, blocks_trigrams = True, False

    def __init__(self, settings: EngineSettings, shared: HostSettings, placement: Placement) -> None:
        try:
            from engine.runtimes.llama_model import LlamaModel, has_gpu
            from engine.runtimes.llama_runtime import LlamaRuntime
        except ModuleNotFoundError:
            raise EngineError(
                "A GGUF file needs llama.cpp's bindings. Run `make gguf`, which takes a C++ compiler and a few minutes."
            ) from None
        if settings.adapter not in ("auto", "none"):
            raise EngineError("An adapter cannot be added to a GGUF file. Take `adapter` out of this engine.")
        file, rows = locate_gguf(settings.source), shared.batch_chats * settings.worlds + 1  # one to read ahead

        def load(gpu_layers: int) -> tuple[LlamaModel, LlamaRuntime, int]:
            model = LlamaModel(file, shared.device, gpu_layers)
            window = min(settings.context_tokens, model.window)
            tokens = max(2, settings.worlds) * window + rows * settings.longest_reply(window)
            return model, LlamaRuntime(model, tokens, rows), window

        for gpu_layers in GPU_LAYERS if shared.device != "cpu" and has_gpu() else ():
            with suppress(EngineError):
                model, self._runtime, window = load(gpu_layers)
                break
        else:
            model, self._runtime, window = load(0)
        longest = min(settings.longest_reply(window), window // 2)
        super().__init__(model, window, longest, layout_for(settings), model.stop_tokens)
        self.open_tokens = max(2, settings.worlds) * window
        self.description = f"{settings.source} on llama.cpp ({model.device})"

    def read_ahead(self, tokens: Sequence[int]) -> int:
        if (known := self._runtime.known(tokens)) < len(tokens) and self._runtime.reuses:
            self.close(self.open([tokens[: known + STRETCH_TOKENS]], 0)[0])
        return self._runtime.known(tokens)

    def open(self, prompts: Sequence[Sequence[int]], seed: int) -> tuple[list[int], Tensor]:
        started: list[tuple[int, Tensor]] = []
        try:
            for prompt in prompts:
                started.append(self._runtime.start(prompt))
        except Exception:
            self.close([row for row, _ in started])
            raise
        return [row for row, _ in started], torch.stack([logits for _, logits in started])

    def step(self, batch: Sequence[list[int]], tokens: Sequence[int]) -> list[Tensor]:
        fed = [(row, token) for rows, token in zip(batch, tokens, strict=True) for row in rows]
        return list(self._runtime.step(fed).split([len(rows) for rows in batch]))

    def close(self, rows: list[int], *, keep: bool = False) -> None:
        for row in rows:
            self._runtime.release(row)

    def forget(self, conversations: Collection[int] | None = None) -> None:
        self._runtime.keep_only(self._spared(conversations))
