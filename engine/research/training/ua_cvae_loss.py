"""Equation 5 of the UA-CVAE paper, negated so that it is minimised."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from engine.research.training.ua_cvae_pass import DialoguePass
from engine.research.training.ua_cvae_recipes import Cures
from engine.speakers.cvae.latent import LATENT_SCALE
from engine.speakers.cvae.network import Cvae, Example


@dataclass(frozen=True)
class Terms:
    """Each is in nats, [examples]."""

    reconstruction: Tensor
    kl: Tensor
    bag_of_words: Tensor

    def total(self, cures: Cures, progress: float = 1) -> Tensor:
        kl = cures.kl_weight_at(progress) * (self.kl.mean() - cures.free_nats).relu()
        return self.reconstruction.mean() + kl + cures.bag_weight * self.bag_of_words.mean()


def bag_of_words_loss(logits: Tensor, replies: Sequence[Sequence[int]]) -> Tensor:
    """From one distribution for each reply, [examples, vocabulary]. A word counts as often as it occurs."""
    log_probabilities = logits.float().log_softmax(dim=-1)
    return torch.stack([-row[list(reply)].sum() for row, reply in zip(log_probabilities, replies, strict=True)])


class BagOfWords(nn.Module):
    """Guesses a reply's words from the context's embedding and z_u. Only training needs it.

    It shares GPT-2's word vectors, and starts from the words' frequencies, so that it has little to learn.
    """

    def __init__(self, words: Tensor, examples: Sequence[Example]) -> None:
        super().__init__()
        vocabulary, width = words.shape
        self.context = nn.Linear(width, width, bias=False)
        self.latent = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.context.weight)
        counts = torch.tensor([token for one in examples for token in one.reply]).bincount(minlength=vocabulary)
        self.frequencies = nn.Buffer((counts + 0.02).log())
        self.to(words.device)

    def forward(self, context: Tensor, z_u: Tensor, words: Tensor) -> Tensor:
        guess: Tensor = LATENT_SCALE * self.context(context) + self.latent(z_u / LATENT_SCALE)
        return guess @ words.T + self.frequencies


class Objective(nn.Module):
    def __init__(self, model: Cvae, examples: Sequence[Example]) -> None:
        super().__init__()
        self.model = model
        self.bag = BagOfWords(model.gpt2.lm_head.weight, examples) if model.latent else None

    def terms(self, batch: Sequence[Example], dropped: float = 0) -> Terms:
        """For a one-pass model, the batch is one dialogue."""
        model, latent = self.model, self.model.latent
        dialogue = DialoguePass(model, batch) if model.config.one_pass else None

        def reconstruction(z_u: Tensor | None) -> Tensor:
            return dialogue.reply_loss(z_u, dropped) if dialogue else model.reply_loss(batch, z_u)

        if latent is None or self.bag is None:
            loss = reconstruction(None)
            return Terms(loss, torch.zeros_like(loss), torch.zeros_like(loss))
        embeddings = dialogue.embeddings if dialogue else model.embeddings(batch)
        recognised = latent.recognition(embeddings)
        z_u = latent.z_u(recognised, torch.randn_like(recognised.mean))
        guessed = self.bag(latent.standardised(embeddings)[:, 1], z_u, model.gpt2.lm_head.weight)
        return Terms(
            reconstruction(z_u),
            recognised.kl_from(latent.prior(embeddings)),
            bag_of_words_loss(guessed, [one.reply[:-1] for one in batch]),
        )
