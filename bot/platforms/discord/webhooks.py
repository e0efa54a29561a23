"""Lets a persona speak under its own name and avatar, through webhooks."""

import asyncio
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

import discord

from bot.messages import Outgoing, Place, Voice
from bot.platforms.discord.content import buttons_of
from bot.platforms.protocol import Desk

WEBHOOK_NAME = "Staytrue"
MOST_WEBHOOKS = 8  # of the 15 that a channel may have
INVALID_BODY, NO_ROOM = 50035, (30007, 30058)  # in the channel, and in the server
REFUSED_NAMES = re.compile(r"clyde|discord|^(?:everyone|here)$", re.IGNORECASE)

Channel = discord.TextChannel | discord.ForumChannel


class Webhooks:
    def __init__(self, client: discord.Client, desk: Desk) -> None:
        self._client = client
        self._desk = desk
        self._by_channel: dict[int, list[discord.Webhook]] = {}
        self._ids: set[int] = set()
        self._names: dict[int, str] = {}  # of the webhook for each persona version
        self._speaking: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)  # or two could make one twice

    def sent(self, message: discord.Message) -> bool:
        is_ours = message.application_id == self._client.application_id or message.webhook_id in self._ids
        return bool(message.webhook_id) and is_ours

    async def speak(self, message: Outgoing, voice: Voice) -> discord.Message | None:
        """None if the bot must say it under its own name."""
        place = message.place
        channel = self._client.get_channel(int(place.chat.partition(":")[2]))
        if not isinstance(channel, Channel) or REFUSED_NAMES.search(voice.name):
            return None
        rights = channel.permissions_for(channel.guild.me)
        # A webhook would get round a channel's ban on the bot's messages.
        if not (rights.manage_webhooks and (rights.send_messages_in_threads if place.thread else rights.send_messages)):
            return None
        try:
            async with self._speaking[channel.id]:
                webhook = await self._wearing(channel, voice)
                return await webhook.send(
                    message.text,
                    username=voice.name,
                    thread=_thread(place),
                    allowed_mentions=discord.AllowedMentions.none(),
                    suppress_embeds=True,
                    wait=True,
                    **buttons_of(message),
                )
        except discord.DiscordServerError:
            raise
        except discord.HTTPException:  # someone deleted it, or the channel has no room for another
            self._by_channel.pop(channel.id, None)
            return None

    async def rewrite(self, number: int, message: Outgoing) -> bool:
        """With no text, delete it. False if the channel or its webhooks are gone."""
        place = message.place
        channel = self._client.get_channel(int(place.chat.partition(":")[2]))
        if not isinstance(channel, Channel):
            return False
        ours = (await self._of(channel))[::-1]
        for webhook in ours[:-1]:  # only the one that sent a message finds it
            with suppress(discord.NotFound):
                await _rewrite(webhook, number, message)
                return True
        if ours:
            await _rewrite(ours[-1], number, message)
        return bool(ours)

    async def _of(self, channel: Channel) -> list[discord.Webhook]:
        """The one that spoke longest ago comes first."""
        if channel.id not in self._by_channel:
            ours = [hook for hook in await channel.webhooks() if hook.token and hook.user == self._client.user]
            self._by_channel[channel.id] = ours
            self._ids.update(hook.id for hook in ours)
        return self._by_channel[channel.id]

    async def _wearing(self, channel: Channel, voice: Voice) -> discord.Webhook:
        """A message's avatar can only be given as a link, so each face has a webhook, which is named after it."""
        if voice.version_id not in self._names:
            avatar = await self._desk.avatar(voice.version_id)
            self._names[voice.version_id] = (
                f"{WEBHOOK_NAME} {sha256(avatar).hexdigest()[:8]}" if avatar else WEBHOOK_NAME
            )
        name, ours = self._names[voice.version_id], await self._of(channel)
        webhook = next((one for one in ours if one.name == name and not (one.avatar and name == WEBHOOK_NAME)), None)
        webhook = webhook or await self._dressed(channel, ours, name, await self._desk.avatar(voice.version_id))
        ours[:] = [*(one for one in ours if one.id != webhook.id), webhook]
        self._ids.add(webhook.id)
        return webhook

    async def _dressed(
        self, channel: Channel, ours: list[discord.Webhook], name: str, avatar: bytes | None
    ) -> discord.Webhook:
        if len(ours) < MOST_WEBHOOKS:
            try:
                return await channel.create_webhook(name=name, avatar=avatar)
            except discord.HTTPException as error:
                if error.code not in NO_ROOM or not ours:
                    raise
        return await ours[0].edit(name=name, avatar=avatar)


async def _rewrite(webhook: discord.Webhook, number: int, message: Outgoing) -> None:
    thread, quiet = _thread(message.place), discord.AllowedMentions.none()
    edit = partial(webhook.edit_message, number, content=message.text, thread=thread, allowed_mentions=quiet)
    try:
        await (edit(**buttons_of(message)) if message.text else webhook.delete_message(number, thread=thread))
    except discord.HTTPException as error:
        if error.code != INVALID_BODY or not message.buttons:
            raise
        await edit()  # only a webhook that counts as the application's may have buttons


def _thread(place: Place) -> Any:
    return discord.Object(int(place.thread)) if place.thread else discord.utils.MISSING
