"""`staytrue train ua-cvae`: the paper's recipe, and a light one for CPUs."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from engine.errors import EngineError
from engine.loading.devices import Placement
from engine.research.evaluation.corpora import Dialogue
from engine.research.journal import identity
from engine.research.plots import plot_losses
from engine.research.training.checkpoint import Curve
from engine.research.training.loop import (
    Run,
    adapter_factors,
    add_adapter,
    batched_by_length,
    optimise,
    set_adapter,
    trainable,
)
from engine.research.training.ua_cvae_data import Split, replies, replies_by_dialogue, split_dialogues, whole
from engine.research.training.ua_cvae_loss import Objective
from engine.research.training.ua_cvae_recipes import CvaeRecipe
from engine.speakers.cvae.config import CvaeConfig
from engine.speakers.cvae.files import config_of, save_cvae
from engine.speakers.cvae.network import Cvae, Example

ADAPTED, RANK = r".*\.(c_attn|c_proj|c_fc)", 8
WARM_UP_BATCH, WARM_UP_RATE, WARM_UP_HELD_OUT = 4, 2e-3, 12
BATCH, CALIBRATION_EXAMPLES = 16, 48


@dataclass(frozen=True)
class CvaeTraining:
    config: CvaeConfig
    recipe: CvaeRecipe
    out: Path
    placement: Placement
    seed: int
    start: Path | None = None  # a trained file to go on from, in place of the warm-up

    def run(self, dialogues: Sequence[Dialogue]) -> Path:
        """Returns the trained model's file. The loss plot lies beside it."""
        recipe, folder = self.recipe, self.out / self.config.corpus / self.config.variant
        split = split_dialogues(dialogues, recipe.warm_up, self.seed)
        model, curves = self.untrained(), {}
        if self.start:
            self._start_from(model, self.start)
        elif split.warm_up:
            curves["Warm-up: loss per token"] = self._warm_up(model, split)
        curves["Loss per reply"] = self._train(model, split, folder)
        plot_losses({title: (one.training, one.validation) for title, one in curves.items()}, folder / "loss.png")
        save_cvae(model, adapter_factors(model.gpt2), folder / "ua-cvae.safetensors")
        return folder / "ua-cvae.safetensors"

    def untrained(self) -> Cvae:
        torch.manual_seed(self.seed)
        model = Cvae(self.config, self.placement.device)
        if self.recipe.light:
            torch.manual_seed(self.seed)  # every variant starts from the same adapter
            add_adapter(model.gpt2, ADAPTED, RANK, transposed=True)
        return model

    def _warm_up(self, model: Cvae, split: Split) -> Curve:
        """Plain language modelling on whole dialogues.

        No variant differs yet, so all that are trained into one folder share this stage.
        """

        def loss(batch: Sequence[Example]) -> Tensor:
            return model.reply_loss(batch, None).sum() / sum(len(one.reply) for one in batch)

        batches = _batches([whole(one, model.layout) for one in split.warm_up], WARM_UP_BATCH, self.seed)
        held_out = [whole(one, model.layout) for one in split.held_out[:WARM_UP_HELD_OUT]]
        rate = WARM_UP_RATE if self.recipe.light else self.recipe.decoder_rate
        run = Run(
            self.out / self.config.corpus / "warm-up",
            identity(self.config.base, RANK, rate, self.seed, batches),
            {name: weight for name, weight in trainable(model).items() if not name.startswith("latent.")},
            lambda _: rate,
            self.seed,
            self._precision,
            title="Warming up",
        )
        return optimise(run, batches, loss, lambda: loss(held_out).item())

    def _start_from(self, model: Cvae, file: Path) -> None:
        base, tensors = config_of(file).base, load_file(file)
        names = adapter_factors(model.gpt2)
        if base != self.config.base or not names or any(f"gpt2.{name}.A" not in tensors for name in names):
            raise EngineError(
                f'--start is for the light recipe, and takes a file that it made on "{self.config.base}".'
            )
        set_adapter(model.gpt2, {name: (tensors[f"gpt2.{name}.A"], tensors[f"gpt2.{name}.B"]) for name in names})
        prefixes = ("token_types", "latent.") if self._goes_on else ("token_types",)
        model.load_state_dict({name: one for name, one in tensors.items() if name.startswith(prefixes)}, strict=False)

    def _train(self, model: Cvae, split: Split, folder: Path) -> Curve:
        recipe, cures = self.recipe, self.recipe.cures
        dialogues = [*split.rest, *split.warm_up]  # those that the warm-up read come last
        epochs = [self._epoch(model, dialogues, recipe.examples, number) for number in range(recipe.epochs)]
        batches, examples = [one for epoch in epochs for one in epoch], [one for batch in epochs[0] for one in batch]
        held_out = self._epoch(model, split.held_out, recipe.held_out, 0)
        if model.latent and not self._goes_on:
            with torch.no_grad():
                some = random.Random(self.seed).sample(examples, min(len(examples), CALIBRATION_EXAMPLES))
                model.latent.calibrate(torch.cat([model.embeddings([one]) for one in some]))
        torch.manual_seed(self.seed)
        objective = Objective(model, examples)

        def loss(step: int) -> Tensor:
            model.train(not recipe.light)
            progress = step / len(batches)
            return objective.terms(batches[step], cures.dropped_at(progress)).total(cures, progress)

        def validate() -> float:
            model.eval()
            losses = (objective.terms(one).total(cures).item() * len(one) for one in held_out)
            return sum(losses) / sum(map(len, held_out))

        name = identity(self.config, recipe, self.seed, batches, self.start and self.start.read_bytes())
        run = Run(folder, name, trainable(objective), recipe.rate, self.seed, self._precision, recipe.light, 0)
        return optimise(run, range(len(batches)), loss, validate)

    def _epoch(self, model: Cvae, dialogues: Sequence[Dialogue], limit: int | None, number: int) -> list[list[Example]]:
        if self.config.one_pass:
            batches = replies_by_dialogue(dialogues, model.layout, limit)  # the split has shuffled them once
            return random.Random(self.seed + number).sample(batches, len(batches)) if number else batches
        return _batches(replies(dialogues, model.layout, limit), BATCH, self.seed + number)

    @property
    def _goes_on(self) -> bool:
        """From a model of the same kind, whose latent networks fit too."""
        return self.start is not None and config_of(self.start) == self.config

    @property
    def _precision(self) -> torch.dtype | None:
        return None if self.placement.dtype == torch.float32 else self.placement.dtype


def _batches(examples: Sequence[Example], size: int, seed: int) -> list[list[Example]]:
    return batched_by_length(examples, size, lambda one: len(one.prompt) + len(one.reply), random.Random(seed))
