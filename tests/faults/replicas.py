"""Two real replicas on Ray Serve, one killed in mid-load. test_replicas.py runs this in a network namespace."""

import asyncio
import os
import re
import signal
import socket
import sys
from dataclasses import replace
from pathlib import Path

import aiohttp
import pytest

from bot.chat import sessions
from engine.api import Character, ReplyRequest, Turn
from engine.errors import EngineError
from engine.hosting.remote import RemoteEngines
from engine.hosting.wire import METHODS, WRONG_PASSWORD, authorization
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram
from tests.faults.process import BotProcess

URL = "http://127.0.0.1:8765"
ADA = Character("Ada", ("I mend clocks.",))
PASSWORD = os.environ.get("STAYTRUE_ENGINE__PASSWORD", "")
USERS = range(10, 26)


async def replica_of(conversation):
    request = ReplyRequest("chat", ADA, (Turn("Hello!", False, "Kit"),), conversation)
    body, headers = METHODS["stream"].arguments.dump_json((request,)), {"x-session-id": str(conversation)}
    headers["authorization"] = authorization(PASSWORD)
    async with aiohttp.request("POST", f"{URL}/stream", data=body, headers=headers, raise_for_status=True) as response:
        return int(response.headers["x-replica"])


async def main(folder):
    log = folder / "server.log"
    with log.open("w") as file:
        command = sys.executable, "-m", "bot", "serve-engine", "--replicas=2"
        server = await asyncio.create_subprocess_exec(*command, stdout=file, stderr=file)
    await until(lambda: server.returncode is not None or "Serving the engine" in log.read_text())
    assert server.returncode is None, log.read_text()

    homes = [await replica_of(conversation) for conversation in range(12)]
    assert len(set(homes)) == 2
    assert [await replica_of(conversation) for conversation in range(12)] == homes
    for wrong in ("", f"{PASSWORD}x"):
        with pytest.raises(EngineError, match=WRONG_PASSWORD):
            await RemoteEngines(URL, password=wrong).forget()
    engines, drafts = RemoteEngines(URL, password=PASSWORD), []
    await engines.forget()
    shown, asked = [], ReplyRequest("chat", ADA, (Turn("Say hello, then tell me three things about your work."),))
    await engines.prepare("chat", ADA, "")
    replies = [
        await engines.reply(replace(asked, attempt=attempt), shown.append, drafts.append) for attempt in range(4)
    ]
    assert shown
    assert len(drafts) >= len(replies)
    assert all(draft.prompt_tokens and draft.reply_tokens for draft in drafts)
    assert all(any(reply.text.startswith(text) for reply in replies) for text in shown)

    async with FakeTelegram() as fake, BotProcess(folder, [fake], engine__url=URL) as bot:
        await bot.says("Telegram is connected")
        for user in USERS:
            fake.say(user, "What do you do all day?")
        await until(lambda: fake.sent)
        os.kill(homes[0], signal.SIGKILL)
        assert len(fake.sent) < len(USERS) / 2
        await until(lambda: len(fake.sent) == len(USERS))
    assert sorted(sent.chat for sent in fake.sent) == list(USERS)
    assert not {sessions.APOLOGY, sessions.BUSY} & {sent.text for sent in fake.sent}, bot.said

    await until(lambda: len(set(re.findall(r"A replica in process (\d+)", log.read_text()))) == 3)
    server.terminate()
    assert await server.wait() == 0


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray listens on every interface, so this runs only where there is none but loopback.")
    asyncio.run(main(Path.cwd()))
