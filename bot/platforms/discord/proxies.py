"""Posts by webhook. PluralKit and Tupperbox post what someone typed under another name, and delete the original.

Any webhook can post any words, so a post takes an original's place only on proof: it comes from one of those programs
and differs by a tag, or else the original is deleted.
"""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import replace

import discord
from cachetools import TTLCache

from bot.messages import Incoming
from bot.platforms.extras import BARE_MENTION

PROXY_PROGRAMS = {466378653216014359, 431544605209788416}  # the applications' ids: PluralKit, Tupperbox
ORIGINAL_SECONDS, ORIGINALS = 15, 5000
DELETION_SECONDS = 4.0  # a post that may be a proxy's waits this long for its original to go
TAG_WORDS = 2
UNKNOWN_IN_A_ROW = 3  # any other webhook may be a bot, and is heard this often until a person speaks
CHANNELS, CHANNEL_SECONDS = 10_000, 86_400
_REPLY_HEADER = re.compile(r"\A(?:> .*\n)+")  # a webhook cannot reply, so Tupperbox quotes


class Proxies:
    def __init__(self) -> None:
        self._typed: TTLCache[str, Incoming] = TTLCache(ORIGINALS, ORIGINAL_SECONDS)
        self._gone: TTLCache[str, bool] = TTLCache(ORIGINALS, ORIGINAL_SECONDS)
        self._waiting: dict[str, Incoming] = {}  # posts
        self._in_a_row: TTLCache[str, int] = TTLCache(CHANNELS, CHANNEL_SECONDS)

    def typed(self, message: Incoming) -> None:
        if not message.place.private:
            self._typed[message.key] = message
            self._in_a_row.pop(message.place.scope, None)

    async def posted(self, post: Incoming, raw: discord.Message, *, may_wait: bool) -> Incoming | None:
        """As its writer's, if they were seen to type it. None if it is passed over, or `deleted` has given it out."""
        post, is_known = as_proxied(post), raw.application_id in PROXY_PROGRAMS
        if not (post.text or post.media) or post.command:
            return None
        likely = self._holding(post)
        for original in likely:
            if original.key in self._gone or (is_known and _differs_by_a_tag(original, post)):
                return self._in_place_of(original, post)
        # Without the content intent, or if the program changed the words, it may be from anyone who has just typed.
        suspects = likely or (self._typed_beside(post) if is_known else [])
        if likely and may_wait:
            self._waiting[post.key] = post
            await asyncio.sleep(DELETION_SECONDS)
            if not self._waiting.pop(post.key, None):
                return None
        if not is_known:
            self._in_a_row[post.place.scope] = count = self._in_a_row.get(post.place.scope, 0) + 1
            if count > UNKNOWN_IN_A_ROW:
                return None
        return replace(post, anonymous=True, suspects=tuple({one.sender for one in suspects}))

    def deleted(self, keys: Iterable[str]) -> list[Incoming]:
        """The posts that were waiting for this. They must be accepted before the deletion is."""
        for key in keys:
            self._gone[key] = True
            self._waiting.pop(key, None)
        proven = []
        for post in list(self._waiting.values()):
            if original := next((one for one in self._holding(post) if one.key in self._gone), None):
                proven.append(self._in_place_of(original, self._waiting.pop(post.key)))
        return proven

    def _in_place_of(self, original: Incoming, post: Incoming) -> Incoming:
        self._typed.pop(original.key, None)
        addressed = post.addressed or original.addressed
        return replace(post, sender=original.sender, addressed=addressed, quote=original.quote, stands_for=original.key)

    def _typed_beside(self, post: Incoming) -> list[Incoming]:
        return [one for one in list(self._typed.values()) if one.place == post.place]

    def _holding(self, post: Incoming) -> list[Incoming]:
        """The messages that it may have been typed as, the closest first."""
        holding = (one for one in reversed(self._typed_beside(post)) if _tags(one, post) is not None)
        return sorted(holding, key=lambda one: len(one.text))


def as_proxied(post: Incoming) -> Incoming:
    return replace(post, text=_REPLY_HEADER.sub("", post.text), proxied=True)


def _tags(original: Incoming, post: Incoming) -> list[str] | None:
    """What was typed before and after the post's words. None if those are not in it."""
    typed, words = " ".join(original.text.split()), " ".join(post.text.split())
    if words == BARE_MENTION and original.addressed and words not in typed:  # then it was a tag and a mention
        return [typed] if len(typed.split()) <= TAG_WORDS else None
    if not words:  # a tag and a picture
        return [typed] if original.media and len(typed.split()) <= TAG_WORDS else None
    before, found, after = typed.partition(words)
    return [tag.strip() for tag in (before, after) if tag.strip()] if found else None


def _differs_by_a_tag(original: Incoming, post: Incoming) -> bool:
    """As in `k: text` or `[text]`. A bare word beside the post is more likely the rest of someone's sentence."""
    tags = _tags(original, post) or []
    return len(" ".join(tags).split()) <= TAG_WORDS and all(re.search(r"[^\w\s]", tag) for tag in tags)
