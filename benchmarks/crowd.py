"""Start-up, many chats at once, and memory with every model loaded."""

import asyncio
import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import click

from benchmarks.measuring import peak_gigabytes, spread
from benchmarks.workload import ODILE, Chat, new_engine
from engine.api import ScoreRequest
from engine.settings import HostSettings

TOGETHER = 8


def first_reply_seconds() -> float:
    with TemporaryDirectory() as home:
        started, environment = time.perf_counter(), os.environ | {"STAYTRUE_HOME": home}
        command = [sys.executable, "-m", "bot", "chat", "--json"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
            assert process.stdin
            assert process.stdout
            process.stdin.write(b"Hello! What do you do?\n")
            process.stdin.close()
            assert process.stdout.readline()
            return time.perf_counter() - started


async def crowd(count: int) -> None:
    engine, _ = new_engine(HostSettings())
    chats = [Chat(engine, number) for number in range(count)]
    await engine.score([ScoreRequest(ODILE, chats[0].request.history, "I keep the lighthouse.")])
    await asyncio.gather(*(chat.turn() for chat in chats))
    alone = [(await chat.turn())[0] for chat in chats[-2 * TOGETHER :: 2]]
    started = time.perf_counter()
    await asyncio.gather(*(chat.turn() for chat in chats[1 - 2 * TOGETHER :: 2]))
    together = time.perf_counter() - started
    print(f"One of {count} interleaved chats: {spread(alone)}")
    print(f"Replies a second with {TOGETHER} chats at once: {sum(alone) / together:.2f} times that of one at a time")
    print(f"Peak resident memory: {peak_gigabytes():.2f} GB")


@click.command(help=__doc__)
@click.option("--chats", default=50, type=click.IntRange(min=2 * TOGETHER))
def main(chats: int) -> None:
    print(f"Start to first reply: {min(first_reply_seconds() for _ in range(2)):.1f} s (the better of two)")
    asyncio.run(crowd(chats))


if __name__ == "__main__":
    main()
