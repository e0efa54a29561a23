"""A GGUF file's weights, and its tokenizer and chat template under the names that transformers gives them."""

import ctypes
import os
import re
import weakref
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp as llama
from transformers.utils.chat_template_utils import render_jinja_template

from engine.errors import EngineError

PIECE_BYTES = 1024
_ADDED = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_USER_DEFINED
_ERROR_LEVELS = (3, 4)  # releases differ in which of them is for errors, and which for warnings or debugging
_errors: deque[str] = deque(maxlen=3)


@llama.llama_log_callback  # type: ignore[untyped-decorator]
def _note(level: int, text: bytes, _: object) -> None:
    """In place of the bindings' own, which prints each tensor that is loaded."""
    if level in _ERROR_LEVELS and re.search(b"error|fail|unable", text):
        _errors.append(text.decode(errors="replace").strip())


def last_errors() -> str:
    said = " ".join(_errors)
    _errors.clear()
    return f' It said: "{said}"' if said else ""


def has_gpu() -> bool:
    llama.llama_log_set(_note, ctypes.c_void_p(0))
    llama.llama_backend_init()
    return bool(llama.llama_supports_gpu_offload())


class LlamaModel:
    def __init__(self, file: Path, device: str = "cpu", gpu_layers: int = 0) -> None:
        """`gpu_layers` is -1 for all."""
        options = llama.llama_model_default_params()
        options.n_gpu_layers = gpu_layers = gpu_layers if has_gpu() else 0
        if number := device.partition(":")[2]:  # or it would be spread over every card
            options.main_gpu, options.split_mode = int(number), llama.LLAMA_SPLIT_MODE_NONE
        if not (handle := llama.llama_model_load_from_file(os.fsencode(file), options)):
            raise EngineError(
                f"llama.cpp cannot load {file}. Check that it is a whole GGUF file of a chat model, and fits in "
                f"memory.{last_errors()}"
            )
        weakref.finalize(self, llama.llama_model_free, handle).atexit = False
        self.handle, self.name_or_path = handle, str(file)
        self.device = "cpu" if not gpu_layers else "gpu" if gpu_layers < 0 else f"{gpu_layers} layers on the gpu"
        self.window: int = llama.llama_model_n_ctx_train(handle)
        self._vocabulary = vocabulary = llama.llama_model_get_vocab(handle)
        tokens = range(llama.llama_vocab_n_tokens(vocabulary))
        self.size = len(tokens)
        self.eos_token_id = llama.llama_vocab_eos(vocabulary)
        self.stop_tokens = frozenset(token for token in tokens if llama.llama_vocab_is_eog(vocabulary, token))
        added = (token for token in tokens if llama.llama_vocab_get_attr(vocabulary, token) & _ADDED)
        self.added_tokens_decoder = {token: self.decode([token]) for token in added}
        self.all_special_ids = [token for token in tokens if llama.llama_vocab_is_control(vocabulary, token)]
        self.all_special_tokens = list(filter(None, (self.decode([token]) for token in self.all_special_ids)))
        self.chat_template = (llama.llama_model_chat_template(handle, None) or b"").decode()

    def encode(self, text: str, **_: Any) -> list[int]:
        data = text.encode()
        tokens = (llama.llama_token * (2 * len(data) + 2))()
        return list(tokens[: llama.llama_tokenize(self._vocabulary, data, len(data), tokens, len(tokens), False, True)])

    def decode(self, tokens: Sequence[int], skip_special_tokens: bool = False) -> str:
        piece, data = ctypes.create_string_buffer(PIECE_BYTES), bytearray()
        for token in tokens:
            size = llama.llama_token_to_piece(self._vocabulary, token, piece, PIECE_BYTES, 0, not skip_special_tokens)
            data += piece.raw[:size]
        return data.decode(errors="replace")

    def get_chat_template(self) -> str:
        return str(self.chat_template)

    def apply_chat_template(self, messages: list[dict[str, str]], *, tokenize: bool, **options: Any) -> str:
        ends = llama.llama_vocab_bos(self._vocabulary), self.eos_token_id
        first, last = (self.decode([token]) if token >= 0 else "" for token in ends)
        text = str(render_jinja_template([messages], bos_token=first, eos_token=last, **options)[0][0])
        return first + text.removeprefix(first) if llama.llama_vocab_get_add_bos(self._vocabulary) else text
