"""What a UA-CVAE checkpoint says about itself. Importing it loads no torch."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

FORMAT = 2
BASE_MODEL = "openai-community/gpt2"

Variant = Literal["c", "m", "cvae", "gpt2"]
Corpus = Literal["convai2", "empathetic"]


class CvaeConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: int = FORMAT
    base: str = BASE_MODEL
    variant: Variant = "c"
    corpus: Corpus = "convai2"
    latent_width: PositiveInt = 256
    inner_width: PositiveInt = 384
    utterance_tokens: PositiveInt = 40
    turns: PositiveInt = 4
    one_pass: bool = False  # z_u reaches only the reply, at both ends of the decoder, whose reading the encoder shares
