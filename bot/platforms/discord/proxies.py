"""Posts by webhook. PluralKit and Tupperbox post what someone typed under another name, and delete the original."""

import re
from dataclasses import replace

import discord
from cachetools import TTLCache

from bot.messages import Incoming
from bot.platforms.extras import BARE_MENTION

PROXY_PROGRAMS = {466378653216014359, 431544605209788416}  # the applications' ids: PluralKit, Tupperbox
ORIGINAL_SECONDS, ORIGINALS = 15, 5000
TAG_WORDS = 2
UNKNOWN_IN_A_ROW = 3  # any other webhook may be a bot, and is heard this often until a person speaks
CHANNELS, CHANNEL_SECONDS = 10_000, 86_400
_REPLY_HEADER = re.compile(r"\A(?:> .*\n)+")  # a webhook cannot reply, so Tupperbox quotes


class Proxies:
    def __init__(self) -> None:
        self._typed: TTLCache[str, Incoming] = TTLCache(ORIGINALS, ORIGINAL_SECONDS)
        self._in_a_row: TTLCache[str, int] = TTLCache(CHANNELS, CHANNEL_SECONDS)

    def typed(self, message: Incoming) -> None:
        if not message.place.private:
            self._typed[message.key] = message
            self._in_a_row.pop(message.place.scope, None)

    def posted(self, post: Incoming, raw: discord.Message) -> Incoming | None:
        """As its writer's, if they were seen to type it. None if it is to be passed over."""
        post = as_proxied(post)
        if not post.text or post.command:
            return None
        if original := self._original_of(post):
            del self._typed[original.key]
            addressed = post.addressed or original.addressed
            return replace(
                post, sender=original.sender, addressed=addressed, quote=original.quote, stands_for=original.key
            )
        if raw.application_id not in PROXY_PROGRAMS:
            self._in_a_row[post.place.scope] = count = self._in_a_row.get(post.place.scope, 0) + 1
            if count > UNKNOWN_IN_A_ROW:
                return None
        return replace(post, anonymous=True)

    def _original_of(self, post: Incoming) -> Incoming | None:
        """It is the post with a short tag at either end."""
        words = " ".join(post.text.split())
        here = (one for one in reversed(list(self._typed.values())) if one.place == post.place and not one.command)
        if words == BARE_MENTION:  # then the original is a tag and a mention
            return next((one for one in here if one.addressed and len(one.text.split()) <= TAG_WORDS), None)
        return next((one for one in here if _has_tags(" ".join(one.text.split()), words)), None)


def as_proxied(post: Incoming) -> Incoming:
    return replace(post, text=_REPLY_HEADER.sub("", post.text), proxied=True)


def _has_tags(typed: str, words: str) -> bool:
    return words in typed and len(typed.replace(words, " ", 1).split()) <= TAG_WORDS
