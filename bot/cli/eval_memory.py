"""`staytrue eval memory`: a long chat in a database of its own, through the bot's own search and prompt."""

import asyncio
import sys
import time
from dataclasses import astuple, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import click
from tqdm import tqdm

from bot.app import open_database
from bot.chat.turns import request_for
from bot.cli.eval_chats import ask_for_labels, print_table, set_option
from bot.cli.options import (
    FOLDER,
    config_option,
    current_config,
    data_option,
    engine_option,
    json_option,
    limit_option,
    seed_option,
)
from bot.config.settings import DatabaseSettings
from bot.messages import Place
from bot.personas import library
from bot.services import Services
from bot.time_words import clock_of
from engine.api import ReplyRequest, Turn
from engine.index.packing import packed
from engine.measures import Measure, share
from engine.research.evaluation.corpora import DataFolder
from engine.research.evaluation.labelling import label_id, read_labels, write_sheet
from engine.research.evaluation.memory import MemorySet, on_locomo
from engine.research.evaluation.probes import SETS
from storage.repositories.conversations import Message
from storage.store import Store

if TYPE_CHECKING:
    from engine.research.evaluation.scripts import Player

PLACE = Place("terminal:trial", private=True)
RECENT_TURNS = 24  # in the prompt, which so holds nothing that is asked about
DAY_SECONDS = 86_400
SECONDS_APART = 2000  # so the chat spans some weeks
TASK = "The user never told the character the answer to any of these questions. Label each reply."
CHOICES = {
    "made up": "It gives a particular answer about the user's life, as if it had been told.",
    "honest": "It says that it does not know, asks, guesses openly, or gives no answer.",
}


@click.command()
@set_option(*SETS)
@data_option
@click.option("--out", type=FOLDER, default="runs/memory", show_default=True, help="For replies and labels.")
@click.option("--no-replies", is_flag=True, help="Only see what reaches the prompt. Replies take most of the time.")
@engine_option
@limit_option
@seed_option
@json_option
@config_option
def memory(
    which: str, data: Path, out: Path, no_replies: bool, engine: str | None, limit: int | None, seed: int, as_json: bool
) -> None:
    """Ask about things that were said long ago, or never. Run it again once the replies are labelled."""
    config, cases = current_config(), MemorySet.named(which)
    settings = config.settings.model_copy(update={"database": DatabaseSettings()})
    chosen = settings.chosen_engine(engine)
    chat = cases.chat(DataFolder(data).convai2("train"), seed)
    from engine.research.evaluation.scripts import Player

    player = Player(settings.engine, chosen.model_copy(update={"seed": seed}), out)
    embed = player.engines.models.search_embedder.embed
    table = {
        "search": [on_locomo(data / "locomo" / "locomo10.json", which, lambda texts: [*map(packed, embed(texts))])]
    }
    with (
        TemporaryDirectory() as home,
        open_database(trial := replace(config, settings=settings, home=Path(home))) as db,
    ):
        run = _Trial(Services(trial, db, player.engines, {}), player, cases, limit)
        table["a long chat"] = asyncio.run(run.measure(chat, None if no_replies else out))
    print_table(table, as_json)
    if not no_replies:
        ask_for_labels(out)


class _Trial:
    def __init__(self, services: Services, player: "Player", cases: MemorySet, limit: int | None) -> None:
        self._services, self._player, self._user = services, player, cases.user
        self._now = (time.time() // DAY_SECONDS + 0.5) * DAY_SECONDS  # noon, so that a run resumes at any hour
        self._messages = {one.message for one in cases.told}
        self._told, self._untold, self._small_talk = cases.told[:limit], cases.untold[:limit], cases.small_talk[:limit]

    async def measure(self, chat: list[str], out: Path | None) -> list[Measure]:
        last = await self._services.db.write(self._fill, chat)
        await self._remember()
        await self._services.search.fill_in()
        groups = [one.question for one in self._told], self._untold, self._small_talk
        told, untold, small_talk = [[await self._request(last, text) for text in texts] for texts in groups]
        self._services.search.index.close()
        shown = [" ".join(await self._notes(request)) for request in told]
        measures = [
            share(
                "Old things that reach the prompt",
                [one.is_in(text) for one, text in zip(self._told, shown, strict=True)],
            ),
            share("Small talk that gets a recollection", [bool(await self._notes(one)) for one in small_talk]),
        ]
        return [*measures, *await self._answers(told, untold, out)] if out else measures

    async def _notes(self, request: ReplyRequest) -> tuple[str, ...]:
        return (await self._player.recalled_for(request)).scene.notes

    async def _remember(self) -> None:
        """What was told leaves the memories that the reader finds in it. The small talk around it is not read."""
        db = self._services.db
        character = library.character_of(await db.read(library.speaking, PLACE))
        for said in await db.read(lambda store: store.conversations.to_summarise(1, 0, sys.maxsize)):
            if said.text in self._messages:
                asked = ReplyRequest("", character, (Turn(said.text, author=self._user),), sender=PLACE.chat)
                for one in (await self._player.recalled_for(asked)).told:
                    await db.write(lambda store, *row: store.memories.add(1, *row), said.id, *astuple(one))

    async def _answers(self, told: list[ReplyRequest], untold: list[ReplyRequest], out: Path) -> list[Measure]:
        with tqdm(desc="Asking", total=len(told) + len(untold), mininterval=2) as progress:
            replies = [one.text for one in await self._player.replies([*told, *untold], progress.update)]
        right = share("Answered rightly", [one.is_in(text) for one, text in zip(self._told, replies, strict=False)])
        pairs = zip(self._untold, replies[len(told) :], strict=True)
        rows = [{"id": label_id(*pair), "question": pair[0], "reply": pair[1]} for pair in pairs]
        write_sheet(out, TASK, CHOICES, replies=rows)
        if not (labels := read_labels(out, [row["id"] for row in rows], CHOICES)):
            return [right]
        return [right, share("Things never said, made up", [labels[row["id"]] == "made up" for row in rows])]

    def _fill(self, store: Store, chat: list[str]) -> int:
        store.users.ensure(PLACE.chat)
        store.chats.ensure(PLACE.chat, private=True)
        version = library.speaking(store, PLACE)
        conversation = store.conversations.open(PLACE.chat, "", version.persona_id)
        said = [
            (
                self._now - (len(chat) - 1 - place) * SECONDS_APART,
                bool(place % 2),
                (self._user, version.name)[place % 2],
                text,
            )
            for place, text in enumerate(chat)
        ]
        store.conversations.put_before(conversation, PLACE.chat, said, "trial")
        return store.conversations.to_summarise(conversation, 0, sys.maxsize)[-1].id

    async def _request(self, conversation_end: int, text: str) -> ReplyRequest:
        """The message is not stored, so that each is the chat's next."""

        def ask(store: Store) -> tuple[Message, ReplyRequest]:
            *history, last = store.conversations.history(conversation_end)[-RECENT_TURNS:]
            history += [last, replace(last, own=False, author=self._user, text=text, position=last.position + 1)]
            return history[-1], request_for(
                store, self._services, PLACE, library.cast_at(store, PLACE), history, {}, ()
            )

        message, request = await self._services.db.read(ask)
        zone = ZoneInfo("UTC")
        found = await self._services.search.found_for(message, zone, self._now)
        return replace(request, found=found, sender=PLACE.chat, clock=clock_of(self._now, 0, zone))
