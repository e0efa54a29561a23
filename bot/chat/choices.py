"""What holds in a chat: its admins' choices, or else the defaults."""

from dataclasses import dataclass
from typing import cast
from zoneinfo import ZoneInfo

from bot.config.settings import Settings
from engine.api import Filtering, Guarding, ReplyLength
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
