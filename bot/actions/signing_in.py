"""The dashboard's one-time links, and the visits that they begin. Only digests of their secrets are stored."""

import secrets
import time

from bot.actions.owning import digest
from bot.actions.rights import Actor, require_owner
from bot.errors import UserError
from bot.menu import Role
from bot.services import Services
from storage.store import Store

ADDRESS = "dashboard"  # a state: where the running bot serves it
LINK, VISIT = "dashboard link ", "dashboard visit "  # and a digest: states that hold when it ends, and whose it is
LINK_MINUTES, VISIT_DAYS = 15, 7


def link(store: Store, actor: Actor) -> str:
    require_owner(actor, "open the dashboard")
    if not (address := store.state.get(ADDRESS)):
        raise UserError("The running bot serves no dashboard. Set a `port` under [web], and restart it.")
    return f"{address}/sign-in/{_issue(store, LINK, actor.id, LINK_MINUTES * 60)}"


def is_good_link(store: Store, secret: str) -> bool:
    return bool(_holder(store, LINK + digest(secret)))


def sign_in(store: Store, secret: str) -> str:
    """Uses the link up, and returns the visit's secret. Empty if the link is no good."""
    user = _holder(store, key := LINK + digest(secret))
    store.state.delete(key)
    return user and _issue(store, VISIT, user, VISIT_DAYS * 86_400)


def visitor(store: Store, secret: str, services: Services) -> Actor | None:
    """None once they are no longer an owner."""
    user = _holder(store, VISIT + digest(secret))
    return Actor(user, "Owner", Role.OWNER) if user and services.is_owner(store, user) else None


def sign_out(store: Store, actor: Actor) -> None:
    """In every browser, and with the links that they have not used."""
    for key in _keys(store):
        if _holder(store, key) == actor.id:
            store.state.delete(key)


def _issue(store: Store, kind: str, user: str, seconds: float) -> str:
    for ended in [key for key in _keys(store) if not _holder(store, key)]:
        store.state.delete(ended)
    store.state.set(kind + digest(secret := secrets.token_hex(24)), f"{time.time() + seconds} {user}")
    return secret


def _keys(store: Store) -> list[str]:
    return [*store.state.starting_with(LINK), *store.state.starting_with(VISIT)]


def _holder(store: Store, key: str) -> str:
    until, _, user = (store.state.get(key) or "0").partition(" ")
    return user if time.time() < float(until) else ""
