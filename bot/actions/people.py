"""Blocking people, and handing over or erasing what is kept about them."""

import re
from typing import Any

from bot.actions.rights import Actor, overseen_by, require_self_or_owner
from bot.config.settings import ID_PATTERN
from bot.errors import FieldError, UserError
from bot.running.forgetting import forget_user
from bot.services import Services
from storage.store import Store


def person(typed: str) -> str:
    """The id that is typed, or that a mention on Discord holds."""
    user = f"discord:{mention[1]}" if (mention := re.fullmatch(r"<@!?(\d+)>", typed)) else typed.strip()
    user = user if user.startswith("terminal:") else user.lower()
    if not re.match(ID_PATTERN, user) or " " in user:
        raise FieldError({"user": "Give the user's id as /whoami prints it, such as telegram:123."})
    return user


def blocked(store: Store, actor: Actor) -> list[str]:
    everywhere = [] if overseen_by(actor, "block people") else store.users.blocked()
    return list(dict.fromkeys([*everywhere, *store.users.banned_in(_scope(actor))]))


def set_blocked(store: Store, actor: Actor, user: str, is_blocked: bool, services: Services) -> bool:
    """Returns whether it holds everywhere, as an owner's does. An admin's holds in their group or server."""
    everywhere = not overseen_by(actor, "block people")
    if services.is_owner(store, user):
        raise UserError("An owner cannot be blocked.")
    if everywhere:
        store.users.set_blocked(user, is_blocked)
    if not (is_blocked and everywhere):
        store.users.set_banned(user, _scope(actor), is_blocked)
    return everywhere


def export(store: Store, actor: Actor) -> dict[str, Any]:
    require_self_or_owner(actor, actor.id, "take a copy")
    return store.personal_data.export(actor.id)


async def erase(services: Services, actor: Actor, user: str) -> bool:
    """False if some of their text is still on the disk, and will go later."""
    require_self_or_owner(actor, user, "erase someone else")
    if user != actor.id and not await services.db.read(lambda store: store.personal_data.knows(user)):
        raise FieldError({"user": f"Nothing is kept about {user}. Check the id against what /whoami prints."})
    return await forget_user(services, user)


def _scope(actor: Actor) -> str:
    return actor.place.server or actor.place.chat if actor.place else ""
