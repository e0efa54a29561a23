"""What holds in a chat: its admins' choices, or else the defaults."""

from dataclasses import dataclass
from typing import cast
from zoneinfo import ZoneInfo

from bot.config.settings import Settings
from bot.messages import Place
from bot.personas.library import persona_of
from engine.api import Filtering, Guarding, ReplyLength
from storage.repositories.personas import PersonaVersion
from storage.store import Store


@dataclass(frozen=True)
class Choices:
    length: ReplyLength
    filter: Filtering
    guard: Guarding
    zone: ZoneInfo


def choices_in(store: Store, chat: str, settings: Settings) -> Choices:
    manner = store.chats.manner(chat)
    usual = "off" if not settings.safety.filter else "swearing" if manner.role_play else "strict"
    return Choices(
        cast(ReplyLength, manner.length),
        cast(Filtering, manner.filter or usual),
        cast(Guarding, manner.guard or "on"),
        ZoneInfo(manner.timezone or settings.reports.timezone),
    )


def voice_in(store: Store, place: Place, version: PersonaVersion, settings: Settings) -> str:
    """Empty unless the chat has its replies spoken."""
    return (persona_of(version).voice or settings.media.voice) if store.chats.manner(place.chat).speaks else ""
