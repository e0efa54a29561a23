"""Chats with the default engine, then has llama.cpp write the same replies, and compares the waits."""

import asyncio
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from benchmarks.llama_peer import Peer
from benchmarks.measuring import messages_of, pause_seconds
from bot.app import open_database
from bot.chat.reception import Reception
from bot.chat.warming import warm
from bot.commands.runs import CommandRuns
from bot.config.settings import load_config
from bot.personas import library
from bot.personas.files import read_path, with_facts
from bot.platforms.terminal import Terminal
from bot.services import Services
from engine.hosting.local import LocalEngines
from engine.runtimes.prefix_cache import shared_length
from engine.speakers import load_speaker
from engine.text import sentence_spans, words

COMPARED_TURNS, BUSY_TURNS, NEW_CHATS = 20, 10, 8
EARLY, LATE = slice(1, 15), slice(52, 68)  # the turns about the fifth and the sixtieth


@dataclass(frozen=True)
class Timed:
    first: float
    whole: float
    text: str
    prompt: list[int]  # with nothing recalled
    prepared: int  # how many of its tokens are the persona's, which both read beforehand


class Chats:
    """The terminal chat, with a person's pauses."""

    def __init__(self, db: Any) -> None:
        config, self._terminal, self.pauses = load_config(), Terminal("nobody"), True
        self.engines = LocalEngines(config.settings.engine, config.settings.engines, self._load)
        self.services = Services(config, db, self.engines, {"terminal": self._terminal})
        self._reception = Reception(self.services, CommandRuns(self.services))
        self._scenes: list[Any] = []
        self._kept: list[list[int]] = []

    def _load(self, *arguments: Any) -> Any:
        self.speaker: Any = load_speaker(*arguments)
        self._render, keep = self.speaker.render, self.speaker.keep
        self.speaker.keep = lambda scene: self._kept.append(keep(scene)) or self._kept[-1]
        self.speaker.render = lambda scene: self._scenes.append(scene) or self._render(scene)
        return self.speaker

    async def chat(self, user: str, persona: int, messages: Sequence[str]) -> list[Timed]:
        person, timed, shown = Terminal(user), list[Timed](), list[float]()
        self._terminal.on_preview = self._terminal.on_message = lambda _: shown.append(time.perf_counter())
        await self.services.db.write(lambda store: store.chats.choose(person.place.chat, persona))
        await warm(self.services, person.place)
        for message in messages:
            if self.pauses:
                await self._pause(pause_seconds(timed[-1].text if timed else "", message))
            self._scenes.clear()
            shown.clear()
            started = time.perf_counter()
            await self._reception.accept(person.typed(message))
            await self._reception.idle()
            if not self._scenes:
                print(f'Left out, since the bot answered it out of character: "{message}"')
                self._terminal.collect()
                continue
            bare = replace(self._scenes[0], recalled=(), notes=(), correcting=False)
            prompt = await self.engines.worker.run(self._render, bare)
            timed.append(
                Timed(
                    shown[0] - started,
                    shown[-1] - started,
                    self._terminal.collect()[-1].text,
                    prompt,
                    shared_length(prompt, self._kept[-1]),
                )
            )
            click.echo(
                f"{timed[-1].first:5.1f} {timed[-1].whole:5.1f} {len(prompt)} {message} > {timed[-1].text}", err=True
            )
        await self._pause(60)
        return timed

    async def _pause(self, seconds: float) -> None:
        """No longer than the engine has a use for."""
        until = time.perf_counter() + seconds
        while time.perf_counter() < until and await self.engines.worker.run(lambda: self.engines.reads_ahead):
            await asyncio.sleep(0.05)


def with_a_pet_phrase(replies: Sequence[str]) -> int:
    """How many have two words in a row that at least half of the ten replies before had too."""
    pairs = [set(pairwise(words(reply))) for reply in replies]
    return sum(
        any(sum(pair in before for before in pairs[max(0, place - 10) : place]) >= 5 for pair in own)
        for place, own in enumerate(pairs)
    )


def beside_peer(title: str, peer: Peer, speaker: Any, turns: Sequence[Timed]) -> None:
    firsts, wholes = [], []
    peer.read(turns[0].prompt[: turns[0].prepared])
    for turn in turns:
        seconds = peer.write(turn.prompt, speaker.encode(turn.text))
        firsts.append(
            seconds[min(len(seconds), len(speaker.encode(turn.text[: sentence_spans(turn.text)[0][1]])) - 1) - 1]
        )
        wholes.append(seconds[-1])
    for what, ours, theirs in (
        ("first sentence", [one.first for one in turns], firsts),
        ("whole reply", [one.whole for one in turns], wholes),
    ):
        ratio = median(one / other for one, other in zip(ours, theirs, strict=True))
        waits = (f"{median(one):.2f} s (longest {max(one):.1f})" for one in (ours, theirs))
        print(f"{title}, {what}: {', against the peer in '.join(waits)}; {ratio:.2f} times")


async def measure(db: Any, card: Path | None, turns: int) -> None:
    chats, settings = Chats(db), load_config().settings.engines["chat"]
    print(await chats.engines.load("chat"))
    peer = Peer(settings.source, settings.context_tokens)
    odile, messages = (await db.read(library.find, "odile")).persona_id, messages_of("evening")[:turns]
    long = await chats.chat("long", odile, messages)
    beside_peer("An ordinary chat", peer, chats.speaker, long[:COMPARED_TURNS])
    firsts = [one.first for one in long]
    print(f"The longest wait for a first sentence in {len(long)} turns: {max(firsts) / median(firsts):.1f} medians")
    print(f"Replies with a pet phrase: {with_a_pet_phrase([one.text for one in long])} of {len(long)}")
    chats.pauses = False
    beside_peer("With no pauses", peer, chats.speaker, await chats.chat("busy", odile, messages[-BUSY_TURNS:]))
    chats.pauses = True
    if long[LATE]:
        early, late = (np.percentile([one.first for one in long[part]], 95) for part in (EARLY, LATE))
        print(f"First sentence about turn 60 against turn 5, 95th percentile: {late:.2f} s, {late / early:.2f} times")
        new = [
            (await chats.chat(f"new{n}", odile, [messages[n]]))[0].first / long[n].first
            for n in range(1, NEW_CHATS + 1)
        ]
        print(f"First sentence of a new chat against the same message in a warm one: {median(new):.2f} times")
    if card:
        file = await with_facts(read_path(card), chats.engines, "chat", None)
        persona = (await db.write(library.try_out, file.persona)).persona_id
        beside_peer(
            "A card's chat", peer, chats.speaker, await chats.chat("card", persona, messages_of("role-play")[:turns])
        )


@click.command(help=__doc__)
@click.option("--card", type=click.Path(exists=True, path_type=Path), help="A role-play card to chat with as well.")
@click.option("--turns", default=150, help="At most, in each chat.")
def main(card: Path | None, turns: int) -> None:
    with TemporaryDirectory() as home:
        os.environ["STAYTRUE_HOME"] = home
        with open_database(load_config()) as db:
            asyncio.run(measure(db, card, turns))


if __name__ == "__main__":
    main()
