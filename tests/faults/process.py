"""A bot in a process of its own, on the scripted speaker."""

import asyncio
import multiprocessing
import os
import runpy
import sys
import warnings
from pathlib import Path

import psutil

from tests.fakes.server import until

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "engines__chat__recall": False,
    "engines__chat__guard": False,
    "engines__chat__max_tokens": 2048,
    "engine__queue_turns": 1000,
    "engine__reader": "small",
    "web__port": 0,
    "limits__messages_per_minute": 100_000,
    "limits__chat_messages_per_minute": 100_000,
}


class BotProcess:
    module = "tests.fakes.bot"

    def __init__(self, folder, fakes, name="bot", **settings):
        self.log = folder / f"{name}.log"
        self._folder = folder
        self._environment = {key: value for key, value in os.environ.items() if not key.endswith("_BOT_TOKEN")}
        self._environment |= {f"STAYTRUE_{key.upper()}": str(value) for key, value in (SETTINGS | settings).items()}
        self._environment |= {"STAYTRUE_HOME": str(folder / "home"), "PYTHONPATH": str(ROOT)}
        for fake in fakes:
            self._environment |= fake.environment
        self.process = None

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.kill()

    async def start(self):
        command = sys.executable, "-m", self.module, "run", "--headless"
        # A pipe and not a file, so that a full disk does not take the log.
        self.process = await asyncio.create_subprocess_exec(
            *command, stderr=asyncio.subprocess.PIPE, env=self._environment, cwd=self._folder
        )
        self.said = ""
        self._copying = asyncio.create_task(self._copy_log())

    async def says(self, *texts):
        await until(lambda: self._copying.done() or all(text in self.said for text in texts))
        assert all(text in self.said for text in texts), self.said

    async def kill(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()
        await self._copying

    async def _copy_log(self):
        with self.log.open("a") as file:
            async for line in self.process.stderr:
                self.said += line.decode()
                print(line.decode(), end="", file=file, flush=True)


class ForkedBotProcess(BotProcess):
    """It starts in a second and not in ten, from a process that has imported the libraries."""

    async def start(self):
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload(["tests.faults.preloaded"])
        ours, theirs = forks.Pipe(duplex=False)
        child = forks.Process(target=_run, args=(self.module, self._environment, self._folder, theirs))
        await asyncio.to_thread(child.start)
        theirs.close()
        self.process, self.said = _Forked(child, asyncio.StreamReader()), ""
        protocol = asyncio.StreamReaderProtocol(self.process.stderr)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, ours)
        self._copying = asyncio.create_task(self._copy_log())


class _Forked:
    def __init__(self, child, stderr):
        self._child, self.stderr, self.pid, self.kill = child, stderr, child.pid, child.kill

    @property
    def returncode(self):
        return self._child.exitcode

    async def wait(self):
        await until(lambda: self.returncode is not None and not psutil.pid_exists(self.pid))


def _run(module, environment, folder, log):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    os.dup2(log.fileno(), sys.stderr.fileno())
    sys.argv = [module, "run", "--headless"]
    sys.orig_argv = [sys.executable, "-m", *sys.argv]  # which a bot that has hung starts again with
    with warnings.catch_warnings(action="ignore"):
        runpy.run_module(module, run_name="__main__")
