"""Reads what was said while the bot was away. Discord replays only short gaps, and only to the same process."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import discord

from bot.messages import Place
from bot.ops.lanes import pause_after
from bot.platforms.protocol import Desk

log = logging.getLogger(__name__)

CHANNELS_AT_ONCE = 10
MESSAGES_PER_CHAT, MESSAGES_PER_CHANNEL = 200, 1000
ATTEMPTS = 4

Accept = Callable[[discord.Message, str, bool], Awaitable[None]]  # with its bookmark, and whether it came live


class CatchUp:
    """Messages are accepted oldest first, with live ones held back meanwhile, so that one bookmark marks them all."""

    def __init__(self, client: discord.Client, desk: Desk, accept: Accept) -> None:
        self.bookmark = f"discord:{client.shard_id or 0}"
        self._client = client
        self._desk = desk
        self._accept = accept
        self._held: list[discord.Message] | None = []
        self._reading = asyncio.Semaphore(CHANNELS_AT_ONCE)
        self._running = asyncio.Lock()
        self.is_done = asyncio.Event()  # no edit, deletion or slash command may overtake what was said before it

    def hold(self) -> None:
        self._held = self._held or []
        self.is_done.clear()

    async def offer(self, message: discord.Message) -> None:
        if self._held is None:
            await self._accept(message, self.bookmark, True)
        else:
            self._held.append(message)

    async def run(self) -> None:
        async with self._running:
            self.hold()
            missed = []
            try:
                last, places = await self._desk.left_off(self.bookmark, "discord")
                places = [place for place in places if last and not (place.private and self._client.shard_id)]
                known = [place for place in places if place.address or not place.private]
                for messages in await asyncio.gather(*(self._read(place, int(last)) for place in known)):
                    missed += messages
            finally:
                while batch := [*missed, *(self._held or ())]:
                    live, missed, self._held = {message.id for message in self._held or ()}, [], []
                    for message in sorted(batch, key=lambda message: message.id):
                        await self._accept_or_skip(message, self.bookmark, message.id in live)
                self._held = None
                self.is_done.set()

    async def _accept_or_skip(self, message: discord.Message, bookmark: str, is_live: bool) -> None:
        try:
            await self._accept(message, bookmark, is_live)
        except Exception as error:  # it would come back at every start, and hold up every chat
            log.warning("A Discord message cannot be read, and is skipped: %s", type(error).__name__)

    async def _read(self, place: Place, last: int) -> list[discord.Message]:
        """A channel is read from its newest. What has expired is read too, since a cry for help never does."""
        how = {"limit": MESSAGES_PER_CHAT if place.private else MESSAGES_PER_CHANNEL, "oldest_first": place.private}
        for attempt in range(1, ATTEMPTS + 1):
            try:
                async with self._reading:
                    channel = self._channel(place)
                    history = channel and channel.history(after=discord.Object(last), **how)
                    return [message async for message in history] if history else []
            except Exception as error:
                if isinstance(error, discord.Forbidden | discord.NotFound):
                    return []
                log.warning("What was missed in %s cannot be read: %s", place.chat, type(error).__name__)
                await asyncio.sleep(pause_after(attempt))
        return []

    def _channel(self, place: Place) -> Any:
        """None if it is gone, or another shard's."""
        number = int(place.thread or place.chat.partition(":")[2])
        if place.address:
            return self._client.get_partial_messageable(int(place.address))
        channel = self._client.get_channel(number)
        return channel if isinstance(channel, discord.abc.Messageable) else None
