"""Scripted chats, and playing them to an engine as the bot would."""

import asyncio
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from engine.api import Character, Reply, ReplyRequest, Turn
from engine.errors import DeclinedError, SilenceError
from engine.hosting.local import LocalEngines
from engine.reply.hearing import Recalled, read, recall
from engine.reply.responder import Responder
from engine.research.journal import Journal, identity, weights_stamp
from engine.settings import EngineSettings, HostSettings

ENGINE = "measured"
# The bot dates each chat and tells the time in each turn. Here it stands still, so that a seed gives the same replies.
DAY = "Wednesday 14 October 2026"
CLOCK = f"Now: {DAY}, 18:30."


@dataclass(frozen=True)
class Role:
    """A persona, as the bot would hand it to the engine."""

    character: Character
    greet: Callable[[str], str]
    cue: Callable[[Sequence[Turn]], tuple[str, ...]]


Casting = Callable[[dict[str, Any]], Role | None]  # None for a card that is not at hand


def cards_in(path: Path) -> list[str]:
    chats = tomllib.loads(path.read_text(encoding="utf-8"))["chats"]
    return list(dict.fromkeys(chat["card"] for chat in chats if "card" in chat))


def scripts(path: Path, cast: Casting) -> list[tuple[Role, dict[str, Any]]]:
    chats = tomllib.loads(path.read_text(encoding="utf-8"))["chats"]
    return [(role, chat) for chat in chats if (role := cast(chat))]


def opening(role: Role, user: str, conversation: int, *, group: bool = False) -> ReplyRequest:
    return ReplyRequest(
        ENGINE, role.character, (Turn(role.greet(user), own=True),), conversation, user, group, filter="strict"
    )


def asking(request: ReplyRequest, role: Role, user: str, message: str) -> ReplyRequest:
    history = (*request.history, Turn(message, author=user, user=user))
    last = replace(history[-1], lore=role.cue(history))
    dated = tuple(replace(turn, day=DAY) for turn in (*request.history, last))
    return replace(request, history=dated, sender=user, cued_lore=last.lore, clock=CLOCK)


def answered(request: ReplyRequest, reply: Reply) -> ReplyRequest:
    kept = (*(one for one in request.memories if one not in reply.replaced), *reply.learned)
    return replace(request, history=(*request.history, Turn(reply.text, own=True)), memories=kept)


class Player:
    """Every reply goes into a journal, so that a run resumes, and a finished one asks nothing again."""

    def __init__(self, shared: HostSettings, settings: EngineSettings, out: Path) -> None:
        self.engines, self._settings = LocalEngines(shared, {ENGINE: settings}), settings
        self.journal = Journal(
            out / f"replies-{identity(settings.source, weights_stamp(settings), shared.reader)[:12]}.jsonl"
        )
        self.slots = asyncio.Semaphore(shared.batch_chats)

    async def reply(self, request: ReplyRequest, **changes: Any) -> Reply:
        """`changes` are to the engine's settings."""
        settings = self._settings.model_copy(update=changes)
        if (key := self.key(request, settings)) not in self.journal:
            async with self.slots:
                writer, engines = (await self.engines.writer(ENGINE)).changed(**changes), self.engines
                try:
                    reply = await Responder(
                        request, settings, writer, engines.models, engines.reader_of(ENGINE), engines.worker
                    ).reply()
                except (SilenceError, DeclinedError):
                    reply = Reply("", "")
            self.journal[key] = asdict(reply)
            if reply.outcome == "clean":  # with no guard, the same seed writes the same
                self.journal[self.key(request, settings.model_copy(update={"guard": False}))] = asdict(reply)
        return _REPLY.validate_python(self.journal[key])

    async def recalled_for(self, request: ReplyRequest) -> Recalled:
        """That needs the reader, and no writer."""
        models, settings = self.engines.models, self._settings

        def recalled() -> Recalled:
            return recall(read(request, settings, models, models.reader_for(settings)), settings, models)

        return await self.engines.worker.run(recalled)

    async def replies(
        self, requests: Sequence[ReplyRequest], count: Callable[[], object], **changes: Any
    ) -> list[Reply]:
        async def ask(request: ReplyRequest) -> Reply:
            reply = await self.reply(request, **changes)
            count()
            return reply

        return await asyncio.gather(*map(ask, requests))

    @staticmethod
    def key(request: ReplyRequest, settings: EngineSettings) -> str:
        prose = replace(request.character.prose, states=frozenset())  # a set's order changes from run to run
        return identity(replace(request, character=replace(request.character, prose=prose)), request.clock, settings)


_REPLY = TypeAdapter(Reply)
