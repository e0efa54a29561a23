"""Many private chats with the real process on the loopback Telegram, and the scripted speaker for a model.

A message's time runs from its arrival at Telegram to its reply's, so it includes the fake's and the speaker's own.
It fails if a message gets no reply.
"""

import asyncio
import itertools
import random
import re
import time
from collections import Counter
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

import click
import psutil

from benchmarks.stored import fill
from bot.app import open_database
from bot.config.settings import Config, DatabaseSettings, Settings
from tests.fakes.telegram import FakeTelegram
from tests.faults.harness import KEY
from tests.faults.process import BotProcess
from tests.postgres import postgres_server

SAMPLES = 10
SETTLING_SECONDS = 60


async def load(folder: Path, url: str, bots: int, users: range, rate: float, seconds: float) -> bool:
    rng, said, megabytes = random.Random(0), [], []
    async with FakeTelegram() as fake, AsyncExitStack() as stack:
        processes = []
        for number in range(bots):
            bot = BotProcess(folder, [fake], f"bot{number}", key=KEY, database__url=url)
            await stack.enter_async_context(bot)
            await bot.says("no owner yet" if number else "Telegram is connected")
            processes.append(psutil.Process(bot.process.pid))
        busy_before, started = _cpu_seconds(processes), time.time()
        due = started
        for user in itertools.cycle(users):
            due += rng.expovariate(rate)
            await asyncio.sleep(due - time.time())
            fake.say(user, f"m{len(said)}")
            said.append(time.time())
            if due - started >= seconds * (len(megabytes) + 1) / SAMPLES:
                megabytes.append(sum(process.memory_info().rss for process in processes) // 2**20)
            if len(megabytes) == SAMPLES:
                break
        while len(_milliseconds(fake, said)) < len(said) and time.time() < due + SETTLING_SECONDS:
            await asyncio.sleep(1)
        busy = _cpu_seconds(processes) - busy_before
    taken = _milliseconds(fake, said)
    cuts, by_bot = quantiles(taken, n=100), Counter(sent.text.rpartition("_")[2] for sent in fake.sent)
    print(f"{len(taken):,} of {len(said):,} messages answered, with {1000 * busy / len(taken):.1f} ms of CPU for each")
    print(f"{len(taken) / (fake.sent[-1].at - started):.1f} a second. Replies by each bot:", *by_bot.values())
    print(f"Median {cuts[49]:.0f} ms, 95th percentile {cuts[94]:.0f} ms, 99th {cuts[98]:.0f} ms")
    print("Resident MB after each tenth of the run:", *megabytes)
    return len(taken) == len(said)


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _milliseconds(fake: FakeTelegram, said: list[float]) -> list[float]:
    return [1000 * (sent.at - said[int(number)]) for sent in fake.sent for number in re.findall(r"m(\d+)", sent.text)]


@click.command(help=__doc__)
@click.option("--chats", default=1000)
@click.option("--rate", default=50.0, help="Messages a second, at random moments.")
@click.option("--minutes", default=10.0)
@click.option("--stored", default=0, help="Messages in the database beforehand, shared among the chats.")
@click.option("--postgres", is_flag=True, help="Use a PostgreSQL server of its own, which does not sync its writes.")
@click.option("--bots", default=1, help="Processes. More than one implies --postgres.")
def main(chats: int, rate: float, minutes: float, stored: int, postgres: bool, bots: int) -> None:
    users = range(1, chats + 1)
    with TemporaryDirectory() as folder, postgres_server() if postgres or bots > 1 else nullcontext() as server:
        url = f"{server}/postgres" if server else ""
        config = Config(Settings(database=DatabaseSettings(url=url)), Path(folder, "home"), key=KEY)
        with open_database(config) as db:
            for user in users if stored else ():
                fill(db, f"telegram:{user}", stored // chats // 2)
        raise SystemExit(not asyncio.run(load(Path(folder), url, bots, users, rate, 60 * minutes)))


if __name__ == "__main__":
    main()
