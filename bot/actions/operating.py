"""Running the bot: its engine, its health, its backups and its restart."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path

from bot.actions.rights import Actor, require_owner
from bot.chat import caps
from bot.config.settings import load_config
from bot.errors import UserError
from bot.ops.health import Health
from bot.services import BACKUPS, CHOSEN_ENGINE, Services
from engine.settings import with_fallbacks
from storage.backup.folder import write_backup
from storage.repositories.spending import EVERYONE
from storage.store import Store


@dataclass(frozen=True)
class Status:
    seconds_up: float
    engine: str
    model: str
    tokens: int  # that count against today's cap
    cap: int
    chats: int
    undelivered: int  # chats
    waiting: int  # messages
    health: Health


def status(store: Store, actor: Actor, services: Services) -> Status:
    require_owner(actor, "see how the bot is doing")
    settings, name = services.settings, services.engine_name(store)
    spent = store.spending.tokens(caps.today(settings), EVERYONE), settings.limits.server_tokens_per_day
    counts = store.chats.count(), len(store.outbox.chats()), store.inbox.waiting_turns()
    seconds = time.time() - services.health.started_at
    return Status(seconds, name, settings.engines[name].source, *spent, *counts, services.health)


async def switch_engine(services: Services, actor: Actor, typed: str) -> tuple[str, list[str]]:
    """Returns its name, and what it and its fallbacks run on. One that will not load is never switched to."""
    require_owner(actor, "switch the engine")
    name = services.settings.engine_named(typed)
    loaded = [await services.engines.load(one) for one in with_fallbacks(services.settings.engines, name)]
    await services.db.write(lambda store: store.state.set(CHOSEN_ENGINE, name))
    services.engine_override = None
    return name, loaded


async def back_up(services: Services, actor: Actor) -> Path:
    require_owner(actor, "make a backup")
    async with services.db.locks.when_free(BACKUPS):
        return await asyncio.to_thread(write_backup, services.db.backend, services.config.backups.new_path("manual"))


def backups(services: Services, actor: Actor) -> list[Path]:
    """Newest first."""
    require_owner(actor, "see the backups")
    return services.config.backups.files()[::-1]


def backup_named(services: Services, actor: Actor, name: str) -> Path:
    """The name is only ever compared. It is not made into a path."""
    if not (file := next((one for one in backups(services, actor) if one.name == name), None)):
        raise UserError("There is no such backup.")
    return file


def restart(services: Services, actor: Actor) -> None:
    require_owner(actor, "restart the bot")
    load_config(services.config.file if services.config.file.exists() else None)  # or it would not come back
    services.signals.restart.set()
