"""How a character behaves in one chat: when it speaks, how it replies, and what it is told of the scene."""

from bot.actions.rights import Actor, require_admin, require_charge, require_member, require_owner, require_person
from bot.chat.choices import choices_in
from bot.config.settings import Settings, zone_named
from bot.errors import FieldError, UserError
from bot.messages import Place
from bot.services import Services
from engine.checks.word_lists import is_offensive
from engine.senses import voice
from storage.repositories.stages import AUTHOR
from storage.store import Store

MAX_NOTE_CHARACTERS = 500
AUTO = "auto"
CHOICES = {
    "mode": ("addressed", "name", "always"),
    "length": ("short", "medium", "long", AUTO),
    "filter": ("strict", "swearing", "off"),
    "guard": ("on", "watch", "off"),
}


def choose(store: Store, actor: Actor, place: Place, name: str, chosen: str, settings: Settings) -> None:
    """One of `CHOICES`."""
    require_charge(actor, place, f"set its {name}")
    if name == "mode" and place.private:
        raise UserError("The mode is for groups and channels. In a private chat I answer every message.")
    if (name, chosen) == ("filter", "off") and place.private and settings.safety.filter:
        require_owner(actor, "turn the filter off in a private chat")  # it is they who answer for what is said there
    if chosen not in CHOICES[name]:
        *others, last = CHOICES[name]
        raise FieldError({name: f"The {name} is {', '.join(others)} or {last}."})
    store.chats.set_manner(place.chat, **{name: "" if chosen == AUTO else chosen})


def set_timezone(store: Store, actor: Actor, place: Place, typed: str) -> None:
    require_charge(actor, place, "set its time zone")
    try:
        store.chats.set_manner(place.chat, timezone="" if typed.lower() in (AUTO, "") else zone_named(typed))
    except ValueError as error:
        advice = "Give a large city near you, or a name like Europe/Berlin."
        raise FieldError({"timezone": f"{str(error).strip()} {advice}"}) from None


def set_role_play(store: Store, actor: Actor, place: Place, is_on: bool) -> None:
    require_charge(actor, place, "mark it as role-play")
    store.chats.set_manner(place.chat, role_play=is_on)


def set_speaking(store: Store, actor: Actor, place: Place, is_on: bool) -> None:
    require_charge(actor, place, "have its replies spoken")
    if is_on and not voice.is_installed():
        raise FieldError({"speaks": voice.NOT_INSTALLED})
    store.chats.set_manner(place.chat, speaks=is_on)


async def set_following(services: Services, actor: Actor, place: Place, is_on: bool) -> None:
    """Turned off, it takes along what was overheard."""
    require_admin(actor, place.chat, "let the characters listen in")
    if place.private:
        raise UserError("Following is for groups and channels. In a private chat I hear every message.")
    await services.db.write(lambda store: store.chats.set_manner(place.chat, follows=is_on))
    if not is_on:
        dropped = await services.db.write(lambda store: store.chats.drop_overheard(place.chat))
        services.in_flight.stop_in(dropped)
        await services.forget(dropped)


def authors_note(store: Store, actor: Actor, place: Place, text: str | None, settings: Settings) -> str:
    """Sets it, unless `text` is None, and returns it."""
    require_charge(actor, place, "set the scene")
    return _note(store, actor, place, AUTHOR, text, settings)


def own_part(store: Store, actor: Actor, place: Place, text: str | None, settings: Settings) -> str:
    """The same for who the actor plays."""
    require_member(actor, place)
    require_person(actor, "A part")
    return _note(store, actor, place, actor.id, text, settings)


def _note(store: Store, actor: Actor, place: Place, about: str, text: str | None, settings: Settings) -> str:
    if text is not None:
        if len(text := " ".join(text.split())) > MAX_NOTE_CHARACTERS:
            raise UserError(
                f"That is {len(text):,} characters. Keep it to {MAX_NOTE_CHARACTERS}, since every reply reads it."
            )
        if is_offensive(text, choices_in(store, place.chat, settings).filter):
            raise UserError("That has a word which this chat's filter keeps out. Put it another way.")
        store.stages.set_note(place.chat, place.thread, about, actor.id, text)
    return store.stages.note(place.chat, place.thread, about)
