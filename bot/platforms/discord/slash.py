"""Offers the chat commands as slash commands. Each is handed on by its name, with its options apart."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import discord
from discord import app_commands

from bot.menu import Entry
from bot.platforms.protocol import Desk

MAX_CHOICES = 25

Options = tuple[tuple[str, str], ...]
Accept = Callable[[discord.Interaction, str, discord.Attachment | None, Options], Awaitable[None]]


def build_tree(client: discord.Client, accept: Accept, desk: Desk) -> app_commands.CommandTree:
    """No command is hidden by permission, since an owner need not manage the server. Roles are checked on use."""
    # Installed for a user, the commands would also work in their group chats, where nothing is private.
    tree = app_commands.CommandTree(
        client,
        allowed_installs=app_commands.AppInstallationType(guild=True, user=False),
        allowed_contexts=app_commands.AppCommandContext(guild=True, dm_channel=True, private_channel=False),
    )
    groups: dict[str, app_commands.Group] = {}
    for command in desk.menu:
        family, _, name = command.name.rpartition(" ")
        slash: Any = app_commands.Command(name=name, description=command.summary, callback=_callback(command, accept))
        for option in command.offered:
            if option.completes:
                slash.autocomplete(option.name)(_completer(option.completes, desk))
        if family and family not in groups:
            groups[family] = app_commands.Group(name=family, description=f"Manage {family}s")
            tree.add_command(groups[family])
        (groups[family] if family else tree).add_command(slash)
    return tree


def _callback(command: Entry[Any], accept: Accept) -> Any:
    async def callback(interaction: discord.Interaction, **values: Any) -> None:
        options = tuple((option.name, values[option.name]) for option in command.offered if values.get(option.name))
        await accept(interaction, f"/{command.name}", values.get("file"), options)

    # discord.py reads a command's options from its callback's signature.
    def parameter(name: str, kind: type, required: bool) -> inspect.Parameter:
        default = inspect.Parameter.empty if required else None
        return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=kind, default=default)

    callback.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            parameter("interaction", discord.Interaction, True),
            *(parameter(option.name, str, option.required) for option in command.offered),
            *([parameter("file", discord.Attachment, not command.offered)] if command.takes_file else []),
        ]
    )
    descriptions = {option.name: option.description for option in command.offered}
    app_commands.describe(
        **descriptions, **({"file": "A character card or persona file"} if command.takes_file else {})
    )(callback)
    choices = {
        option.name: [app_commands.Choice(name=choice, value=choice) for choice in option.choices]
        for option in command.offered
        if option.choices
    }
    return app_commands.choices(**choices)(callback)


def _completer(kind: str, desk: Desk) -> Any:
    async def complete(interaction: discord.Interaction, typed: str) -> list[app_commands.Choice[str]]:
        names = [name for name in await desk.options(kind) if typed.lower() in name]
        return [app_commands.Choice(name=name, value=name) for name in names[:MAX_CHOICES]]

    return complete
