"""Answers a slash command, a button or a form. Discord wants a first response within three seconds."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import discord

from bot.messages import Form, Outgoing
from bot.platforms.discord.content import content_of
from bot.platforms.splitting import utf16_length

FORM_SECONDS = 2.0  # a form must be the first response. If none has come by then, the interaction is deferred
MAX_LENGTH = 2000


class OpenInteraction:
    def __init__(self, interaction: discord.Interaction, *, hidden: bool) -> None:
        self._interaction = interaction
        self._hidden = hidden
        self._responding = asyncio.Lock()
        self._responded = asyncio.Event()
        self._thinking = False

    async def defer(self) -> None:
        async with self._responding:
            if not self._interaction.response.is_done():
                await self._interaction.response.defer(ephemeral=self._hidden, thinking=True)
                self._thinking = True

    async def acknowledge(self) -> None:
        """A press that needs no answer. Any that comes is a follow-up, for the presser alone."""
        self._hidden = True
        await self._interaction.response.defer()

    async def defer_unless_answered(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._responded.wait(), FORM_SECONDS)
        await self.defer()

    async def answer(self, message: Outgoing) -> None:
        interaction = self._interaction
        async with self._responding:
            if self._thinking:
                await interaction.edit_original_response(**_as_edit(content_of(message)))
                self._thinking = False
            elif interaction.response.is_done():
                await interaction.followup.send(**content_of(message), ephemeral=self._hidden)
            elif message.form:
                await interaction.response.send_modal(_modal(message.form))
            else:
                await interaction.response.send_message(**content_of(message), ephemeral=self._hidden)
        self._responded.set()


def _as_edit(content: dict[str, Any]) -> dict[str, Any]:
    """The library's edit cannot turn links' previews off, but angle brackets do."""
    bare = re.sub(r"https?://[^\s<>]*[^\s<>.,;:!?)*\"']", r"<\g<0>>", content["content"])
    edit = {"content": bare if utf16_length(bare) <= MAX_LENGTH else content["content"], "view": content.get("view")}
    return edit | ({"attachments": [content["file"]]} if "file" in content else {})


def _modal(form: Form) -> discord.ui.Modal:
    modal = discord.ui.Modal(title=form.title[:45], custom_id=form.command)
    box: Any = discord.ui.TextInput(
        label="Keep each label at the start of its line",
        style=discord.TextStyle.long,
        default=form.text,
        custom_id="outline",
    )
    modal.add_item(box)
    modal.stop()
    return modal
