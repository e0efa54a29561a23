"""How long a search takes as one chat grows, and how much memory the index takes as chats multiply."""

import asyncio
import random
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import numpy as np
import psutil

from bot.app import open_database
from bot.config.settings import Config, Settings
from bot.searching import Search
from engine.hosting.local import LocalEngines
from engine.index.entries import Entry
from engine.index.packing import packed
from engine.research.evaluation.memory import MemorySet
from engine.research.labelled_chats import labelled_chats
from engine.research.training.lesson_files import LESSONS
from storage.cipher import new_key
from storage.repositories.conversations import Message
from storage.store import Store

CHATS, CHAT_MESSAGES, BUDGET_MEGABYTES = 1000, 200, 100
CHAT = "terminal:bench"
TEXTS = [
    one.text
    for chat in labelled_chats(LESSONS / "sentences" / "everyday.txt")
    for turn in chat.turns
    for one in turn.replies
]


def vectors(count: int) -> list[str]:
    """Random ones, since embedding so many would take an hour. An exact search takes as long on any."""
    return [packed(one) for one in np.random.default_rng(0).normal(size=(count, 384)).astype(np.float32)]


def fill(store: Store, count: int) -> Message:
    store.users.ensure(CHAT)
    store.chats.ensure(CHAT, private=True)
    conversation = store.conversations.open(CHAT, str(count), 1)
    said = [(0.0, bool(place % 2), "Kit", text) for place, text in enumerate(random.Random(0).choices(TEXTS, k=count))]
    store.conversations.put_before(conversation, CHAT, said, str(count))
    last, made = store.conversations.append(conversation, CHAT, "Kit", "Hello."), vectors(2000)
    while waiting := store.vectors.unembedded(len(made)):
        store.vectors.save(waiting, made)
    return store.conversations.history(last)[-1]


async def main(home: Path) -> None:
    config, questions = (
        Config(Settings(), home, key=new_key()),
        [one.question for one in MemorySet.named("tuning").told],
    )
    with open_database(config) as db:
        search = Search(db, LocalEngines(config.settings.engine, {}), BUDGET_MEGABYTES)
        for count in (1000, 100_000):
            last, seconds = await db.write(fill, count), []
            for question in questions:
                started = time.perf_counter()
                await search.found_for(replace(last, text=question), ZoneInfo("UTC"), time.time())
                seconds.append(time.perf_counter() - started)
            print(f"{count:,} messages: {median(seconds) * 1000:.0f} ms warm, and {seconds[0]:.1f} s the first time")
        search.index.close()
        entries = [Entry(place + 1, place, "", TEXTS[place], one) for place, one in enumerate(vectors(CHAT_MESSAGES))]
        for chat in range(1, CHATS + 1):
            search.index.add(chat, 0, entries, BUDGET_MEGABYTES * 2**20)
            if chat in (1, CHATS // 2, CHATS):
                megabytes = psutil.Process(search.index.pid).memory_info().rss / 2**20
                print(f"{chat:,} chats, with index_megabytes = {BUDGET_MEGABYTES}: its process has {megabytes:.0f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
