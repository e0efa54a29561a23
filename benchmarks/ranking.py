"""Packed scoring against one pass for each candidate, and a distractor lookup at the paper's size."""

import time
from itertools import islice
from pathlib import Path
from statistics import median

import click
import torch

from benchmarks.measuring import peak_gigabytes
from engine.assets import ASSETS
from engine.loading.devices import place
from engine.research.evaluation.corpora import DataFolder
from engine.research.evaluation.items import ranking_items
from engine.research.ranking import Candidates
from engine.s1.distractors.learned import MemorySelector
from engine.s1.distractors.memory import DistractorMemory
from engine.settings import SMALL_MODEL, EngineSettings, HostSettings
from engine.speakers import load_speaker

SLOTS, WIDTH, K = 16_000, 768, 2048
LOOKUPS = 20


@click.command()
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--instances", default=3)
def main(data: Path, instances: int) -> None:
    items = list(islice(ranking_items(DataFolder(data).ranking_set(), seed=0), max(instances, LOOKUPS)))
    speaker = load_speaker(EngineSettings(model=SMALL_MODEL, runtime="torch"), HostSettings(cache_megabytes=0), place())
    Candidates(speaker, ["A first pass, which is not timed."], 0).scores([items[0].context()], 0, 0)
    packed = alone = 0.0
    for item in items[:instances]:
        started = time.perf_counter()
        Candidates(speaker, item.candidates, 0).scores([item.context()], 0, 0)
        halfway = time.perf_counter()
        for reply in item.candidates:
            Candidates(speaker, [reply], 0).scores([item.context()], 0, 0)
        packed, alone = packed + halfway - started, alone + time.perf_counter() - halfway
    print(f"31 candidates in one world: {packed / instances:.1f} s packed, {alone / packed:.1f} times faster")
    print(f"Peak memory: {peak_gigabytes():.2f} GB")

    keys = torch.nn.functional.normalize(torch.randn(SLOTS, WIDTH), dim=1)
    memory = DistractorMemory(keys, torch.arange(SLOTS), torch.zeros(SLOTS))
    selector = MemorySelector(ASSETS / "distractors.safetensors", place().device)
    lookups = {
        f"The {K} nearest of {SLOTS} keys": lambda n: memory.nearest(keys[n], K),
        "The shipped memory, with its query network": lambda n: selector.ranked(items[n].facts, items[n].history),
    }
    for name, lookup in lookups.items():
        seconds = []
        for number in range(LOOKUPS):
            started = time.perf_counter()
            lookup(number)
            seconds.append(time.perf_counter() - started)
        print(f"{name}: {1000 * median(seconds):.0f} ms")


if __name__ == "__main__":
    main()
