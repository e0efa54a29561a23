"""One GPT-2 as both encoder and decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, DynamicCache

from engine.errors import EngineError
from engine.loading.devices import Placement
from engine.loading.hub import load_model, load_tokenizer
from engine.speakers.cvae.config import CvaeConfig
from engine.speakers.cvae.latent import Latent
from engine.speakers.cvae.layout import CONDITION, OWN, Layout, split

Ids = Sequence[int]


@dataclass(frozen=True)
class Example:
    prompt: list[int]
    reply: list[int]

    @property
    def ids(self) -> list[int]:
        """What the decoder is fed."""
        return [*self.prompt, *self.reply[:-1]]


def pooled(hidden: Tensor, example: Example) -> Tensor:
    """c', X' and Y' of a one-pass model, from the states of `example.ids`. X' is at the mark that opens the reply."""
    condition, mark = len(split(example.prompt)[0]) - 1, len(example.prompt) - 1
    return torch.stack([hidden[:condition].mean(0), hidden[mark], hidden[mark:][: len(example.reply)].mean(0)]).float()


class Cvae(nn.Module):
    def __init__(self, config: CvaeConfig, device: str) -> None:
        super().__init__()
        self.config = config
        self.gpt2 = load_model(AutoModelForCausalLM, config.base, Placement(device, torch.float32))
        if self.gpt2.config.model_type != "gpt2":
            raise EngineError(f'UA-CVAE is built on a GPT-2, and "{config.base}" is not one.')
        if self.gpt2.config.activation_function == "gelu_new":
            for block in self.gpt2.transformer.h:
                block.mlp.act = nn.GELU("tanh")  # the same function, in one operation where it took eight
        self.layout = Layout(load_tokenizer(config.base), config)
        width = self.gpt2.config.n_embd
        self.token_types = nn.Parameter(torch.zeros(3, width))
        self.latent = None if config.variant == "gpt2" else Latent(config, width)
        self.to(device).eval()

    def inputs(self, ids: Tensor, z_u: Tensor | None = None) -> Tensor:
        """Input embeddings [rows, tokens, width]. Tokens before any mark are the speaker's own."""
        marks = ids < 0
        positions = torch.arange(ids.shape[1], device=ids.device)
        latest = (marks * positions).cummax(dim=1).values
        types = -1 - ids.where(marks, OWN).gather(1, latest)
        tokens = ids.masked_fill(marks, self.layout.end).masked_fill(ids == CONDITION, self.gpt2.config.eos_token_id)
        embedded: Tensor = self.gpt2.transformer.wte(tokens) + nn.functional.embedding(types, self.token_types)
        if z_u is None:
            return embedded
        reached = positions >= latest[:, -1:] * self.config.one_pass
        return embedded + z_u[:, None] * reached[..., None]

    def padded(self, sequences: Sequence[Ids]) -> Tensor:
        """Padded on the right, where causal attention needs no mask."""
        return pad_sequence([torch.tensor(one) for one in sequences], batch_first=True).to(self.token_types.device)

    def hidden(self, sequences: Sequence[Ids], z_u: Tensor | None = None) -> Any:
        embedded = self.inputs(self.padded(sequences), z_u)
        return self.gpt2.transformer(inputs_embeds=embedded, use_cache=False).last_hidden_state

    def embed(self, sequences: Sequence[Ids]) -> Tensor:
        """The last hidden state at each sequence's closing mark, [sequences, width]."""
        distinct = list(dict.fromkeys(map(tuple, sequences)))
        rows = [distinct.index(tuple(one)) for one in sequences]
        return self.hidden(distinct)[rows, [len(one) - 1 for one in sequences]].float()  # type: ignore[no-any-return]

    def embeddings(self, examples: Sequence[Example]) -> Tensor:
        """c', X' and Y', [examples, 3, width]."""
        if self.config.one_pass:
            hidden = self.hidden([one.ids for one in examples])
            return torch.stack([pooled(row, one) for row, one in zip(hidden, examples, strict=True)])
        parts = [(*split(one.prompt), [CONDITION, OWN, *one.reply[:-1], OWN]) for one in examples]
        return torch.stack([self.embed(column) for column in zip(*parts, strict=True)], dim=1)

    def read_prompt(self, prompt: Ids) -> tuple[Tensor, DynamicCache]:
        """Its embeddings for the prior, and the decoder's cache of as much of it as z_u does not reach."""
        example, cache = Example(list(prompt), [self.layout.end]), DynamicCache()
        if not self.config.one_pass:
            return self.embeddings([example]), cache
        read = self.gpt2.transformer(inputs_embeds=self.inputs(self.padded([prompt])), cache=cache, use_cache=True)
        cache.crop(-1)
        return pooled(read.last_hidden_state[0], example)[None], cache

    def reply_loss(self, examples: Sequence[Example], z_u: Tensor | None) -> Tensor:
        """The negative log-likelihood of each reply, [examples]. A reply may hold marks, which count as its ends."""
        hidden = self.hidden([one.ids for one in examples], z_u)
        states = [row[len(one.prompt) - 1 :][: len(one.reply)] for row, one in zip(hidden, examples, strict=True)]
        return self.loss_from(torch.cat(states), examples, z_u)

    def loss_from(self, states: Tensor, examples: Sequence[Example], z_u: Tensor | None) -> Tensor:
        """`states` has one row for each token of the replies."""
        lengths = [len(one.reply) for one in examples]
        if self.latent and z_u is not None:
            states = states + self.latent.shift(z_u).repeat_interleave(torch.tensor(lengths).to(z_u.device), dim=0)
        targets = torch.tensor([token for one in examples for token in one.reply], device=states.device)
        losses = nn.functional.cross_entropy(
            self.gpt2.lm_head(states).float(), targets.where(targets >= 0, self.layout.end), reduction="none"
        )
        return torch.stack([part.sum() for part in losses.split(lengths)])
