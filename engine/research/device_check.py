"""Runs the same work on this machine's device and in float32 on the CPU, and says how far they agree."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from engine.api import Turn
from engine.loading.devices import Placement
from engine.loading.hub import load_model, load_tokenizer
from engine.reader.guard import read_alone
from engine.reader.models import Models
from engine.reader.nli import GENERAL_MODEL
from engine.reader.page import Bounds
from engine.runtimes.reply_tree import ReplyTree
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker
from engine.speakers.protocol import Speaker

EXACT = Placement("cpu", torch.float32)
MOST_KL, MOST_PROBABILITY_GAP, MOST_LOSS_GAP = 0.1, 0.05, 0.05
MOST_READERS_GAP = 0.25  # on a CPU its weights are rounded, and on an accelerator they are not
WORLDS, STEPS, TRAINING_STEPS = 3, 12, 3
FACTS = ("I restore old clocks.", "I have never been on a boat.", "I have a greyhound called Tick.")
SCENE = Scene("Ada", FACTS, (Turn("Evening! What do you do all day, and who keeps you company?"),))
REPLY = "I restore old clocks, mostly. My greyhound Tick sleeps under the bench while I work, and he is good company."
PAIRS = [(fact, said) for fact in FACTS for said in (REPLY, "I sail every weekend.", "I have no pets.")]


@dataclass(frozen=True)
class Comparison:
    text: str
    agrees: bool = True


def compare(settings: EngineSettings, shared: HostSettings) -> Iterator[Comparison]:
    here, exact = Models(shared), Models(shared.model_copy(update={"device": "cpu"}))
    exact.placement = exact.readers_placement = EXACT
    for name, chances in (("NLI model", _nli_chances), ("reader", partial(_readers_chances, settings))):
        gap = max(abs(got - expected) for got, expected in zip(chances(here), chances(exact), strict=True))
        yield Comparison(
            f"The {name}'s probabilities on {here.readers_placement} are within {gap:.3f}.",
            gap <= (MOST_READERS_GAP if name == "reader" else MOST_PROBABILITY_GAP),
        )
    gap = max(abs(got - expected) for got, expected in zip(*map(_losses, (here.placement.device, "cpu")), strict=True))
    yield Comparison(f"The losses of {TRAINING_STEPS} training steps are within {gap:.3f}.", gap <= MOST_LOSS_GAP)
    if settings.kind != "openai" and not settings.is_gguf:
        with torch.inference_mode():
            yield from _compare_speaker(settings, shared, here.placement)


def mean_kl(speaker: Speaker, exact: Speaker, scene: Scene, reply: str) -> float:
    """Over the tokens of `reply`, which `speaker` is fed one at a time, as in a chat."""
    prompt, tokens = speaker.render(scene), speaker.encode(reply)
    rows, first = speaker.open([prompt], 0)
    stepped = torch.cat([first, *(speaker.step([rows], [token])[0] for token in tokens[:-1])])
    speaker.close(rows)
    got, expected = (one.float().cpu().log_softmax(-1) for one in (stepped, exact.read(prompt, ReplyTree([tokens]), 0)))
    return (
        float((expected.exp() * (expected - got)).nan_to_num().sum(-1).mean()) if not got.isnan().any() else torch.inf
    )


def _nli_chances(models: Models) -> list[float]:
    return list(models.judge.nli.probabilities(PAIRS).ravel())


def _readers_chances(settings: EngineSettings, models: Models) -> list[float]:
    reader = models.reader_for(settings)
    return [read_alone(reader, Bounds("Ada", FACTS), said).chance for said in dict.fromkeys(one for _, one in PAIRS)]


def _compare_speaker(settings: EngineSettings, shared: HostSettings, placement: Placement) -> Iterator[Comparison]:
    speaker = load_speaker(settings, shared, placement)
    kl = mean_kl(speaker, load_speaker(settings.model_copy(update={"runtime": "torch"}), shared, EXACT), SCENE, REPLY)
    yield Comparison(f"{speaker.description} has a mean KL of {kl:.3f}.", kl <= MOST_KL)
    prompt = speaker.render(SCENE)
    rows, seconds = speaker.open([prompt] * WORLDS, 0)[0], []
    for token in speaker.encode(REPLY)[:STEPS]:
        started = time.perf_counter()
        speaker.step([rows], [token])[0].argmax(-1).tolist()  # which waits for the device
        seconds.append(time.perf_counter() - started)
    speaker.close(rows)
    beside = (
        f" transformers' generate takes {_generate(settings, placement, prompt) * 1000:.0f} ms for one."
        if settings.kind == "chat"
        else ""
    )
    yield Comparison(f"A step with {WORLDS} worlds takes {median(seconds) * 1000:.0f} ms.{beside}")


def _generate(settings: EngineSettings, placement: Placement, prompt: list[int]) -> float:
    """Seconds a token, less the prompt's."""
    model, seconds = load_model(AutoModelForCausalLM, settings.source, placement), []
    ids = torch.tensor([prompt[-8:]], device=placement.device)
    for count in (1, 1, STEPS + 1):  # the first warms it up
        started = time.perf_counter()
        model.generate(ids, attention_mask=torch.ones_like(ids), min_new_tokens=count, max_new_tokens=count).tolist()
        seconds.append(time.perf_counter() - started)
    return (seconds[2] - seconds[1]) / STEPS


def _losses(device: str) -> list[float]:
    model: Any = load_model(AutoModelForSequenceClassification, GENERAL_MODEL, Placement(device, torch.float32))
    inputs = load_tokenizer(GENERAL_MODEL)(*map(list, zip(*PAIRS, strict=True)), padding=True, return_tensors="pt")
    model.get_input_embeddings().requires_grad_(False)
    optimiser, labels = torch.optim.SGD(model.parameters(), lr=1e-3), torch.arange(len(PAIRS), device=device) % 3
    losses = []
    with torch.enable_grad():
        for _ in range(TRAINING_STEPS):
            optimiser.zero_grad()
            (loss := model(**inputs.to(device), labels=labels).loss).backward()
            optimiser.step()
            losses.append(loss.item())
    return losses
