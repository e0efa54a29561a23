"""An action refuses by itself, whatever its caller has checked."""

import inspect
import pkgutil
from importlib import import_module

import pytest

from bot import actions
from bot.actions.characters import Reread
from bot.actions.rights import Actor, RefusedError
from bot.errors import UserError
from bot.menu import Role
from bot.messages import Incoming, Place
from bot.personas.library import bundled
from bot.personas.reading import FoundFacts
from storage.repositories.personas import PersonaVersion
from tests.bot.conftest import ALICE, BOB

ACTIONS = {
    f"{module.name}.{name}": action
    for module in pkgutil.iter_modules(actions.__path__)
    if module.name != "rights"
    for name, action in inspect.getmembers(import_module(f"bot.actions.{module.name}"), inspect.isfunction)
    if action.__module__.endswith(module.name) and name[0] != "_" and "actor" in inspect.signature(action).parameters
}
ABOUT_ONESELF = {"people.export", "owning.claim", "signing_in.sign_out"}
FOR_ANY_ADMIN = {"people.blocked", "people.set_blocked", "usage.usage", "reports.report", "reports.score_lately"}
FOR_ANY_ADMIN |= {"reviewing.queue", "reviewing.sample_due"}  # each of which keeps to the admin's own chat


@pytest.mark.parametrize("role", [Role.USER, Role.ADMIN])
async def test_someone_from_another_chat_can_do_nothing_here(bot, role):
    await bot.send(ALICE, "Hi.", bot.group)
    place, allowed = Place(bot.id(bot.group), private=False), set()
    version = PersonaVersion(1, 1, "bramble", 1, "Bramble", "{}")
    given = {
        **{"actor": Actor(bot.id(BOB), "Bob", role, Place("telegram:-7", private=False)), "place": place},
        **{"services": bot.services, "settings": bot.services.settings, "user": bot.id(ALICE), "name": "juno"},
        **{"asking": Incoming("k", place, bot.id(BOB), "Bob", ""), "chat": place.chat, "reply": 1, "whose": ""},
        "read": Reread(version, FoundFacts(bundled("juno"))),
    }
    for name, action in ACTIONS.items():
        with bot.db.snapshot() as store:
            arguments = {one: (given | {"store": store}).get(one) for one in inspect.signature(action).parameters}
            try:
                if name not in ABOUT_ONESELF and not (role == Role.ADMIN and name in FOR_ANY_ADMIN):
                    result = action(**arguments)
                    await result if inspect.isawaitable(result) else result
                    allowed.add(name)
            except UserError as error:
                assert isinstance(error, RefusedError) or "no such reply" in str(error), name  # noqa: PT017
    assert (allowed, len(ACTIONS) > 60) == (set(), True)
