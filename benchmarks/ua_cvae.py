"""UA-CVAE: the time of an S1 reply, then the light recipe's speed and memory."""

import asyncio
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.measuring import peak_gigabytes, spread
from benchmarks.workload import ODILE
from engine.api import ReplyRequest, alternating
from engine.hosting.local import LocalEngines
from engine.loading.devices import place
from engine.research.evaluation.corpora import DataFolder, Dialogue
from engine.research.training.lesson_files import rows
from engine.research.training.ua_cvae import CvaeTraining
from engine.research.training.ua_cvae_recipes import RECIPES
from engine.settings import EngineSettings, HostSettings
from engine.speakers.cvae.config import CvaeConfig

REPLIES, EXAMPLES = 12, 48


async def time_replies() -> None:
    engine = LocalEngines(HostSettings(), {"ua-cvae": EngineSettings(kind="ua-cvae", seed=0)})
    print(await engine.load("ua-cvae"))
    turns = [turn for row in rows("small_talk.txt") for turn in row]
    histories = [alternating(turns[start : start + 5]) for start in range(0, 2 * (REPLIES + 1), 2)]
    _, *replies = [await engine.reply(ReplyRequest("ua-cvae", ODILE, history)) for history in histories]
    print("S1 decoding, three worlds:", spread([reply.timings["decode"] for reply in replies]))
    print("With recall and the guard:", spread([sum(reply.timings.values()) for reply in replies]))


def time_training(dialogues: Sequence[Dialogue]) -> None:
    """A short run, so loading, calibration and validation weigh more than in a real one."""
    recipe = replace(RECIPES["light"], warm_up=0, examples=EXAMPLES, held_out=1)
    config = CvaeConfig(latent_width=recipe.latent_width, one_pass=True)
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        CvaeTraining(config, recipe, Path(out), place(), 0).run(dialogues)
        print(f"{EXAMPLES / (time.perf_counter() - started):.2f} examples a second, start and finish included")
        CvaeTraining(config, replace(recipe, warm_up=8, examples=2), Path(out, "warm"), place(), 0).run(dialogues)
    print(f"Peak memory, with the warm-up stage: {peak_gigabytes():.2f} GB")


@click.command()
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Time training on these corpora instead.")
def main(data: Path | None) -> None:
    if data:
        time_training(DataFolder(data).convai2("train"))
    else:
        asyncio.run(time_replies())


if __name__ == "__main__":
    main()
