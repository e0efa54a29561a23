"""Looking through the chats that the bot is in."""

from dataclasses import dataclass

from bot.actions.rights import Actor, require_owner, require_sight, sees_private_chats
from bot.chat.choices import Choices, choices_in
from bot.config.settings import Settings
from bot.errors import UserError
from bot.messages import Place
from bot.personas.library import cast_at, cast_ids, choice_for, names_of
from storage.repositories.chats import Manner
from storage.repositories.directory import KnownChat, Person
from storage.repositories.personas import PersonaVersion
from storage.store import Store

PAGE, PEOPLE, THREADS = 40, 50, 20


@dataclass(frozen=True)
class Listing:
    chats: list[tuple[KnownChat, str]]  # each with who speaks there
    has_more: bool
    private_chats: int
    shows_private: bool


@dataclass(frozen=True)
class Overview:
    place: Place
    cast: list[PersonaVersion]
    is_cast: bool
    is_locked: bool
    manner: Manner
    choices: Choices
    threads: list[str]  # with a conversation, the chat itself first
    people: list[Person]


def listing(store: Store, actor: Actor, search: str, page: int, settings: Settings) -> Listing:
    require_owner(actor, "list the chats")
    private_too = sees_private_chats(actor, settings)
    found = store.directory.chats(search, page * PAGE, PAGE + 1, private_too=private_too)
    chats = [(chat, names_of(cast_at(store, _place_of(chat)))) for chat in found[:PAGE]]
    return Listing(chats, len(found) > PAGE, store.directory.private_chats(), private_too)


def place_named(store: Store, actor: Actor, chat: str, settings: Settings) -> Place:
    require_owner(actor, "look at a chat")
    if not (known := store.directory.chat(chat)):
        raise UserError("There is no such chat.")
    require_sight(actor, place := _place_of(known), settings)
    return place


def overview(store: Store, actor: Actor, chat: str, settings: Settings) -> Overview:
    place = place_named(store, actor, chat, settings)
    speaking = cast_at(store, place), bool(cast_ids(store, place)), choice_for(store, place).locked
    threads = list(dict.fromkeys(["", *store.directory.threads(chat, THREADS)]))
    chosen = store.chats.manner(chat), choices_in(store, chat, settings)
    return Overview(place, *speaking, *chosen, threads, store.directory.people(chat, PEOPLE))


def _place_of(chat: KnownChat) -> Place:
    return Place(chat.id, chat.private, server=chat.server, title=chat.title)
