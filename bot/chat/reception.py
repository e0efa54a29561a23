"""The platforms' one way in. A message is committed here, then handed to a command or a turn."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from typing import Any

from bot.chat import amending
from bot.chat.admission import ALWAYS_OPEN, Admission
from bot.chat.safety import is_acted_self_harm
from bot.chat.sessions import Sessions
from bot.chat.streaming import chats_with_previews
from bot.chat.transcript import overhear
from bot.chat.warming import warm
from bot.commands import answer_to, look_up
from bot.commands.command import Answer
from bot.errors import UserError
from bot.messages import Incoming, Outgoing, Place
from bot.services import Services
from storage.repositories.queues import Waiting
from storage.store import Store

log = logging.getLogger(__name__)

# Where the bot looks for what it missed. Live messages wait meanwhile, and Discord allows 50 requests a second.
ACTIVE_SECONDS = 30 * 86_400
ACTIVE_CHATS = 500
ANSWERED_IN_PRIVATE = "I've answered in private. If nothing arrives, start a private chat with me, then ask again."


class Reception:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._db = services.db
        self._admission = Admission(services)
        self._sessions = Sessions(services)
        self._slow_work: set[asyncio.Task[None]] = set()

    async def accept(self, message: Incoming, bookmark: str = "") -> None:
        message = message.well_formed()
        item, has_notice = await self._db.write_in({message.place.chat, message.sender}, self._admit, message, bookmark)
        if has_notice:
            self._services.courier.lanes.wake(message.place.chat)
        if item is None:
            return
        if message.command:
            await self._start_command(item, message)
        else:
            self._sessions.lanes.wake(message.place.chat)

    async def edited(self, message: Incoming) -> None:
        def edit(store: Store, message: Incoming) -> None:
            if self._admission.may_speak(store, message):
                amending.edit(store, message)

        await self._db.write_in({message.place.chat, message.sender}, edit, message.well_formed())

    async def deleted(self, keys: Sequence[str]) -> None:
        def known(store: Store) -> list[str]:
            return [key for key in keys if store.inbox.has(key) or store.lines.with_key(key)]

        # Among the writes, so that it comes after the message itself. Most are none of the bot's, and lock nothing.
        for key in await self._db.write_in(["deletions"], known):
            await self._db.write(amending.delete, key)

    async def resume(self, commands_older_than: float = 0) -> None:
        """Take up whatever is unfinished on this run's platforms."""

        def is_ours(chat: str) -> bool:
            return chat.partition(":")[0] in self._services.platforms

        commands, turns, mail = await self._db.read(
            lambda store: (
                store.inbox.waiting("command"),
                store.inbox.waiting_chats() + chats_with_previews(store),
                store.outbox.chats(),
            )
        )
        for item in commands:
            if is_ours(item.chat_id) and time.time() - item.received_at >= commands_older_than:
                await self._start_command(item.id, Incoming.load(item.payload))
        for chat in await self._db.locks.untaken("turn", list(filter(is_ours, turns))):
            self._sessions.lanes.start(chat)
        for chat in await self._db.locks.untaken("mail", list(filter(is_ours, mail))):
            self._services.courier.lanes.start(chat)

    async def left_off(self, bookmark: str, platform: str) -> tuple[str, list[Place]]:
        since = time.time() - ACTIVE_SECONDS
        last, places = await self._db.read(
            lambda store: (store.state.get(f"bookmark {bookmark}"), store.chats.active(platform, since, ACTIVE_CHATS))
        )
        return last or "", [Place(chat, private, thread, address=address) for chat, private, thread, address in places]

    async def keep_address(self, place: Place) -> None:
        await self._db.write(lambda store: store.chats.set_address(place.chat, place.address))

    async def idle(self) -> None:
        """Wait until everything accepted so far is answered and delivered."""
        while waiting := [task for task in self._slow_work if not task.done()]:
            await asyncio.gather(*waiting)
        await self._sessions.lanes.idle()
        await self._services.courier.lanes.idle()

    async def stop(self) -> None:
        for task in self._slow_work:
            task.cancel()
        await self._sessions.lanes.stop()
        await self._services.courier.lanes.stop()

    async def move_chat(self, old: str, new: str) -> None:
        await self._db.write(lambda store: store.chats.move(old, new))
        self._sessions.lanes.wake(new)
        self._services.courier.lanes.wake(new)

    async def options(self, kind: str) -> list[str]:
        if kind == "engine":
            return list(self._services.settings.engines)
        return list(await self._db.read(lambda store: store.personas.listed()))

    async def avatar(self, version_id: int) -> bytes | None:
        return await self._db.read(lambda store: store.personas.avatar(version_id))

    def connected(self, platform: str, name: str) -> None:
        self._services.health.platforms[platform] = f"connected as {name}"
        self._services.health.up(platform)
        log.info("%s is connected as %s.", platform.title(), name)

    def disconnected(self, platform: str, cause: str) -> None:
        self._services.health.platforms[platform] = "down, and trying again"
        self._services.health.down(platform, cause)

    def alert(self, work: str, cause: str) -> None:
        self._services.health.alert(work, UserError(cause))

    def _admit(self, store: Store, message: Incoming, bookmark: str) -> tuple[int | None, bool]:
        """The message's inbox id if it has work waiting, and whether a notice went out."""
        chat = message.place.chat
        is_for_the_bot = self._admission.is_for_the_bot(store, message)
        if not (is_for_the_bot or self._admission.overhears(store, message)) or store.inbox.has(message.key):
            return None, False
        if bookmark:
            store.state.set(f"bookmark {bookmark}", message.message_id)
        original = store.inbox.find(message.stands_for) if message.stands_for else None
        was_admitted = bool(original and original[1] == "turn")
        if message.stands_for and not amending.take_the_place_of_original(store, message):
            return None, False
        if not is_for_the_bot:
            store.users.ensure(message.sender)
            overhear(store, message)
            return None, False
        if message.expired and message.command and message.command[0] not in ALWAYS_OPEN:
            store.inbox.add(message.key, chat, message.sender, "expired")
            return None, False
        sender = store.users.standing(message.sender)
        if not was_admitted and (refusal := self._admission.refusal(store, message, sender)):
            store.inbox.add(message.key, chat, message.sender, "refused")
            if refusal.notice:
                notice = Outgoing(message.place, refusal.notice, message.message_id)
                self._services.courier.post(store, notice, message.sender)
            return None, bool(refusal.notice)
        if not sender.known:
            store.users.ensure(message.sender)
        store.chats.ensure(chat, message.place.private, message.place.address)
        state: Waiting = "command" if message.command else "turn"
        item = store.inbox.add(message.key, chat, message.sender, state, message.dump(), message.place.thread)
        if (
            needs_note := state == "turn"
            and not was_admitted
            and is_acted_self_harm(message.text)
            and store.chats.manner(chat).role_play
        ):
            note = Outgoing(message.place, self._services.settings.safety.self_harm_reply, quiet=True)
            self._services.courier.post(store, note, message.sender)
        return item, needs_note

    async def _start_command(self, item: int, message: Incoming) -> None:
        """A quick command finishes before the next message is taken, so that a swap holds for that message."""
        command, _ = look_up(message)
        if command and command.slow:
            self._aside(self._run_command(item, message))
        else:
            await self._run_command(item, message)

    def _aside(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._slow_work.add(task)
        task.add_done_callback(self._slow_work.discard)

    async def _run_command(self, item: int, message: Incoming) -> None:
        async with self._db.locks.if_free(f"command {item}") as ours:
            if not ours or not await self._db.read(lambda store: store.inbox.are_waiting([item], "command")):
                return
            answer = await answer_to(message, self._services)
            if answer.form and message.whispers:  # Discord opens a form only within three seconds of the command
                form = Outgoing(message.place, answer.text, message.message_id, None, message.sender, form=answer.form)
                answer = Answer("") if await self._services.courier.send_now(form) else answer
            for chat in await self._db.write(self._settle_command, item, message, answer):
                self._services.courier.lanes.wake(chat)
        command, _ = look_up(message)
        if command and command.swaps:
            self._aside(warm(self._services, message.place, others=message.place.platform != "terminal"))
        if command and command.starts_turn:
            self._sessions.lanes.wake(message.place.chat)

    def _settle_command(self, store: Store, item: int, message: Incoming, answer: Answer) -> list[str]:
        """Returns the chats that have mail."""
        store.inbox.settle([item], "answered")
        place, to = message.place, message.message_id
        command, _ = look_up(message)
        hidden = answer.private or (message.whispers and not (command and command.public))
        only_for = message.sender if hidden else ""
        here = Outgoing(place, answer.text, to, None, only_for, answer.buttons, answer.file, answer.form, answer.marked)
        mail = [here] if answer.text else []
        if answer.private and not (place.private or message.whispers):
            direct = replace(here, place=Place(message.sender, private=True), reply_to="")
            mail = [direct, Outgoing(place, ANSWERED_IN_PRIVATE, to)]
        for outgoing in mail:
            self._services.courier.post(store, outgoing, None if answer.quotes_others else message.sender)
        for outgoing in answer.then:
            self._services.courier.post(store, outgoing, message.sender)
        return [outgoing.place.chat for outgoing in (*mail, *answer.then)]
