"""An outgoing message as the library's arguments."""

import io
from collections.abc import Sequence
from typing import Any

import discord

from bot.messages import Button, Outgoing


def content_of(message: Outgoing) -> dict[str, Any]:
    content: dict[str, Any] = {"content": message.signed_text, "suppress_embeds": True}
    if message.quiet:
        content |= {"content": f"-# {' '.join(message.text.split())}", "silent": True}
    buttons = message.buttons
    if message.form:  # asked for in plain text, or too long ago. A press is a new interaction, which can open it
        content["content"], buttons = "The form is ready.", (Button("Open the form", message.form.command),)
    if buttons:
        content["view"] = view_of(buttons)
    if message.file:
        content["file"] = discord.File(io.BytesIO(message.file.content.encode()), message.file.name)
    return content


def view_of(buttons: Sequence[Button]) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for button in buttons:
        view.add_item(discord.ui.Button(label=button.label[:80], custom_id=button.command))
    view.stop()  # on_interaction handles the presses, so the library need not keep it
    return view


def buttons_of(message: Outgoing) -> dict[str, Any]:
    """For an edit, or a webhook. A version's part that has none must lose those that it had."""
    return {"view": view_of(message.buttons)} if message.buttons or message.rewrites else {}
