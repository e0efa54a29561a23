"""llama.cpp, built for this processor, as the peer: one world, its prompt cache on, and no checks."""

import time
from collections.abc import Sequence
from pathlib import Path

import click
import gguf
import llama_cpp
import torch

from engine.files import CACHE
from engine.runtimes.prefix_cache import shared_length
from tests.engine.gguf_files import write_gguf

# What torch calls each feature that matters to speed, and what llama.cpp does.
FEATURES = {
    "avx2": "AVX2",
    "fma3": "FMA",
    "avx512_f": "AVX512",
    "avx512_vnni": "AVX512_VNNI",
    "neon": "NEON",
    "dot": "DOTPROD",
}


def missing_features(built_with: str, processor: dict[str, object]) -> list[str]:
    return [theirs for ours, theirs in FEATURES.items() if processor.get(ours) and f" {theirs} = 1" not in built_with]


class Peer:
    def __init__(self, model: str, window: int) -> None:
        if missing := missing_features(
            llama_cpp.llama_print_system_info().decode(), dict(torch.cpu.get_capabilities())
        ):
            raise click.ClickException(
                f"This llama.cpp was built without {', '.join(missing)}. Build it with `make gguf`."
            )
        threads = torch.get_num_threads()
        self._llama = llama_cpp.Llama(
            str(_in_four_bits(model)),
            n_ctx=window,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=True,
            verbose=False,
        )

    def read(self, prompt: Sequence[int]) -> None:
        known = self._llama.input_ids[: self._llama.n_tokens].tolist()
        self._llama.n_tokens = shared_length(known, prompt[:-1])
        self._llama.eval(prompt[self._llama.n_tokens :])

    def write(self, prompt: Sequence[int], reply: Sequence[int]) -> list[float]:
        """When it had each token of `reply`. It is spared the sampling."""
        started = time.perf_counter()
        self.read(prompt)
        seconds = [time.perf_counter() - started]
        for token in reply[:-1]:
            self._llama.eval([token])
            seconds.append(time.perf_counter() - started)
        return seconds


def _in_four_bits(model: str) -> Path:
    """Q4_0, with the embedding and the head in 8 bits, as ours are."""
    file = CACHE / "peer" / f"{Path(model).name}.gguf"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_gguf(model, file.with_suffix(".partial"), gguf.GGMLQuantizationType.Q4_0).replace(file)
    return file
