"""A reply that is still being written is one message, which is edited. Its handle says who sent it, and its id."""

from typing import Any

import discord

from bot.markup import UNFINISHED
from bot.messages import UNKNOWN_PREVIEW, Outgoing
from bot.platforms.discord.content import buttons_of
from bot.platforms.discord.webhooks import Webhooks

SEARCHED_MESSAGES = 100
WEBHOOK = "webhook:"


def handle_of(message: discord.Message) -> str:
    return f"{WEBHOOK if message.webhook_id else ''}{message.id}"


async def replace_preview(client: discord.Client, webhooks: Webhooks, channel: Any, message: Outgoing) -> bool:
    """Edits it, or deletes it for a message with no text. False if it is gone, or out of reach."""
    try:
        handle = await _find(client, webhooks, channel) if message.replaces == UNKNOWN_PREVIEW else message.replaces
        if not handle:
            return False
        number = int(handle.removeprefix(WEBHOOK))
        if handle.startswith(WEBHOOK):
            return await webhooks.rewrite(number, message)
        shown = channel.get_partial_message(number)
        await (
            shown.edit(content=message.signed_text, allowed_mentions=client.allowed_mentions, **buttons_of(message))
            if message.text
            else shown.delete()
        )
    except (discord.NotFound, discord.Forbidden):
        return False
    return True


async def _find(client: discord.Client, webhooks: Webhooks, channel: Any) -> str:
    """The bot may have died between sending a preview and noting its id."""
    async for sent in channel.history(limit=SEARCHED_MESSAGES):
        if (sent.author == client.user or webhooks.sent(sent)) and sent.content.endswith(UNFINISHED):
            return handle_of(sent)
    return ""
