"""Who may do what. Nothing else decides it."""

from dataclasses import dataclass

from bot.config.settings import Settings
from bot.errors import UserError
from bot.menu import Role
from bot.messages import Incoming, Place
from bot.services import Services
from storage.store import Store


class RefusedError(UserError):
    """It could be done, but not by this person."""


@dataclass(frozen=True)
class Actor:
    id: str
    name: str
    role: Role
    place: Place | None = None  # where they ask, and so where they may be an admin. The dashboard is no place
    anonymous: bool = False

    def is_in(self, chat: str) -> bool:
        return self.place is not None and self.place.chat == chat


OPERATOR = Actor("terminal:owner", "Owner", Role.OWNER, Place("terminal:owner", private=True))  # runs the CLI


def sender_of(store: Store, services: Services, message: Incoming) -> Actor:
    role = Role.OWNER if services.is_owner(store, message.sender) else Role.ADMIN if message.admin else Role.USER
    return Actor(message.sender, message.sender_name, role, message.place, message.anonymous)


def require_role(actor: Actor, role: Role, doing: str) -> None:
    if actor.role < role:
        who = "the bot's owners" if role == Role.OWNER else "a group's admins and the bot's owners"
        raise RefusedError(f"Only {who} can {doing}.")


def require_owner(actor: Actor, doing: str) -> None:
    require_role(actor, Role.OWNER, doing)


def is_admin_of(actor: Actor, chat: str) -> bool:
    return actor.role == Role.OWNER or (actor.role == Role.ADMIN and actor.is_in(chat))


def require_admin(actor: Actor, chat: str, doing: str) -> None:
    if not is_admin_of(actor, chat):
        raise RefusedError(f"Only a group's admins and the bot's owners can {doing}.")


def require_charge(actor: Actor, place: Place, doing: str) -> None:
    """A private chat is its user's own. A group is its admins'."""
    if not (is_admin_of(actor, place.chat) or (place.private and actor.is_in(place.chat))):
        raise RefusedError(f"Only this chat's admins can {doing}. In a private chat with me, you can.")


def require_member(actor: Actor, place: Place) -> None:
    if not (actor.role == Role.OWNER or actor.is_in(place.chat)):
        raise RefusedError("Only someone in that chat can do this.")


def require_person(actor: Actor, what: str) -> None:
    if actor.anonymous:
        raise RefusedError(f"{what} needs to know who you are. Send it under your own name.")


def require_self_or_owner(actor: Actor, user: str, doing: str) -> None:
    require_person(actor, "That")
    if user != actor.id:
        require_owner(actor, doing)


def overseen_by(actor: Actor, doing: str) -> str | None:
    """An admin sees the chat that they ask in. None is every chat, which owners see."""
    require_role(actor, Role.ADMIN, doing)
    return None if actor.role == Role.OWNER or not actor.place else actor.place.chat


def sees_private_chats(actor: Actor, settings: Settings) -> bool:
    """Whoever has the machine's terminal could read the database anyway."""
    at_the_machine = actor.place is not None and actor.place.platform == "terminal"
    return actor.role == Role.OWNER and (settings.reports.quote_private_chats or at_the_machine)


def require_sight(actor: Actor, place: Place, settings: Settings) -> None:
    """For what was said or remembered in a chat."""
    require_member(actor, place)
    if place.private and not (actor.is_in(place.chat) or sees_private_chats(actor, settings)):
        raise RefusedError("Private chats are counted, and not shown.")
