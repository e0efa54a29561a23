"""Searches a whole conversation for what bears on a message, and keeps the vectors that this needs."""

import asyncio
from collections.abc import Sequence
from zoneinfo import ZoneInfo

from bot.time_words import age_of
from engine.api import Engines, Found, Turn
from engine.index.client import Index
from engine.index.entries import Entry, Query
from storage.database import Database
from storage.repositories.conversations import Message
from storage.repositories.vectors import Sought, Unembedded
from storage.store import Store

HITS = 16
BATCH_MESSAGES, BATCH_ENTRIES = 32, 2000


class Search:
    """The database is the truth: the index only names vectors, and what they stand for is read again."""

    def __init__(self, db: Database, engines: Engines, index_megabytes: int) -> None:
        self._db, self._engines, self._budget = db, engines, index_megabytes * 2**20
        self.index = Index()

    async def found_for(self, message: Message, zone: ZoneInfo, now: float) -> tuple[Found, ...]:
        """The most relevant first, each with its age at `now`."""
        conversation, before = message.conversation_id, message.position
        waiting = await self._db.read(lambda store: store.vectors.unembedded_in(conversation, before, BATCH_MESSAGES))
        await self._embed(waiting, urgent=True)
        if not await self._db.read(self._catch_up, conversation):
            return ()
        (vector,) = await self._engines.embed([message.text], urgent=True)
        query = Query(message.text, vector, before, HITS, (message.user_id, ""))
        hits = await asyncio.to_thread(self.index.search, conversation, query)
        sought = await self._db.read(lambda store: store.vectors.sought([hit.id for hit in hits]))
        found: dict[int, Found] = {}
        for hit in hits:
            if one := sought.get(hit.id):
                found.setdefault(
                    one.message.id, _as_found(one, hit.relevance, age_of(one.message.created_at, now, zone))
                )
        return tuple(found.values())

    async def fill_in(self) -> None:
        """Embeds whatever waits, in any conversation, while live turns go first."""
        while waiting := await self._db.read(lambda store: store.vectors.unembedded(BATCH_MESSAGES)):
            await self._embed(waiting, urgent=False)

    async def forget(self, conversations: Sequence[int] | None) -> None:
        await asyncio.to_thread(self.index.drop, conversations)

    async def _embed(self, waiting: Sequence[Unembedded], *, urgent: bool) -> None:
        if waiting:
            texts = [text for one in waiting for _, text in one.texts]
            vectors = await self._engines.embed(texts, urgent) if texts else []
            await self._db.write(lambda store: store.vectors.save(waiting, vectors))

    def _catch_up(self, store: Store, conversation: int) -> bool:
        """Gives the index the vectors that it lacks. False if the conversation has none."""
        if not store.vectors.since(conversation, 0, 1):
            return False
        while rows := store.vectors.since(conversation, last := self.index.last_id(conversation), BATCH_ENTRIES):
            self.index.add(conversation, last, [Entry(*row) for row in rows], self._budget)
            if len(rows) < BATCH_ENTRIES or self.index.last_id(conversation) <= last:
                break
        return True


def _as_found(sought: Sought, relevance: float, age: str) -> Found:
    """A memory comes with the rest of its message, which may hold the name or the place."""
    said = sought.message
    turn = Turn(said.text, said.own, said.author, "" if said.is_castmates else said.user_id)
    return Found(turn, age, said.position, relevance, sought.before, bool(sought.memory))
