"""What a running bot shares between its sessions, commands and jobs."""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.config.settings import Config, Settings
from bot.messages import File, Outgoing, Place
from bot.ops.health import Health
from bot.ops.in_flight import InFlight
from bot.platforms.courier import Courier
from bot.platforms.protocol import Platform
from bot.searching import Search
from engine.api import Engines
from engine.senses.senses import Senses
from storage.database import Database
from storage.store import Store

# Locked while a report is sent or a user is forgotten, so that no report brings their words back.
REPORTS = "reports"
BACKUPS = "backups"  # locked while one is made or changed
FORGOTTEN = "forgotten"  # a state that changes with each /forget, so that other bots drop their caches too
CHOSEN_ENGINE = "engine"  # a state, which goes before `engine.default`


@dataclass(frozen=True)
class Signals:
    """What an action asks of the running bot."""

    load: asyncio.Event = field(default_factory=asyncio.Event)  # the engine is wanted, and may be downloaded
    reconnect: asyncio.Event = field(default_factory=asyncio.Event)  # a token has changed
    restart: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class Services:
    config: Config
    db: Database
    engines: Engines
    platforms: dict[str, Platform]
    engine_override: str | None = None  # from `chat --engine`; it does not outlive the process
    health: Health = field(default_factory=Health)
    claim_code: str = field(default_factory=lambda: secrets.token_hex(6))
    in_flight: InFlight = field(default_factory=InFlight)
    restart_due: bool = False  # settings are saved that only a restart takes up
    signals: Signals = field(default_factory=Signals)
    courier: Courier = field(init=False)
    search: Search = field(init=False)
    senses: Senses = field(init=False)

    def __post_init__(self) -> None:
        self.courier = Courier(self.db, self.platforms, self.health)
        self.search = Search(self.db, self.engines, self.settings.memory.index_megabytes)
        self.senses = Senses(self.settings.media, self.settings.engine.device)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    async def forget(self, conversations: Sequence[int] | None) -> None:
        """Drops every cache that was made from the text of these conversations, or of any."""
        await self.search.forget(conversations)
        await self.engines.forget(conversations)

    def owners(self, store: Store) -> set[str]:
        return self.settings.owners | store.users.owners()

    def tell_owners(self, store: Store, text: str, file: File | None = None) -> list[str]:
        """Returns their chats, whose lanes the caller wakes once this is committed. A `file` may quote anyone."""
        places = [Place(owner, private=True) for owner in sorted(self.owners(store))]
        for place in (reachable := [place for place in places if place.platform in self.platforms]):
            self.courier.post(store, Outgoing(place, text, file=file), None if file else place.chat)
        return [place.chat for place in reachable]

    def is_owner(self, store: Store, user: str) -> bool:
        return self.is_named_owner(user) or store.users.standing(user).owner

    def is_named_owner(self, user: str) -> bool:
        """As opposed to one who sent /claim."""
        return user.startswith("terminal:") or user in self.settings.owners

    def engine_name(self, store: Store) -> str:
        chosen = self.engine_override or store.state.get(CHOSEN_ENGINE)
        return chosen if chosen and chosen in self.settings.engines else self.settings.engine.default
