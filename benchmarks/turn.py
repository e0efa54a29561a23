"""One chat with the default engine: the wait for a reply, the cost of a step, and what rounding the weights costs."""

import asyncio
import time
from dataclasses import replace
from statistics import mean, median
from typing import Any

import click
import torch

from benchmarks.measuring import spread
from benchmarks.workload import EARLIER, ODILE, QUESTIONS
from engine.api import ReplyRequest, Turn
from engine.hosting.local import LocalEngines
from engine.loading.devices import Placement
from engine.research.device_check import mean_kl
from engine.scene import scene_of
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker

STEPS = 12


async def chat(engines: LocalEngines) -> tuple[Turn, ...]:
    print(await engines.load("chat"))
    await engines.prepare("chat", ODILE, "")
    request, firsts, wholes = ReplyRequest("chat", ODILE, ()), [], []
    for message in (*(theirs for theirs, _ in EARLIER), *QUESTIONS):
        request, shown = replace(request, history=(*request.history, Turn(message))), []
        started = time.perf_counter()
        reply = await engines.reply(request, lambda _, shown=shown: shown.append(time.perf_counter()))
        wholes.append(time.perf_counter() - started)
        firsts.append(shown[0] - started if shown else wholes[-1])
        request = replace(request, history=(*request.history, Turn(reply.text, own=True)))
    print(f"To the first sentence: {spread(firsts)}\nTo the whole reply: {spread(wholes)}")
    print(f"Words in a reply: {mean(len(turn.text.split()) for turn in request.history if turn.own):.0f}")
    return request.history


def time_steps(speaker: Any, prompt: list[int]) -> None:
    started = time.perf_counter()
    speaker.close(speaker.open([prompt[::-1]], 0)[0])  # backwards, so that no cache has it
    print(f"Reading a prompt of {len(prompt)} tokens: {len(prompt) / (time.perf_counter() - started):.0f} a second")
    for worlds in (1, 2, 3):
        rows, seconds = speaker.open([[*prompt, 100 + world] for world in range(worlds)], 0)[0], []
        for _ in range(STEPS):
            started = time.perf_counter()
            speaker.step([rows], [100])
            seconds.append(time.perf_counter() - started)
        speaker.close(rows)
        print(f"A step with {worlds} world(s): {median(seconds) * 1000:.0f} ms")


def compare_with_fp32(speaker: Any, history: tuple[Turn, ...]) -> None:
    """Over the chat's first replies. It takes about 20 GB of memory."""
    exact = load_speaker(EngineSettings(runtime="torch"), HostSettings(), Placement("cpu", torch.float32))
    divergences = [mean_kl(speaker, exact, scene_of(ODILE, history[:at]), history[at].text) for at in (1, 3, 5)]
    print(f"Mean KL from float32 over three replies: {mean(divergences):.3f}")


@click.command(help=__doc__)
@click.option("--kl", is_flag=True, help="Also compare with float32.")
def main(kl: bool) -> None:
    loaded = []

    def load(*arguments: Any) -> Any:
        loaded.append(load_speaker(*arguments))
        return loaded[0]

    history = asyncio.run(chat(LocalEngines(HostSettings(), {"chat": EngineSettings(seed=0)}, load)))
    with torch.inference_mode():
        time_steps(loaded[0], loaded[0].render(scene_of(ODILE, history[:-1])))
        if kl:
            compare_with_fp32(loaded[0], history)


if __name__ == "__main__":
    main()
