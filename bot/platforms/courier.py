"""Delivers the outbox: each chat's messages in order, until they arrive or no longer can."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Mapping
from dataclasses import replace

from bot.messages import Outgoing
from bot.ops.health import OUTBOX, Health
from bot.ops.lanes import Lanes, pause_after
from bot.platforms.aloud import to_be_said
from bot.platforms.protocol import Delivery, Platform, TryLaterError, UndeliverableError
from bot.platforms.splitting import split_message, utf16_length
from engine.errors import EngineError
from engine.senses.voice import spoken
from storage.database import Database
from storage.repositories.queues import Parcel
from storage.store import Store

log = logging.getLogger(__name__)

GIVE_UP_SECONDS = 3 * 86_400
SPOKEN = "spoken:"  # before the handle on a voice message
LEAST_TRIES = 8  # whatever the clock says, since it may have leapt


class Courier:
    def __init__(self, db: Database, platforms: Mapping[str, Platform], health: Health) -> None:
        self._db = db
        self._platforms, self._health = platforms, health
        self._failures: dict[str, int] = {}
        self.lanes = Lanes(self._deliver_next, health, OUTBOX)

    def post(self, store: Store, message: Outgoing, user: str | None, aloud: str = "") -> None:
        """Queue it within the caller's transaction, in parts, so that a retry never repeats an earlier one.

        `user` is the one person whose words it may hold. None means that it may quote anyone. With the name of a
        voice as `aloud`, a voice message follows it.
        """
        for parcel, payload in store.outbox.waiting_in(message.place.chat) if message.rewrites else ():
            if (unsent := Outgoing.load(payload)).aloud and unsent.line == message.line:
                store.outbox.remove(parcel)
        if not message.text:  # a deletion
            store.outbox.add(message.place.chat, "", message.dump())
            return
        platform = self._platforms[message.place.platform]
        room = platform.max_length - utf16_length(message.voice.signature if message.voice else "") - 3 * message.quiet
        escaped = platform.escape(message.text, spoken=message.has_markup)
        *first, last = split_message(escaped, room, has_markup=message.has_markup)
        parts = [
            *(replace(message, text=text, buttons=(), file=None, form=None) for text in first),
            replace(message, text=last),
        ]
        for position, part in enumerate(parts):
            part = replace(part, replaces="" if position else part.replaces, part=position)
            store.outbox.add(message.place.chat, user, part.dump())
        for _ in store.lines.handles(message.line)[len(parts) :] if message.rewrites else ():  # it was longer before
            store.outbox.add(message.place.chat, user, replace(message, text="", buttons=(), part=len(parts)).dump())
        if aloud and (words := to_be_said(message.text, aloud)):
            last_part = Outgoing(message.place, words, line=message.line, part=len(parts), aloud=aloud)
            store.outbox.add(message.place.chat, user, last_part.dump())

    async def send_now(self, message: Outgoing) -> bool:
        """Past the chat's queue, for a short message that is of no use later. False if it did not arrive."""
        platform = self._platforms[message.place.platform]
        try:
            await platform.send(replace(message, text=platform.escape(message.text, spoken=message.has_markup)))
        except (TryLaterError, UndeliverableError):
            return False
        return True

    async def _deliver_next(self, chat: str) -> bool:
        async with self._db.locks.if_free(f"mail {chat}") as ours:
            return ours and await self._deliver(chat)

    async def _deliver(self, chat: str) -> bool:
        parcel = await self._db.read(lambda store: store.outbox.first(chat))
        if parcel is None:
            return False
        message = replace(Outgoing.load(parcel.payload), key=_key_of(parcel))
        if self._db.backend.shared and not self._platforms[message.place.platform].serves(message.place):
            return False
        if message.rewrites:
            handles = await self._db.read(lambda store: store.lines.handles(message.line))
            message = replace(message, replaces="".join(handles[message.part : message.part + 1]))
        delivery = None
        try:
            if chat != message.place.chat:  # its id has changed since, and its messages' ids with it
                message = replace(message, place=replace(message.place, chat=chat), replaces="")
            delivery = await self._send(message, parcel)
        except TryLaterError as error:
            failures = self._failures[chat] = self._failures.get(chat, 0) + 1
            if failures < LEAST_TRIES or time.time() - parcel.created_at <= GIVE_UP_SECONDS:
                log.warning("A message to %s must wait: %s", chat, error)
                await asyncio.sleep(error.seconds or pause_after(failures))
                return True
            log.warning("A message to %s was dropped, after three days: %s", chat, error)
        except UndeliverableError as error:
            log.warning("A message to %s was dropped: %s", chat, error)
        self._failures.pop(chat, None)
        return await self._db.write_in([chat], _done_with, parcel.id, chat, message, delivery)

    async def _send(self, message: Outgoing, parcel: Parcel) -> Delivery | None:
        platform = self._platforms[message.place.platform]
        if message.aloud:
            try:
                sound = await spoken(message.text, message.aloud)
            except EngineError as error:  # its text has arrived
                self._health.alert("the voice", error)
                return None
            if await self._db.read(lambda store: store.outbox.first(message.place.chat)) != parcel:
                return None  # it was withdrawn meanwhile
            sent = await platform.send_voice(message, sound)
            return replace(sent, handle=sent.handle and SPOKEN + sent.handle)
        if message.replaces.startswith(SPOKEN):  # which cannot be edited
            deleted = await platform.send(replace(message, text="", replaces=message.replaces.removeprefix(SPOKEN)))
            return await platform.send(replace(message, replaces="")) if message.text else deleted
        return await platform.send(message) if message.text or message.replaces else None


def _key_of(parcel: Parcel) -> str:
    """With its time, because ids come round again after a restore."""
    return hashlib.sha256(f"{parcel.id} {parcel.created_at}".encode()).hexdigest()[:24]


def _done_with(store: Store, parcel: int, chat: str, message: Outgoing, delivery: Delivery | None) -> bool:
    """Whether the chat has more."""
    if message.line and delivery:
        store.lines.note_delivery(message.line, message.part, delivery.key, delivery.handle if message.text else "")
    store.outbox.remove(parcel)
    return store.outbox.first(chat) is not None
