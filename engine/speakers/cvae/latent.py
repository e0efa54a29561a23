"""The prior, recognition and combination networks."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from engine.speakers.cvae.config import CvaeConfig

# z_u is added to token embeddings, which are about ten times smaller than a new layer's output. At full size it
# would drown them.
LATENT_SCALE = 0.05
CHANNELS = 3


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor  # [examples, latent]
    log_variance: Tensor

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + (self.log_variance / 2).exp() * noise

    def kl_from(self, other: "Gaussian") -> Tensor:
        """KL(self || other), [examples]."""
        log_ratio = self.log_variance - other.log_variance
        return (log_ratio.exp() + (self.mean - other.mean) ** 2 / other.log_variance.exp() - 1 - log_ratio).sum(-1) / 2


class PlainCombination(nn.Module):
    """The CVAE baseline, which never sees the variance."""

    def __init__(self, config: CvaeConfig, width: int) -> None:
        super().__init__()
        self.out = nn.Linear(config.latent_width, width)

    def forward(self, z: Tensor, variance: Tensor) -> Tensor:
        return self.out.forward(z)


class LinearCombination(nn.Module):
    """(M), figure 2b."""

    def __init__(self, config: CvaeConfig, width: int) -> None:
        super().__init__()
        self.z = nn.Linear(config.latent_width, config.inner_width)
        self.variance = nn.Linear(config.latent_width, config.inner_width)
        self.out = nn.Linear(config.inner_width, width)

    def forward(self, z: Tensor, variance: Tensor) -> Tensor:
        return self.out.forward(self.z(z) + self.variance(variance))


class ConvolvedCombination(nn.Module):
    """(C), figure 2a."""

    def __init__(self, config: CvaeConfig, width: int) -> None:
        super().__init__()
        self.z = nn.Linear(config.latent_width, config.inner_width)
        self.variance = nn.Linear(config.latent_width, config.inner_width)
        self.convolution = nn.Conv1d(2, CHANNELS, kernel_size=1)
        self.out = nn.Linear(CHANNELS * config.inner_width, width)

    def forward(self, z: Tensor, variance: Tensor) -> Tensor:
        channels = torch.stack([self.z(z), self.variance(variance)], dim=1)  # [examples, 2, inner]
        return self.out.forward(self.convolution(channels).flatten(1))


COMBINATIONS = {"cvae": PlainCombination, "m": LinearCombination, "c": ConvolvedCombination}


class Latent(nn.Module):
    """Embeddings are [examples, parts, width]. The parts are the condition, the context and, if known, the reply."""

    centre: Tensor
    spread: Tensor

    def __init__(self, config: CvaeConfig, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(3, width))
        self.register_buffer("spread", torch.ones(3, width))
        self.prior_network = nn.Linear(2 * width, 2 * config.latent_width)
        self.recognition_network = nn.Linear(3 * width, 2 * config.latent_width)
        self.combination = COMBINATIONS[config.variant](config, width)
        # At the input alone, an adapter takes too long to notice z_u.
        self.readout = nn.Parameter(torch.zeros(width, width)) if config.one_pass else None
        with torch.no_grad():  # both start near the unit Gaussian, so that KL starts near zero
            for weight in (*self.prior_network.parameters(), *self.recognition_network.parameters()):
                weight.mul_(0.1)

    def calibrate(self, embeddings: Tensor) -> None:
        """A few of GPT-2's dimensions are hundreds of times the rest, and would be all that the networks saw."""
        self.centre = embeddings.mean(dim=0)
        spread = embeddings.std(dim=0, correction=0)
        self.spread = spread + spread.median() / 2 + 1e-3

    def standardised(self, embeddings: Tensor) -> Tensor:
        parts = embeddings.shape[1]
        return (embeddings - self.centre[:parts]) / self.spread[:parts]

    def prior(self, embeddings: Tensor) -> Gaussian:
        """Equation 3."""
        return Gaussian(*self.prior_network(self.standardised(embeddings)[:, :2].flatten(1)).float().chunk(2, dim=-1))

    def recognition(self, embeddings: Tensor) -> Gaussian:
        """Equation 4."""
        return Gaussian(*self.recognition_network(self.standardised(embeddings).flatten(1)).float().chunk(2, dim=-1))

    def z_u(self, distribution: Gaussian, noise: Tensor) -> Tensor:
        """[examples, width]"""
        return LATENT_SCALE * self.combination(distribution.sample(noise), distribution.log_variance.exp())  # type: ignore[no-any-return]

    def shift(self, z_u: Tensor) -> Tensor:
        """What z_u adds to the decoder's last state, at each token of the reply."""
        return torch.zeros_like(z_u) if self.readout is None else (z_u / LATENT_SCALE) @ self.readout
