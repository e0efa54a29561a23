"""Lets a persona speak under its own name and avatar, through one webhook in each channel."""

import asyncio
import re
from collections import defaultdict
from functools import partial
from typing import Any

import discord

from bot.messages import Outgoing, Place, Voice
from bot.platforms.discord.content import buttons_of
from bot.platforms.protocol import Desk

WEBHOOK_NAME = "Staytrue"
INVALID_BODY = 50035
REFUSED_NAMES = re.compile(r"clyde|discord|^(?:everyone|here)$", re.IGNORECASE)


class Webhooks:
    def __init__(self, client: discord.Client, desk: Desk) -> None:
        self._client = client
        self._desk = desk
        self._by_channel: dict[int, discord.Webhook] = {}
        self._wearing: dict[int, int] = {}  # the persona version whose avatar each webhook has
        self._speaking: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)  # or two could swap avatars

    def sent(self, message: discord.Message) -> bool:
        is_ours = message.application_id == self._client.application_id or message.webhook_id in self._wearing
        return bool(message.webhook_id) and is_ours

    async def speak(self, message: Outgoing, voice: Voice) -> discord.Message | None:
        """None if the bot must say it under its own name."""
        place = message.place
        channel = self._client.get_channel(int(place.chat.partition(":")[2]))
        if not isinstance(channel, discord.TextChannel | discord.ForumChannel) or REFUSED_NAMES.search(voice.name):
            return None
        rights = channel.permissions_for(channel.guild.me)
        # A webhook would get round a channel's ban on the bot's messages.
        if not (rights.manage_webhooks and (rights.send_messages_in_threads if place.thread else rights.send_messages)):
            return None
        try:
            async with self._speaking[channel.id]:
                webhook = await self._dressed(channel, voice)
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
        """With no text, delete it. False if the channel is gone."""
        place = message.place
        channel = self._client.get_channel(int(place.chat.partition(":")[2]))
        if not isinstance(channel, discord.TextChannel | discord.ForumChannel):
            return False
        webhook, quiet = await self._of(channel), discord.AllowedMentions.none()
        edit = partial(
            webhook.edit_message, number, content=message.text, thread=_thread(place), allowed_mentions=quiet
        )
        try:
            await (
                edit(**buttons_of(message)) if message.text else webhook.delete_message(number, thread=_thread(place))
            )
        except discord.HTTPException as error:
            if error.code != INVALID_BODY or not message.buttons:
                raise
            await edit()  # only a webhook that counts as the application's may have buttons
        return True

    async def _of(self, channel: discord.TextChannel | discord.ForumChannel) -> discord.Webhook:
        if channel.id not in self._by_channel:
            ours = [hook for hook in await channel.webhooks() if hook.token and hook.user == self._client.user]
            self._by_channel[channel.id] = ours[0] if ours else await channel.create_webhook(name=WEBHOOK_NAME)
        return self._by_channel[channel.id]

    async def _dressed(self, channel: discord.TextChannel | discord.ForumChannel, voice: Voice) -> discord.Webhook:
        """A message's avatar can only be given as a link, so the webhook's own is changed instead."""
        webhook = await self._of(channel)
        if self._wearing.get(webhook.id) != voice.version_id:
            avatar = await self._desk.avatar(voice.version_id)
            if avatar or webhook.avatar:
                webhook = self._by_channel[channel.id] = await webhook.edit(avatar=avatar)
            self._wearing[webhook.id] = voice.version_id
        return webhook


def _thread(place: Place) -> Any:
    return discord.Object(int(place.thread)) if place.thread else discord.utils.MISSING
