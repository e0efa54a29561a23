"""The reader's heads: a small network over each token's states, and a pointer to the line that a sentence is about.

A slip is a few words, which a mean over its sentence would dilute. So each token gets a score, and a sentence has a
soft maximum of those.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize, rms_norm

from engine.files import write_whole
from engine.loading.adapters import Changes
from engine.reader.choice import no_reader

Kind = Literal[
    "against",  # a slip, or a false premise
    "lasting",  # its speaker tells of their own life
    "borrowed",  # it takes someone else's life to be the character's
    "assistant",
    "refusal",
    "asks_of_people",  # about something that a member said earlier
    "of_others",  # and that member may not be the asker
    "asks_of_itself",  # about something that the character said earlier
    "asks_for_length",
]
REPLY_KINDS: tuple[Kind, ...] = ("against", "lasting", "borrowed", "assistant", "refusal")
MESSAGE_KINDS: tuple[Kind, ...] = (*REPLY_KINDS[:3], "asks_of_people", "of_others", "asks_of_itself", "asks_for_length")
OUTPUTS = (*(f"reply {kind}" for kind in REPLY_KINDS), *(f"message {kind}" for kind in MESSAGE_KINDS))
KEY, FORMAT = "staytrue_reader", 2
HIDDEN, POINTER = 192, 128


@dataclass(frozen=True)
class About:
    model: str
    depths: int
    width: int
    languages: tuple[str, ...] = ("en",)
    sure: dict[str, float] = field(default_factory=dict)  # for each output, the probability from which it is believed
    doubt: float = 0.5  # the probability from which a reply's sentence may be a slip


class Heads(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, about: About) -> None:
        super().__init__()
        self.about, size = about, about.depths * about.width
        self.changes: Changes = {}  # the adapter under them, by the modules of the model's body
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))
        self.hidden = nn.Linear(size, HIDDEN)
        self.of_token, self.of_mean, self.of_turning = (nn.Linear(HIDDEN, len(OUTPUTS)) for _ in range(3))
        self.to_key = nn.Linear(size, POINTER, bias=False)
        self.likeness = nn.Parameter(torch.ones(size))
        self.strength = nn.Parameter(torch.full((about.depths + 1,), 3.0))

    def standard(self, states: Tensor) -> Tensor:
        """[tokens, depths, width] to [tokens, size]"""
        return (rms_norm(states.float(), states.shape[-1:]).flatten(1) - self.centre) / self.scale

    def features(self, standard: Tensor) -> Tensor:
        return gelu(self.hidden(standard)).float()

    def logits(self, features: Tensor, sentence_of: Tensor, turnings: Tensor) -> tuple[Tensor, Tensor]:
        """Of each sentence and of each token. `turnings` has, for each sentence, the features before the reply."""
        tokens = self.of_token(features)
        within = torch.arange(len(turnings))[:, None] == sentence_of  # [sentences, tokens]
        highest = tokens.expand(len(turnings), -1, -1).masked_fill(~within[..., None], -torch.inf).logsumexp(dim=1)
        means = normalize(within.float(), p=1) @ features
        return highest + self.of_mean(means) + self.of_turning(turnings), tokens

    def pointer(self, said: Tensor, lines: Tensor) -> Tensor:
        """Logits [sentences, lines], from the standard states of the telling words and the mean of each line's."""
        lines = lines - lines.mean(dim=0)
        shape = self.about.depths, -1
        weighed = (normalize((one * self.likeness).unflatten(1, shape), dim=-1) for one in (said, lines))
        direct = torch.einsum("sdw,ldw->sld", *weighed)
        learned = normalize(self.to_key(said)) @ normalize(self.to_key(lines)).T
        return 4 * torch.cat([direct, learned[..., None]], dim=-1) @ self.strength

    def read(
        self, sentences: Sequence[Tensor], turning: Tensor, *, own: bool
    ) -> tuple[list[dict[Kind, float]], Tensor]:
        """Each sentence's probabilities, and the standard states of the words that seem to go against something."""
        standard = self.standard(torch.cat([*sentences, turning[None]]))
        features = self.features(standard)
        sentence_of = torch.arange(len(sentences)).repeat_interleave(torch.tensor([*map(len, sentences)]))
        logits, tokens = self.logits(features[:-1], sentence_of, features[-1].expand(len(sentences), -1))
        kinds, first = (REPLY_KINDS, 0) if own else (MESSAGE_KINDS, len(REPLY_KINDS))
        chances = [dict(zip(kinds, row, strict=False)) for row in logits[:, first:].sigmoid().tolist()]
        return chances, telling(standard[:-1], tokens[:, first], sentence_of)

    def sure_of(self, chances: dict[Kind, float], *, own: bool) -> frozenset[Kind]:
        """A head that has no threshold did not work on its lessons, and is never believed."""
        side = "reply" if own else "message"
        return frozenset(kind for kind, chance in chances.items() if chance >= self.about.sure.get(f"{side} {kind}", 2))

    def save(self, file: Path) -> None:
        factors = {
            f"{side}/{name}": one for name, pair in self.changes.items() for side, one in zip("BA", pair, strict=True)
        }
        weights = {name: weight.detach().cpu().half() for name, weight in (self.state_dict() | factors).items()}
        write_whole(file, save(weights, {KEY: json.dumps({"format": FORMAT} | asdict(self.about))}))

    @classmethod
    def load(cls, file: Path) -> "Heads":
        try:
            with safe_open(file, framework="pt") as opened:
                about = json.loads((opened.metadata() or {}).get(KEY, "{}"))
            if about.pop("format", None) != FORMAT:
                raise no_reader(file, "another release wrote it, or it is another kind of file")
            heads = cls(About(**about | {"languages": tuple(about["languages"])}))
            weights = load_file(file)
            for name in [key.removeprefix("A/") for key in weights if key.startswith("A/")]:
                heads.changes[name] = weights.pop(f"B/{name}").float(), weights.pop(f"A/{name}").float()
            heads.load_state_dict(weights)
        except (OSError, SafetensorError) as error:
            raise no_reader(file, "it is missing or cut off") from error
        return heads.eval()


def telling(standard: Tensor, scores: Tensor, sentence_of: Tensor) -> Tensor:
    """Each sentence's states, weighed by its tokens' scores."""
    within = torch.arange(int(sentence_of[-1]) + 1)[:, None] == sentence_of
    return (scores / 2).masked_fill(~within, -torch.inf).softmax(dim=1).to(standard.dtype) @ standard
