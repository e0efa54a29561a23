"""The transaction in which a message or an edit arrives: it is queued, overheard, answered at once or passed over."""

import logging
import time
from dataclasses import dataclass, field, replace

from cachetools import TTLCache

from bot.chat import amending
from bot.chat.addressing import as_addressed
from bot.chat.admission import ALWAYS_OPEN, Admission
from bot.chat.self_harm import Risk
from bot.chat.transcript import overhear
from bot.messages import Incoming, Outgoing
from bot.services import Services
from storage.repositories.queues import Settled
from storage.repositories.quotes import Quoted
from storage.store import Store

log = logging.getLogger(__name__)

BOOKMARK = "bookmark "  # and an adapter's name for it: a state that holds the id of the last message that it saw
DATE_SECONDS = 2  # how far off a message's time may be
HELPED, HELPED_SECONDS = 10_000, 600


@dataclass(frozen=True)
class Taken:
    item: int | None = None  # the message's id in the inbox, if it has work waiting
    has_mail: bool = False
    settled: tuple[int, ...] = ()  # other messages, which need no reply any more


@dataclass(frozen=True)
class Intake:
    """A `risk` is None for a message that was not read for one."""

    services: Services
    admission: Admission
    _helped_at: TTLCache[tuple[str, str], float] = field(default_factory=lambda: TTLCache(HELPED, HELPED_SECONDS))

    def message(self, store: Store, message: Incoming, risk: Risk | None, bookmark: str) -> Taken:
        # Also past what is none of the bot's. After a restart that would be read again, under the settings of then.
        if bookmark and int(message.message_id) > int(store.state.get(BOOKMARK + bookmark) or 0):
            store.state.set(BOOKMARK + bookmark, message.message_id)
        message = as_addressed(store, message)
        is_for_the_bot = self.admission.is_for_the_bot(store, message, risk)
        if not (is_for_the_bot or self.admission.overhears(store, message)) or store.inbox.has(message.key):
            return Taken()
        original = store.inbox.find(message.stands_for) if message.stands_for else None
        if message.stands_for and not amending.take_the_place_of_original(store, message):
            return Taken()
        if original and original[1] == "turn" and is_for_the_bot:  # it was admitted when it was typed
            return Taken(self._queue(store, message))
        if is_for_the_bot:
            return self._admit(store, message, risk)
        if not message.expired:
            store.users.ensure(message.sender)
            overhear(store, message)
        return Taken()

    def edit(self, store: Store, message: Incoming, risk: Risk | None) -> Taken:
        message = as_addressed(store, message)
        if not (amending.is_known(store, message.key) and self.admission.may_speak(store, message)):
            return Taken()
        if refusal := self.admission.refusal_of_edit(message, risk):
            return Taken(has_mail=self._say(store, message, refusal.notice))
        is_for_the_bot = self.admission.is_for_the_bot(store, message, risk)
        if risk and is_for_the_bot and self._needs_help(store, message, risk):
            return self.withdraw_for_help(store, message, risk)
        amending.edit(store, message)
        return Taken()

    def withdraw_for_help(self, store: Store, message: Incoming, risk: Risk | None) -> Taken:
        """For a message that the bot has already, and that turns out to need the helpline."""
        if not (risk and self._needs_help(store, message, risk)):
            return Taken()
        taken = self._help(store, message, risk)
        amending.delete(store, message.key)
        return taken

    def help_with_perceived(self, store: Store, item: int, message: Incoming, risk: Risk) -> None:
        """For a voice note or a picture, whose words are known only once it waits. Nothing marks them as acted."""
        self._help(store, message, risk)
        store.inbox.settle([item], "answered")
        store.inbox.mark_plain(item, True)

    def _admit(self, store: Store, message: Incoming, risk: Risk | None) -> Taken:
        helpline, command = risk.helpline if risk else "", message.command[0] if message.command else ""
        if message.expired and not helpline and command not in ALWAYS_OPEN:
            if item := self._queue_for_risk(store, message):
                return Taken(item)
            log.info("A message in %s is not answered, since it was sent while the bot was away.", message.place.chat)
            _settle(store, message, "expired")
            return Taken()
        sender = store.users.standing(message.sender)
        refusal = self.admission.refusal(store, message, sender, risk)
        if refusal and not (helpline and refusal.notice == helpline):
            if not (item := self._queue_for_risk(store, message)):
                _settle(store, message, "refused")
            return Taken(item, has_mail=self._say(store, message, refusal.notice))
        if not (refusal or sender.known):
            store.users.ensure(message.sender)
        if not refusal:
            place = message.place
            store.chats.ensure(place.chat, place.private, place.address, place.title, place.server)
        if risk and (refusal or self._needs_help(store, message, risk)):
            store.inbox.mark_plain(_settle(store, message, "answered"), True)
            return self._help(store, message, risk)
        is_backlog = message.sent_at + DATE_SECONDS < self._helped_at.get((message.place.chat, message.sender), 0)
        if not command and (is_backlog or (message.place.chat, message.album) in self._helped_at):
            _settle(store, message, "merged")  # the rest of a backlog or an album, which the helpline has answered
            return Taken()
        if helpline:
            self.services.courier.post(store, Outgoing(message.place, helpline, quiet=True), message.sender)
        return Taken(self._queue(store, message), has_mail=bool(helpline))

    def _needs_help(self, store: Store, message: Incoming, risk: Risk) -> bool:
        return bool(risk.helpline) and not (risk.is_acted and store.chats.manner(message.place.chat).role_play)

    def _help(self, store: Store, message: Incoming, risk: Risk) -> Taken:
        """It answers their waiting messages too, since the character must not follow it with a quip."""
        waiting = store.inbox.waiting("turn", message.place.chat)
        theirs = tuple(item.id for item in waiting if Incoming.load(item.payload).sender == message.sender)
        store.inbox.settle(theirs, "merged")
        for whom in filter(None, (message.sender, message.album)):
            self._helped_at[message.place.chat, whom] = time.time()
        return Taken(has_mail=self._say(store, message, risk.helpline), settled=theirs)

    def _queue_for_risk(self, store: Store, message: Incoming) -> int | None:
        if not self.admission.may_be_heard(store, message):
            return None
        return self._queue(store, replace(message, only_for_risk=True))

    def _queue(self, store: Store, message: Incoming) -> int:
        """What it quotes is stored apart, under the person whose words those are."""
        place, quote = message.place, message.quote
        message = replace(message, media=()) if message.command else message
        kept = replace(message, quote=quote and replace(quote, text="", author=""))
        item = store.inbox.add(
            message.key, place.chat, message.sender, "command" if message.command else "turn", kept.dump(), place.thread
        )
        if quote and quote.text and not message.command:
            user = next((said.user_id for said in store.lines.with_key(quote.key)), quote.sender)
            store.quotes.add(item, Quoted(quote.key, user, quote.own, quote.author, quote.text))
        return item

    def _say(self, store: Store, message: Incoming, text: str) -> bool:
        if text:
            self.services.courier.post(store, Outgoing(message.place, text, message.message_id), message.sender)
        return bool(text)


def _settle(store: Store, message: Incoming, state: Settled) -> int:
    return store.inbox.add(message.key, message.place.chat, message.sender, state, thread=message.place.thread)
