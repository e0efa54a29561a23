"""Speech to text. Whisper invents words for silence and noise, so it hears only what a detector takes for speech."""

from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from engine.loading.devices import Placement
from engine.loading.hub import load_model, load_processor
from engine.senses.formats import RATE

WINDOW_SECONDS = 28  # of the thirty that Whisper hears at once
TOKENS_A_SECOND, LEAST_TOKENS = 12, 20  # more than anyone says; it ends a loop
LEAST_LOG_CHANCE = -1.0  # a token's mean. Whisper's authors take less for a failure


class Whisper:
    def __init__(self, model: str, placement: Placement) -> None:
        threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(threads)  # importing it sets 1, for the whole process
        self._speech_in, self._detector = silero_vad.get_speech_timestamps, silero_vad.load_silero_vad(onnx=True)
        self._processor: Any = load_processor(model)
        self._model = load_model(transformers.AutoModelForSpeechSeq2Seq, model, placement)

    def stretches(self, samples: bytes) -> list[Tensor]:
        """Its speech, cut at pauses into what fits a window."""
        sound = torch.from_numpy(np.frombuffer(samples, np.int16) / np.float32(2**15))
        settings = {"max_speech_duration_s": WINDOW_SECONDS, "min_silence_duration_ms": 500, "speech_pad_ms": 250}
        stretches: list[Tensor] = []
        for found in self._speech_in(sound, self._detector, min_speech_duration_ms=150, **settings):
            piece = sound[found["start"] : found["end"]]
            if stretches and len(stretches[-1]) + len(piece) <= WINDOW_SECONDS * RATE:
                piece = torch.cat([stretches.pop(), piece])
            stretches.append(piece)
        return stretches

    @torch.inference_mode()
    def words(self, sound: Tensor) -> str:
        """In the language that it is spoken in. Empty if it cannot be made out."""
        model, tokenizer, known = self._model, self._processor.tokenizer, self._model.generation_config
        features = self._processor(sound.numpy(), sampling_rate=RATE, return_tensors="pt").input_features
        heard = model.get_encoder()(features.to(model.device, model.dtype))
        opening = [known.decoder_start_token_id]
        if getattr(known, "is_multilingual", False):
            opening += [int(model.detect_language(encoder_outputs=heard)), known.task_to_id["transcribe"]]
        # Whisper's own `generate` would encode the sound a second time, after finding its language.
        written = transformers.GenerationMixin.generate(
            model,
            encoder_outputs=heard,
            decoder_input_ids=torch.tensor([[*opening, known.no_timestamps_token_id]], device=model.device),
            max_length=LEAST_TOKENS + TOKENS_A_SECOND * len(sound) // RATE,
            output_scores=True,
            return_dict_in_generate=True,
        )
        chances = model.compute_transition_scores(written.sequences, written.scores, normalize_logits=True)
        is_sure = written.sequences[0, -1] == known.eos_token_id and chances.mean() >= LEAST_LOG_CHANCE
        return str(tokenizer.decode(written.sequences[0], skip_special_tokens=True)).strip() if is_sure else ""
