"""Changing settings, the platforms' tokens and the model."""

import asyncio
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pydantic import ValidationError

from bot.actions.owning import digest
from bot.actions.rights import Actor, require_owner
from bot.config import saving
from bot.config.settings import TOKEN_VARIABLES, Settings
from bot.errors import UserError, about, invalid
from bot.ops.logs import hide
from bot.platforms import examine, service_for
from bot.platforms.protocol import Finding
from bot.services import CHOSEN_ENGINE, Services
from engine.settings import EngineSettings

CHANGING = "change the settings"
SERVER = "own"  # the engine that a server becomes
TRIAL_SECONDS = 180  # a server may have to load the model first
# What the bot reads as it goes. Any other setting is taken up at a restart.
AT_ONCE = (
    *("telegram.owners", "discord.owners", "access.", "safety.", "replies.", "privacy.", "limits.server_tokens"),
    *("reports.at", "reports.timezone", "reports.quote_private_chats", "media.to_servers"),
)


@dataclass(frozen=True)
class ModelServer:
    url: str
    key: str = ""  # empty keeps the saved one, if the server is the same
    model: str = ""


def key_variable(url: str) -> str:
    """Each server has its own, so that a save which stops halfway cannot leave one with another's key."""
    return f"MODEL_SERVER_KEY_{digest(url)[:8].upper()}"


def saved(services: Services, actor: Actor) -> Settings:
    require_owner(actor, "see the settings")
    return saving.saved_settings(services.config)


def change(services: Services, actor: Actor, changes: saving.Changes) -> bool:
    """Returns whether all of it holds already, with no restart."""
    require_owner(actor, CHANGING)
    wanted, live = saving.save_settings(services.config, changes), services.settings
    for section, name in (key.split(".") for key in changes if key.startswith(AT_ONCE)):
        value = getattr(getattr(wanted, section), name)
        live = live.model_copy(update={section: getattr(live, section).model_copy(update={name: value})})
    services.config = replace(services.config, settings=live)
    is_live = all(saving.value_at(wanted, key) == saving.value_at(live, key) for key in changes)
    services.restart_due |= not is_live
    return is_live


def admit(services: Services, actor: Actor, user: str) -> None:
    """Puts them on the allow-list, if the bot has one."""
    access = saved(services, actor).access
    if (access.servers or access.chats or access.users) and user not in access.users:
        change(services, actor, {"access.users": [*access.users, user]})


async def check_token(services: Services, actor: Actor, platform: str, token: str = "") -> list[Finding]:
    """With no `token`, the one in use."""
    require_owner(actor, CHANGING)
    if not (token := token or services.config.tokens.get(platform, "")):
        raise UserError("Paste the token first.")
    return await examine(service_for(platform, token, services.settings), token)


async def connect(services: Services, actor: Actor, platform: str, token: str) -> list[Finding]:
    """Saves a token that the platform accepts, and goes online with it."""
    require_owner(actor, CHANGING)
    with about("token"):
        findings = await check_token(services, actor, platform, token := token.strip(" \t\n\"'"))
        if token:
            hide(token)
            saving.save_secret(services.config, TOKEN_VARIABLES[platform], token)
            services.config = replace(services.config, tokens=services.config.tokens | {platform: token})
    services.signals.reconnect.set()
    services.signals.load.set()
    return findings


def disconnect(services: Services, actor: Actor, platform: str) -> None:
    require_owner(actor, CHANGING)
    saving.save_secret(services.config, TOKEN_VARIABLES[platform], "")
    services.restart_due = True


async def models_of(services: Services, actor: Actor, server: ModelServer) -> list[str]:
    from engine.writers.openai.finding import models_at

    with _on_trial(services, actor, server) as (engine, _), about("url"):
        return sorted(one.model for one in await models_at(engine))


async def use_server(services: Services, actor: Actor, server: ModelServer) -> None:
    """Saved only once it has given a reply. It takes a restart."""
    from engine.writers.openai.writer import OpenAiWriter

    with _on_trial(services, actor, server) as (engine, key), about("model"):
        try:
            await asyncio.wait_for(OpenAiWriter(engine).connect(), TRIAL_SECONDS)
        except TimeoutError:
            raise UserError("The server gave no reply in time. Try again once it has loaded the model.") from None
    variable = key_variable(engine.url) if key else ""
    if key:
        hide(key)
        with about("key"):
            saving.save_secret(services.config, variable, key)
    values = {"kind": "openai", "url": engine.url, "model": engine.model, "api_key_env": variable}
    change(
        services,
        actor,
        {f"engines.{SERVER}.{name}": value for name, value in values.items()} | {"engine.default": SERVER},
    )
    await services.db.write(lambda store: store.state.delete(CHOSEN_ENGINE))
    services.restart_due = True


async def use_engine(services: Services, actor: Actor, typed: str) -> bool:
    """Returns whether it is the one that this run has, so that no restart is needed."""
    name = saved(services, actor).engine_named(typed)
    is_running = name == await services.db.read(services.engine_name) == services.settings.engine.default
    if not (is_running and saving.overridden(services.config, ["engine.default"])):
        change(services, actor, {"engine.default": name})
    await services.db.write(lambda store: store.state.delete(CHOSEN_ENGINE))
    if is_running:
        services.signals.load.set()
    return is_running


@contextmanager
def _on_trial(services: Services, actor: Actor, server: ModelServer) -> Iterator[tuple[EngineSettings, str]]:
    """A saved key goes to no other address than its own, or anyone at this page could have it sent to them."""
    known, variable = saved(services, actor).engines.get(SERVER), f"THE_KEY_{secrets.token_hex(4).upper()}"
    try:
        engine = EngineSettings(kind="openai", url=server.url or "?", model=server.model.strip())
    except ValidationError as error:
        raise invalid(error, EngineSettings, "That is no server's address.") from None
    key = server.key.strip() or (os.environ.get(known.api_key_env, "") if known and known.url == engine.url else "")
    os.environ[variable] = key.replace("\0", "")
    try:
        yield engine.model_copy(update={"api_key_env": variable if key else ""}), key
    finally:
        del os.environ[variable]
