"""A small model that says what a picture shows, for engines that cannot see."""

import io
from typing import Any

import torch
import transformers
from PIL import Image

from engine.errors import EngineError
from engine.loading.devices import Placement
from engine.loading.hub import count_weights, load_model, load_processor
from engine.loading.memory import bytes_left

TASK, TOKENS = "Describe this picture briefly.", 56
ROOM_BYTES = 0.5e9  # beside its weights


class Describer:
    def __init__(self, model: str, placement: Placement) -> None:
        needed = count_weights(model) * placement.dtype.itemsize + ROOM_BYTES
        if placement.device == "cpu" and (free := bytes_left()) < needed:
            raise EngineError(
                f"Describing a picture needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} is free."
            )
        self._processor: Any = load_processor(model)
        self._model = load_model(transformers.AutoModelForImageTextToText, model, placement)

    @torch.inference_mode()
    def describe(self, jpeg: bytes) -> str:
        asked = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": TASK}]}]
        prompt = self._processor.apply_chat_template(asked, add_generation_prompt=True)
        whole = {"do_image_splitting": False, "return_tensors": "pt"}  # in tiles, it would take ten times as long
        inputs = self._processor(text=prompt, images=[Image.open(io.BytesIO(jpeg))], **whole)
        written = self._model.generate(**inputs.to(self._model.device, self._model.dtype), max_new_tokens=TOKENS)
        return str(self._processor.decode(written[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
