"""Which persona speaks, and starting afresh with it."""

import json
import re
import threading
import time
from dataclasses import replace

from cachetools import LRUCache, cached

from bot.commands.casting import entrance, require_unlocked
from bot.commands.command import Answer, Call, Command, Option, Role, greeted, in_transaction, read_only
from bot.config.settings import ID_PATTERN
from bot.errors import UserError
from bot.messages import Button, Incoming
from bot.personas.library import (
    DEFAULT_SCOPE,
    cast_at,
    cast_ids,
    choice_for,
    conversations_at,
    find,
    names_of,
)
from storage.repositories.personas import PersonaVersion
from storage.store import Store

MAX_BUTTONS = 25  # what one Discord message holds
SUMMARY_CHARACTERS, KEPT_SUMMARIES = 80, 20_000
RESET_REACTS_SECONDS = 120  # a reset this soon after a reply is taken to be about it
PERSONA = Option("name", "Which persona", completes="persona")


@read_only
def personas(store: Store, call: Call) -> Answer:
    current = f"{names_of(cast := cast_at(store, call.place))} {'speak' if cast[1:] else 'speaks'}"
    listed = store.personas.newest_listed()
    lines = [f"{slug} - {_summary(store, version, made)}" for slug, _, version, made in listed]
    buttons = tuple(Button(name, f"/persona {slug}") for slug, name, *_ in listed[:MAX_BUTTONS])
    return Answer("\n".join([f"{current} here. Choose with /persona NAME:", *lines]), buttons)


async def persona(call: Call) -> Answer:
    return await (_choose if call.args else personas)(call)


@in_transaction
def _choose(store: Store, call: Call) -> Answer:
    words = call.args.split()
    call.require_charge_of_chat("change its persona")
    place, scope = call.place, _take(words, "server|channel") if call.place.server else ""
    version = find(store, " ".join(words))
    require_unlocked(store, place, *([place.server, DEFAULT_SCOPE] if scope == "server" else []))
    if scope == "server":
        store.chats.choose(place.server, version.persona_id)
        return _told(store, call, f"{version.name} now speaks in this server's channels that have made no choice.")
    chosen_for = replace(place, thread="") if scope else place
    if store.stages.cast(place.chat, chosen_for.thread):
        raise UserError("A cast plays there. Change it with /cast add and /cast remove, or end it with /cast clear.")
    store.chats.choose(chosen_for.scope, version.persona_id)
    if chosen_for != place:
        return Answer(f"{version.name} now speaks in this channel, and in its threads that have made no choice.")
    return _introduce(store, call, version)


@in_transaction
def swap(store: Store, call: Call) -> Answer:
    words = call.args.split()
    confirmed, locked = _take(words, "confirm"), _take(words, "lock")
    target = _take(words, r"default|all|\S+:\S+|-?\d{5,}")
    version = find(store, " ".join(words))
    lock_note = " It is locked until the next /swap." if locked else ""
    if target == "all" and not confirmed:
        confirm = Button("Yes, every chat", f"/swap {version.slug} all {'lock ' if locked else ''}confirm")
        return Answer(f"This makes {version.name} speak in every chat, whatever it chose before. Go on?", (confirm,))
    if target == "all":
        store.chats.clear_choices()
    elif target not in ("", DEFAULT_SCOPE) and not re.match(ID_PATTERN, target):
        raise UserError(
            f'"{target[:40]}" is not an id. Ids look like telegram:123 or discord:456; /whoami prints them.'
        )
    store.chats.choose(
        DEFAULT_SCOPE if target == "all" else target or call.place.scope, version.persona_id, locked=bool(locked)
    )
    store.stages.set_cast(target or call.place.chat, "" if target else call.place.thread, ())
    if not target:
        return _introduce(store, call, version, lock_note)
    where = {"all": "every chat", DEFAULT_SCOPE: "every chat that has made no choice"}.get(target, target)
    return _told(store, call, f"{version.name} now speaks in {where}.{lock_note}")


@in_transaction
def reset(store: Store, call: Call) -> Answer:
    call.require_charge_of_chat("reset it")
    # Answered now, they would open the fresh conversation.
    waiting = store.inbox.waiting("turn", call.place.chat)
    store.inbox.settle(
        [one.id for one in waiting if Incoming.load(one.payload).place.thread == call.place.thread], "expired"
    )
    store.chats.drop_overheard(call.place.chat, call.place.thread)
    for conversation in conversations_at(store, call.place):
        last = [message.id for message in store.conversations.latest(conversation)[-1:]]
        store.replies.note_reaction(last, "reset", since=time.time() - RESET_REACTS_SECONDS)
        store.conversations.close(conversation)
    cast, advice = cast_at(store, call.place), "afresh here. To delete what is stored, use /forget."
    if len(cast) == 1:
        return greeted(store, f"{cast[0].name} starts {advice}\n", cast[0], call)
    greetings = tuple(mail for version in cast for mail in entrance(store, call, version))
    return Answer(f"{names_of(cast)} start {advice}", then=greetings)


@cached(LRUCache(KEPT_SUMMARIES), key=lambda _, *version: version, lock=threading.Lock())
def _summary(store: Store, version: int, made: float) -> str:
    """A version never changes, and its document may be megabytes. After a restore its id may be another's."""
    return str(json.loads(store.personas.version(version).document)["facts"][0][:SUMMARY_CHARACTERS])


def _introduce(store: Store, call: Call, version: PersonaVersion, note: str = "") -> Answer:
    news = f"{version.name} speaks {'in this thread' if call.place.thread else 'here'} now.{note}\n"
    answer = _told(store, call, f"{news}You pick up where you left off.")
    return answer if conversations_at(store, call.place) else greeted(store, news, version, call)


def _told(store: Store, call: Call, text: str) -> Answer:
    """This chat needs no further notice of the change. Others get one with their next reply."""
    if not (call.place.thread or cast_ids(store, call.place)):
        store.chats.announce(call.place.chat, choice_for(store, call.place).persona_id)
    return Answer(text)


def _take(words: list[str], pattern: str) -> str:
    """Remove the last word if it matches, unless it is all that is left of the name."""
    if len(words) > 1 and re.fullmatch(pattern, words[-1], re.IGNORECASE):
        head, colon, rest = words.pop().partition(":")
        return head.lower() + colon + rest
    return ""


COMMANDS = [
    Command("personas", "List the characters", personas),
    Command(
        "persona",
        "Choose who speaks here (in a group: admins)",
        persona,
        options=(
            PERSONA,
            Option("scope", "Set it for this thread's channel, or the whole server", choices=("channel", "server")),
        ),
        public=True,
        swaps=True,
    ),
    Command("reset", "Start this conversation afresh (in a group: admins)", reset, public=True),
    Command(
        "swap",
        "Set the persona of this chat, another, the default or all",
        swap,
        Role.OWNER,
        (
            Option("name", "Which persona", required=True, completes="persona"),
            Option("target", "An id from /whoami, default or all"),
            Option("lock", "Stop /persona from changing it", choices=("lock",)),
        ),
        swaps=True,
    ),
]
