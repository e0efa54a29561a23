"""What moving a cut history's states saves, and how far the next reply's chances then are from a fresh read's."""

import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean, median

import click
import torch
from torch import Tensor

from benchmarks.workload import ODILE, lesson_turns
from engine.api import Turn
from engine.loading.devices import Placement
from engine.scene import Scene, scene_of
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker
from engine.speakers.protocol import Speaker

DROPPED, KEPT, REPLIES = 36, 24, 4  # turns, and the replies that are compared after each cut


def read(speaker: Speaker, scene: Scene) -> float:
    started, tokens = time.perf_counter(), speaker.upcoming(scene)
    while speaker.read_ahead(tokens) < len(tokens):
        pass
    return time.perf_counter() - started


def chances(speaker: Speaker, turns: Sequence[Turn]) -> Tensor:
    """Of each token of the last few replies."""
    logits = []
    for place in range(len(turns) - 2 * REPLIES + 1, len(turns), 2):
        rows, first = speaker.open([speaker.render(scene_of(ODILE, tuple(turns[:place])))], 0)
        logits += [first, *(speaker.step([rows], [token])[0] for token in speaker.encode(turns[place].text)[:-1])]
        speaker.close(rows)
    return torch.cat(logits).log_softmax(dim=-1)


@click.command(help=__doc__)
@click.option("--cuts", default=5)
def main(cuts: int) -> None:
    speaker = load_speaker(EngineSettings(), HostSettings(), Placement("cpu", torch.float32))
    said = lesson_turns()
    length, moving, reading, distances = DROPPED + KEPT + 2 * REPLIES, [], [], []
    read(speaker, persona := scene_of(ODILE, ()))
    speaker.keep(persona)
    for start in range(0, cuts * length, length):
        turns = said[start : start + length]
        cut = replace(persona, history=tuple(turns[DROPPED : DROPPED + KEPT]))
        read(speaker, replace(persona, history=tuple(turns[: DROPPED + KEPT - 2])))
        moving.append(read(speaker, cut))
        moved = chances(speaker, turns[DROPPED:])
        speaker.forget()
        reading.append(read(speaker, cut))
        fresh = chances(speaker, turns[DROPPED:])
        distances.append(float(torch.nn.functional.kl_div(moved, fresh, reduction="batchmean", log_target=True)))
    print(f"A cut takes {median(moving):.1f} s, against {median(reading):.1f} s for a fresh read")
    print(f"Mean KL from a fresh read, over {cuts * REPLIES} replies: {mean(distances):.3f}")


if __name__ == "__main__":
    main()
