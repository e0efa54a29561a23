"""How much of a UA-CVAE is trained, and for how long. Importing it loads no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cures:
    """For a decoder that ignores its latent. The defaults leave the paper's loss as it is."""

    kl_weight: float = 1
    annealing: float = 0  # the share of the run over which KL's weight climbs from zero
    free_nats: float = 0  # KL up to this much a reply costs nothing
    dropped: float = 0  # the share of a reply's words that the decoder is not shown; it falls to none by half-way
    bag_weight: float = 1

    def kl_weight_at(self, progress: float) -> float:
        return self.kl_weight * (min(1, progress / self.annealing) if self.annealing else 1)

    def dropped_at(self, progress: float) -> float:
        return self.dropped * max(0, 1 - 2 * progress)


@dataclass(frozen=True)
class CvaeRecipe:
    light: bool  # adapters in place of GPT-2's weights, no dropout, and one dialogue to a batch
    warm_up: int  # dialogues
    examples: int | None  # None is all of them
    epochs: int
    held_out: int  # examples
    latent_width: int
    decoder_rate: float
    encoder_rate: float  # of the prior and recognition networks
    latent_rate: float  # of the networks that read z
    cures: Cures

    def rate(self, weight: str) -> float:
        if weight.startswith(("model.latent.prior", "model.latent.recognition")):
            return self.encoder_rate
        return self.latent_rate if weight.startswith(("model.latent.", "bag.")) else self.decoder_rate


RECIPES = {
    "light": CvaeRecipe(
        light=True,
        warm_up=1400,
        examples=9000,
        epochs=1,
        held_out=60,
        latent_width=16,
        decoder_rate=5e-4,
        encoder_rate=1e-4,
        latent_rate=4e-4,
        # The decoder and the bag of words each gain from a nat in z. KL weighs as much as both, or it would run away.
        cures=Cures(kl_weight=3, annealing=0.4, free_nats=3, dropped=0.2, bag_weight=2),
    ),
    "paper": CvaeRecipe(
        light=False,
        warm_up=0,
        examples=None,
        epochs=3,  # the paper gives no number
        held_out=960,
        latent_width=256,
        decoder_rate=1e-4,
        encoder_rate=1e-4,
        latent_rate=1e-4,
        cures=Cures(),
    ),
}
