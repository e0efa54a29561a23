"""Who speaks where: one persona, or a cast."""

import re
import time
from dataclasses import replace

from bot.actions.rights import Actor, require_charge, require_member, require_owner
from bot.chat import transcript
from bot.chat.cast import MAX_CAST
from bot.chat.choices import choices_in
from bot.config.settings import ID_PATTERN, Settings
from bot.errors import UserError
from bot.messages import Incoming, Place
from bot.personas.library import DEFAULT_SCOPE, cast_at, cast_ids, choice_for, conversations_at, find
from storage.repositories.personas import PersonaVersion
from storage.store import Store

EVERY_CHAT = "all"
RESET_REACTS_SECONDS = 120  # a reset this soon after a reply is taken to be about it


def meet(store: Store, actor: Actor, place: Place) -> list[PersonaVersion]:
    """Who speaks here, of which the chat then needs no further notice."""
    require_member(actor, place)
    if len(cast := cast_at(store, place)) == 1:
        store.chats.announce(place.chat, choice_for(store, replace(place, thread="")).persona_id)
    return cast


def choose(store: Store, actor: Actor, place: Place, name: str, scope: str = "") -> PersonaVersion:
    """`scope` is "channel", "server", or empty for just this place."""
    require_charge(actor, place, "change its persona")
    version, chosen_for = find(store, name), replace(place, thread="") if scope else place
    _require_unlocked(store, place, *([place.server, DEFAULT_SCOPE] if scope == "server" else []))
    if scope != "server" and store.stages.cast(place.chat, chosen_for.thread):
        raise UserError("A cast plays there. Change it with /cast add and /cast remove, or end it with /cast clear.")
    store.chats.choose(place.server if scope == "server" else chosen_for.scope, version.persona_id)
    _note_told(store, actor)
    return version


def swap(store: Store, actor: Actor, name: str, target: Place | str, *, locked: bool = False) -> PersonaVersion:
    """`target` is a place, an id, DEFAULT_SCOPE or EVERY_CHAT."""
    require_owner(actor, "swap a persona")
    version = find(store, name)
    if target == EVERY_CHAT:
        store.chats.clear_choices()
        target = DEFAULT_SCOPE
    if isinstance(target, str) and target != DEFAULT_SCOPE and not re.match(ID_PATTERN, target):
        raise UserError(
            f'"{target[:40]}" is not an id. Ids look like telegram:123 or discord:456; /whoami prints them.'
        )
    place = Place(target, private=False) if isinstance(target, str) else target
    store.chats.choose(place.scope, version.persona_id, locked=locked)
    store.stages.set_cast(place.chat, place.thread, ())
    _note_told(store, actor)
    return version


def set_cast(store: Store, actor: Actor, place: Place, members: list[PersonaVersion]) -> None:
    require_charge(actor, place, "change its cast")
    ids, names = [one.persona_id for one in members], [one.name.casefold() for one in members]
    if set(ids) - set(cast_ids(store, place)):
        _require_unlocked(store, place)
    if len(ids) > MAX_CAST:
        raise UserError(f"A cast has at most {MAX_CAST} characters. Take one out first.")
    if twin := next((one.name for one in members if names.count(one.name.casefold()) > 1), None):
        raise UserError(f"The cast has another {twin}, and people could not call them apart.")
    store.stages.set_cast(place.chat, place.thread, ids)
    if not ids and cast_ids(store, place):  # or a thread would have its channel's cast again
        store.chats.choose(place.scope, choice_for(store, place).persona_id)


def join_cast(store: Store, actor: Actor, place: Place, name: str) -> PersonaVersion:
    version, members = find(store, name), _members(store, actor, place)
    if version in members:
        raise UserError(f"{version.name} is in the cast already.")
    set_cast(store, actor, place, [*members, version])
    return version


def leave_cast(store: Store, actor: Actor, place: Place, name: str) -> PersonaVersion:
    version, members = find(store, name), _members(store, actor, place)
    if version not in members:
        raise UserError(f"{version.name} is not in the cast. /cast list shows who is.")
    set_cast(store, actor, place, [one for one in members if one != version])
    return version


def end_cast(store: Store, actor: Actor, place: Place) -> None:
    if not _members(store, actor, place):
        raise UserError("There is no cast here.")
    set_cast(store, actor, place, [])


def enter(store: Store, actor: Actor, place: Place, version: PersonaVersion, settings: Settings) -> int | None:
    """The line of a castmate's greeting, which the others hear. None if it has none, or picks up where it left off."""
    require_charge(actor, place, "change its cast")
    if store.conversations.find(place.chat, place.thread, version.persona_id):
        return None
    others, zone = conversations_at(store, place), choices_in(store, place.chat, settings).zone
    if not (greeting := transcript.open_conversation(store, version, place, actor.id, actor.name, zone)[1]):
        return None
    transcript.pass_on(store, greeting, others)
    return greeting


def reset(store: Store, actor: Actor, place: Place) -> list[PersonaVersion]:
    """Returns those who start afresh."""
    require_charge(actor, place, "reset it")
    waiting = store.inbox.waiting("turn", place.chat)  # answered now, they would open the fresh conversation
    here = [one.id for one in waiting if Incoming.load(one.payload).place.thread == place.thread]
    store.inbox.settle(here, "expired")
    store.chats.drop_overheard(place.chat, place.thread)
    for conversation in conversations_at(store, place):
        last = [message.id for message in store.conversations.latest(conversation)[-1:]]
        store.replies.note_reaction(last, "reset", since=time.time() - RESET_REACTS_SECONDS)
        store.conversations.close(conversation)
    return cast_at(store, place)


def _members(store: Store, actor: Actor, place: Place) -> list[PersonaVersion]:
    require_charge(actor, place, "change its cast")
    return list(map(store.personas.latest, cast_ids(store, place)))


def _require_unlocked(store: Store, place: Place, *above: str) -> None:
    """A lock on a server or a channel holds in all that is within it, whatever that chose before."""
    around = (store.chats.choice(scopes) for scopes in (above, [place.server], [place.chat]) if scopes)
    if any(choice and choice.locked for choice in (choice_for(store, place), *around)):
        raise UserError("An owner has locked the persona here. A swap without a lock frees it again.")


def _note_told(store: Store, actor: Actor) -> None:
    """The chat that asked needs no further notice of the change. Others get one with their next reply."""
    if (place := actor.place) and not (place.thread or cast_ids(store, place)):
        store.chats.announce(place.chat, choice_for(store, place).persona_id)
