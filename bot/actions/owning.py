"""Becoming an owner, and ceasing to be one."""

import hashlib
import secrets
import time

from bot.actions.rights import Actor, require_owner, require_person
from bot.errors import UserError
from bot.services import Services
from storage.store import Store

LINK, LINK_MINUTES = "owner link", 10  # a state: the digest of the code that is out, and when it ends


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def claim(store: Store, actor: Actor, code: str, services: Services) -> None:
    require_person(actor, "/claim")
    given, (linked, until) = digest(code.lower()), (store.state.get(LINK) or "none 0").split()
    if secrets.compare_digest(linked, given) and time.time() < float(until):
        store.state.delete(LINK)
    elif services.owners(store):
        raise UserError("This bot already has an owner. They can get a code with /link, or in the dashboard.")
    elif not secrets.compare_digest(given, digest(services.claim_code)):
        raise UserError("That is not the code. It is in the dashboard and the bot's log, and changes at each start.")
    store.users.set_owner(actor.id, True)


def link(store: Store, actor: Actor) -> str:
    """A code that makes one more account an owner."""
    require_owner(actor, "make an owner")
    store.state.set(LINK, f"{digest(code := secrets.token_hex(6))} {time.time() + LINK_MINUTES * 60}")
    return code


def owners(store: Store, actor: Actor, services: Services) -> list[str]:
    require_owner(actor, "list the owners")
    return sorted(services.owners(store))


def unlink(store: Store, actor: Actor, user: str, services: Services) -> None:
    known = owners(store, actor, services)
    if services.is_named_owner(user):
        raise UserError(f"{user} is named in config.toml. Take them out of `owners` in the settings.")
    if user not in known:
        raise UserError(f"{user} is not an owner. /unlink lists those who are.")
    if known == [user] == [actor.id]:
        raise UserError("You are the only owner. Make another with /link first.")
    store.users.set_owner(user, False)
    store.state.delete(LINK)  # or they could come back with a code that they took beforehand
