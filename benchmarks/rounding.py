"""What the default model gains and loses by ranking in 8 bits. Its float32 pass takes up to 19 GB."""

import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import click
import torch
from torch import Tensor

from benchmarks.measuring import peak_gigabytes
from engine.loading.devices import Placement
from engine.research.evaluation.corpora import DataFolder
from engine.research.evaluation.items import Item, dialogue_items
from engine.research.evaluation.methods import RANKING_ALPHA, RANKING_BETA
from engine.research.ranking import Candidates
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker

REPLIES = 12  # for each context


@dataclass(frozen=True)
class Chances:
    tokens: Tensor  # log-probabilities, [positions, vocabulary]
    scores: Tensor  # [replies, S0 and S1]


@click.command()
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--contexts", default=2)
def main(data: Path, contexts: int) -> None:
    items = list(islice(dialogue_items(DataFolder(data).convai2("train"), 0, REPLIES), contexts))
    rounded, exact = (_read(items, dtype) for dtype in (torch.int8, torch.float32))  # the peak can only rise
    kl = torch.nn.functional.kl_div(rounded.tokens, exact.tokens, reduction="batchmean", log_target=True)
    s0, s1 = (rounded.scores - exact.scores).abs().mean(dim=0).tolist()
    print(f"Mean KL from float32, over {len(exact.scores)} replies: {kl:.3f}")
    print(f"A reply's score moves by {s0:.2f} a token under S0, and by {s1:.2f} under S1")


def _read(items: Sequence[Item], dtype: torch.dtype) -> Chances:
    gc.collect()
    speaker = load_speaker(EngineSettings(runtime="torch"), HostSettings(), Placement("cpu", dtype))
    tokens, scores, started = [], [], time.perf_counter()
    for item in items:
        candidates, own = Candidates(speaker, item.candidates, item.seed), item.context()
        under = ([own], [own, replace(own, facts=())])
        scores += zip(*(candidates.scores(worlds, RANKING_ALPHA, RANKING_BETA) for worlds in under), strict=True)
        tokens.append(candidates.s0(own))
    seconds = (time.perf_counter() - started) / len(items)
    print(f"{dtype}: {seconds:.1f} s a context, peak memory {peak_gigabytes():.1f} GB")
    return Chances(torch.cat(tokens), torch.tensor(scores))


if __name__ == "__main__":
    main()
