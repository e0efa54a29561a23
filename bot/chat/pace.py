"""How often the model is asked. One message can bring a reply from each of a cast, and each reply several drafts."""

import asyncio

from bot.chat.rate_limit import RateLimit
from bot.config.settings import LimitSettings
from bot.messages import Incoming


class Pace:
    """A reply that has begun is finished, so its later drafts are taken from what follows."""

    def __init__(self, limits: LimitSettings) -> None:
        self._for_user = RateLimit(limits.messages_per_minute)
        self._for_chat = RateLimit(limits.chat_messages_per_minute)
        self._notices = RateLimit(1)

    def allows(self, asked: Incoming) -> bool:
        return asked.place.platform == "terminal" or self._for_user.allow(asked.sender)

    def owes_notice(self, asked: Incoming) -> bool:
        return self._notices.allow(asked.sender)

    async def room_in_chat(self, asked: Incoming) -> None:
        """A group waits, since those who are refused would not be those who were fast."""
        while not (asked.place.private or self._for_chat.allow(asked.place.chat)):
            await asyncio.sleep(self._for_chat.seconds_to_wait(asked.place.chat))

    def count_redraw(self, asked: Incoming) -> None:
        self._for_user.count(asked.sender)
        self._for_chat.count(asked.place.chat)
