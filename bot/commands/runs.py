"""Runs the commands in the inbox, each once: what a command changes is committed with its answer."""

from dataclasses import dataclass, replace
from functools import partial

from bot.commands import MENU, answer_to
from bot.commands.command import Answer
from bot.menu import AnyMenu
from bot.messages import Incoming, Outgoing, Place
from bot.services import Services
from storage.store import Store

ANSWERED_IN_PRIVATE = "I've answered in private. If nothing arrives, start a private chat with me, then ask again."


@dataclass
class CommandRuns:
    services: Services
    menu: AnyMenu = MENU

    async def run(self, item: int, message: Incoming) -> bool:
        db, courier, settle = self.services.db, self.services.courier, partial(self._settle, item, message)
        async with db.locks.if_free(f"command {item}") as ours:
            if not ours or not await db.read(lambda store: store.inbox.are_waiting([item], "command")):
                return False
            answer = await answer_to(message, self.services, settle)
            if answer.form and message.whispers:  # Discord opens a form only within three seconds of the command
                form = Outgoing(message.place, answer.text, message.message_id, None, message.sender, form=answer.form)
                answer = Answer("") if await courier.send_now(form) else answer
            if not answer.is_posted:
                await db.write(settle, answer)
        for outgoing in (*_mail(message, answer), *answer.then):
            courier.lanes.wake(outgoing.place.chat)
        return True

    def _settle(self, item: int, message: Incoming, store: Store, answer: Answer) -> None:
        store.inbox.settle([item], "answered")
        for outgoing in _mail(message, answer):
            self.services.courier.post(store, outgoing, None if answer.quotes_others else message.sender)
        for outgoing in answer.then:
            self.services.courier.post(store, outgoing, message.sender)


def _mail(message: Incoming, answer: Answer) -> list[Outgoing]:
    place, to = message.place, message.message_id
    command, _ = MENU.look_up(message)
    hidden = answer.private or (message.whispers and not (command and command.public))
    only_for = message.sender if hidden else ""
    here = Outgoing(place, answer.text, to, None, only_for, answer.buttons, answer.file, answer.form, answer.marked)
    if answer.private and not (place.private or message.whispers):
        direct = replace(here, place=Place(message.sender, private=True), reply_to="")
        return [direct, Outgoing(place, ANSWERED_IN_PRIVATE, to)]
    return [here] if answer.text else []
