"""Shows a reply while it is being written.

A preview that stays in the chat is noted in the database. The whole reply takes its place; if none comes, because of a
failure, a reset or a kill, the chat's next turn or the next start withdraws it.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from bot.markup import unfinished
from bot.messages import UNKNOWN_PREVIEW, Outgoing, Place
from bot.platforms.protocol import TryLaterError, UndeliverableError
from bot.platforms.splitting import utf16_length
from bot.services import Services
from engine.api import Show
from storage.store import Store

log = logging.getLogger(__name__)

PREVIEW = "preview "  # and a chat's id: a state that holds the message which would withdraw the preview


@asynccontextmanager
async def streaming(services: Services, reply: Outgoing) -> AsyncIterator[Show | None]:
    """`reply` is all of the message but its text."""
    if not services.settings.replies.stream:
        yield None
        return
    stream = _Stream(services, reply)
    try:
        yield stream.show
    except asyncio.CancelledError:
        stream.cancel()
        raise
    finally:
        await stream.finish()


def take_over_preview(store: Store, chat: str, place: Place) -> str:
    """What the whole reply is to replace, if anything. `place` has the chat's id as it is now."""
    noted = store.state.get(PREVIEW + chat)
    if not noted or (preview := Outgoing.load(noted).replaces) == UNKNOWN_PREVIEW:
        return ""
    store.state.delete(PREVIEW + chat)
    return preview if place.chat == chat else ""


def has_preview(store: Store, chat: str) -> bool:
    return bool(store.state.get(PREVIEW + chat))


def withdraw_preview(store: Store, chat: str) -> bool:
    """Whether there was one."""
    if noted := store.state.get(PREVIEW + chat):
        store.state.delete(PREVIEW + chat)
        store.outbox.add(chat, "", noted)
    return bool(noted)


def withdraw_previews_for(store: Store, user: str) -> list[str]:
    """Before the mail that would have replaced them is deleted. Returns their chats."""
    mail = [(chat, Outgoing.load(payload)) for chat, payload in store.outbox.answering(user)]
    for chat, message in (edits := [(chat, message) for chat, message in mail if message.replaces]):
        store.outbox.add(chat, "", Outgoing(message.place, "", replaces=message.replaces).dump())
    return [chat for chat, _ in edits]


def chats_with_previews(store: Store) -> list[str]:
    return [key.removeprefix(PREVIEW) for key in store.state.starting_with(PREVIEW)]


class _Stream:
    def __init__(self, services: Services, reply: Outgoing) -> None:
        self._db, self._reply = services.db, reply
        self._platform = services.platforms[reply.place.platform]
        self._manner = self._platform.previews_in(reply.place)
        self._unshown = ""
        self._finished = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._broken = False

    def show(self, text: str) -> None:
        self._unshown = self._platform.escape(text, spoken=True)
        if not self._broken and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._catch_up())

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def finish(self) -> None:
        """Waits for a request that is under way, since its answer says which message to replace."""
        self._finished.set()
        await asyncio.gather(*filter(None, [self._task]), return_exceptions=True)

    async def _catch_up(self) -> None:
        try:
            while self._unshown and not self._finished.is_set():
                text, self._unshown = self._unshown, ""
                if utf16_length(unfinished(replace(self._reply, text=text).signed_text)) <= self._platform.max_length:
                    await self._preview(text)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._finished.wait(), self._manner.pause_seconds)
        except (TryLaterError, UndeliverableError) as error:  # another try might leave two
            log.info("The rest of a reply to %s is not streamed: %s", self._reply.place.chat, error)
            self._broken = True

    async def _preview(self, text: str) -> None:
        is_new = self._manner.stays and not self._reply.replaces
        if is_new and not await self._db.write_in([self._reply.place.chat], self._note, UNKNOWN_PREVIEW):
            return
        shown = await self._platform.preview(replace(self._reply, text=text))
        if is_new:
            self._reply = replace(self._reply, replaces=shown)
            await self._db.write_in([self._reply.place.chat], self._note, shown)

    def _note(self, store: Store, preview: str) -> bool:
        """False if a new preview would overtake mail that is still waiting."""
        place = self._reply.place
        if preview == UNKNOWN_PREVIEW and store.outbox.first(place.chat):
            return False
        store.state.set(PREVIEW + place.chat, Outgoing(place, "", replaces=preview).dump())
        return True
