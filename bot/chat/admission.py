"""Which messages the bot takes up: who may talk to it, when a group means it, and how often."""

import re
import time
from dataclasses import dataclass

from bot.chat.parts import in_scene
from bot.chat.rate_limit import RateLimit
from bot.chat.safety import is_about_self_harm, out_of_character
from bot.commands import FIRST_WORDS, look_up
from bot.messages import Incoming
from bot.personas.library import cast_at
from bot.personas.names import name_pattern
from bot.services import Services
from storage.repositories.users import Standing
from storage.store import Store

MAX_MESSAGE_CHARACTERS = 8000  # twice what either platform delivers
TOO_LONG = f"That is too long for me. Keep a message under {MAX_MESSAGE_CHARACTERS:,} characters."
COMMANDS_PER_MINUTE = 30
# Nobody loses their rights over their data by being blocked or left off a list.
ALWAYS_OPEN = ("privacy", "export", "forget", "whoami", "claim")


@dataclass(frozen=True)
class Refusal:
    notice: str = ""  # empty when it is better to say nothing


class Admission:
    def __init__(self, services: Services) -> None:
        self._services = services
        limits = services.settings.limits
        self._user_limit = RateLimit(limits.messages_per_minute)
        self._chat_limit = RateLimit(limits.chat_messages_per_minute)
        self._command_limit = RateLimit(max(COMMANDS_PER_MINUTE, limits.messages_per_minute))
        self._notice_limit = RateLimit(1)

    def is_for_the_bot(self, store: Store, message: Incoming) -> bool:
        """Other messages are not stored, unless `overhears`."""
        if message.place.private:
            return True
        if message.command:
            return message.addressed or message.command[0] in FIRST_WORDS
        if not (text := in_scene(message)) and not out_of_character(message.text, self._services.settings.safety):
            return False
        if message.addressed:
            return True
        mode = store.chats.manner(message.place.chat).mode
        return mode == "always" or (
            mode == "name" and any(_says(one.name, text) for one in cast_at(store, message.place))
        )

    def overhears(self, store: Store, message: Incoming) -> bool:
        """Of a message that is not for the bot."""
        if not store.chats.manner(message.place.chat).follows or message.command or not in_scene(message):
            return False
        return self.may_speak(store, message)

    def may_speak(self, store: Store, message: Incoming) -> bool:
        return not self._barred(store, message, store.users.standing(message.sender))

    def refusal(self, store: Store, message: Incoming, sender: Standing) -> Refusal | None:
        if why := self._barred(store, message, sender):
            return Refusal(why) if why == TOO_LONG else self._once(message, why)
        owner = sender.owner or self._services.is_named_owner(message.sender)
        command, _ = look_up(message)
        is_turn = command.starts_turn if command else not message.command
        age = max(0.0, time.time() - message.sent_at)
        if not is_turn:
            allowed = owner or self._command_limit.allow(message.sender, age)
        else:
            allowed = message.place.platform == "terminal" or self._user_limit.allow(message.sender, age)
        if not allowed:
            return self._too_fast(message, "You're sending messages faster than I can take them. Give me a minute.")
        if is_turn and not (message.place.private or self._chat_limit.allow(message.place.chat, age)):
            return self._too_fast(message, "This chat is too fast for me. Give me a minute.", key=message.place.chat)
        return None

    def _barred(self, store: Store, message: Incoming, sender: Standing) -> str:
        """Why, if it is."""
        place = message.place
        if len(message.text) > MAX_MESSAGE_CHARACTERS:
            return TOO_LONG
        if sender.owner or self._services.is_named_owner(message.sender):
            return ""
        if message.command and message.command[0] in ALWAYS_OPEN:
            return ""
        if sender.blocked:
            return "The bot's owner has blocked you. /export and /forget still work."
        if not (place.private or message.admin) and store.users.is_banned(message.sender, place.server or place.chat):
            return "An admin has blocked you here. /export and /forget still work."
        return (
            ""
            if self._is_listed(store, message)
            else "This bot is private. Its owner can add the ids that /whoami shows."
        )

    def _is_listed(self, store: Store, message: Incoming) -> bool:
        access = self._services.settings.access
        listed = {*access.servers, *access.chats, *access.users}
        if not listed or not listed.isdisjoint((message.place.server, message.place.chat, message.sender)):
            return True
        return store.chats.former_id(message.place.chat) in listed

    def _too_fast(self, message: Incoming, notice: str, key: str = "") -> Refusal:
        if is_about_self_harm(message.text) and self._notice_limit.allow(f"help for {message.sender}"):
            return Refusal(self._services.settings.safety.self_harm_reply)
        return self._once(message, notice, key)

    def _once(self, message: Incoming, notice: str, key: str = "") -> Refusal:
        """A notice goes out once a minute, or a flood of messages would draw a flood of answers."""
        due = message.whispers or (message.addressed and self._notice_limit.allow(key or message.sender))
        return Refusal(notice if due else "")


def _says(name: str, text: str) -> bool:
    return bool(re.search(name_pattern(name), text, re.IGNORECASE))
