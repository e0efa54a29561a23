"""`staytrue run`, with the scripted speaker for a model, and short pauses.

Its reply repeats the messages that it answers. A file `crash`, `hang` or `slow` in the working folder does that to
the next draft. With a file `stream`, a second sentence follows after a moment. The word `gridlock` in a chat's history
hangs every draft.
"""

import itertools
import os
import threading
import time
from pathlib import Path

import torch

from bot import app
from bot.chat import sessions
from bot.cli import main
from bot.ops import lanes
from bot.platforms.discord import client as discord_client
from bot.running import watchdog
from bot.running.jobs import Jobs
from engine.hosting.local import LocalEngines
from tests.fakes.speaker import ScriptedSpeaker
from tests.fakes.writer import PAUSE


def script(context):
    speaker.contexts.clear()
    for fault in filter(Path.exists, map(Path, ("crash", "hang", "slow"))):
        fault.unlink()
        if fault.name == "crash":
            raise RuntimeError("an injected crash")
        threading.Event().wait(2 if fault.name == "slow" else None)
    if any("gridlock" in turn.text for turn in context.history):
        threading.Event().wait()
    waiting = list(itertools.takewhile(lambda turn: not turn.own, reversed(context.history)))
    heard = f"Heard_{'-'.join(turn.text for turn in reversed(waiting))}_in_{os.getpid()}."  # one token
    return f"{heard} That's {PAUSE} all." if Path("stream").exists() else heard


async def skip_scoring(self):
    """The judge is a model too."""


if __name__ == "__main__":
    torch.set_num_threads(1)  # a script has no work for more, and idle ones would spin
    speaker = ScriptedSpeaker(script)
    speaker.pause = lambda: time.sleep(0.03)
    app.LocalEngines = lambda *settings, saved: LocalEngines(*settings, load=lambda *_: speaker)
    Jobs.score = skip_scoring
    lanes.FIRST_PAUSE_SECONDS, lanes.LONGEST_PAUSE_SECONDS = 0.05, 0.2
    sessions.BURST_PAUSE_SECONDS = discord_client.GUILD_WAIT_SECONDS = 0.1
    watchdog.CHECK_SECONDS, watchdog.HUNG_SECONDS = 0.5, 5
    main()
