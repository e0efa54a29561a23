"""What a running bot shares between its sessions, commands and jobs."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from dataclasses import dataclass, field

from bot.courier import Courier
from bot.errors import UserError
from bot.platforms.protocol import Platform
from bot.settings import Config, Settings
from engine.api import Engine
from engine.errors import EngineError
from storage.database import Database
from storage.store import Store

log = logging.getLogger(__name__)


@dataclass
class Health:
    """What `/status` shows."""

    started_at: float = field(default_factory=time.time)
    platforms: dict[str, str] = field(default_factory=dict)
    failures: Counter[str] = field(default_factory=Counter)
    last_failure: dict[str, str] = field(default_factory=dict)

    def record(self, work: str, error: Exception) -> None:
        """Only our own errors are quoted, since another library's might hold a token or chat text."""
        is_ours = isinstance(error, EngineError | UserError)
        self.failures[work] += 1
        self.last_failure[work] = str(error) if is_ours else f"{type(error).__name__}; see the log"
        log.error("A failure in %s: %s", work, str(error) or type(error).__name__, exc_info=None if is_ours else error)


@dataclass
class Services:
    config: Config
    db: Database
    engine: Engine
    platforms: dict[str, Platform]
    engine_override: str | None = None  # from `chat --engine`; it does not outlive the process
    health: Health = field(default_factory=Health)
    claim_code: str = field(default_factory=lambda: secrets.token_hex(6))
    # Held while a report is written or a user is forgotten, so that no report brings their words back.
    reports_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    scoring_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    courier: Courier = field(init=False)

    def __post_init__(self) -> None:
        self.courier = Courier(self.db, self.platforms)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def owners(self, store: Store) -> set[str]:
        return self.settings.owners | store.users.owners()

    def is_owner(self, store: Store, user: str) -> bool:
        return user.startswith("terminal:") or user in self.settings.owners or store.users.is_owner(user)

    def engine_name(self, store: Store) -> str:
        chosen = self.engine_override or store.state.get("engine")
        return chosen if chosen and chosen in self.settings.engines else self.settings.engine.default
