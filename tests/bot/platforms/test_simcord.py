"""A second opinion on Discord, from a simulator that someone else wrote."""

import discord
import simcord

from bot.app import open_database
from bot.chat.reception import Reception
from bot.commands.runs import CommandRuns
from bot.config.settings import load_config
from bot.platforms.discord.adapter import Discord
from bot.platforms.discord.client import Client
from bot.services import Services
from engine.settings import EngineSettings
from tests.fakes.writer import ScriptedEngines, ScriptedWriter


async def test_chat_commands_buttons_and_forms(monkeypatch):
    monkeypatch.setattr("bot.chat.sessions.BURST_PAUSE_SECONDS", 0)  # the simulator stops the clock
    monkeypatch.setattr("bot.messages.GROUP_EXPIRY_SECONDS", float("inf"))  # and sets it to a day in the past
    config = load_config()
    writer = ScriptedWriter()
    engines = {"chat": EngineSettings(recall=False, guard=False)}
    engine = ScriptedEngines(config.settings.engine, engines, writer)
    platform = Discord("unused", config.settings)
    with open_database(config) as db:
        reception = Reception(services := Services(config, db, engine, {"discord": platform}), CommandRuns(services))
        platform.client = Client(reception, (0, 1), platform.clock, read_content=True)
        await engine.load("chat")
        async with simcord.run(platform.client, settle_timeout=60) as env:
            guild = env.create_guild()
            channel = guild.create_text_channel("general")
            mods = guild.create_role("Mods", permissions=discord.Permissions(manage_guild=True))
            mod, alice = (
                guild.add_member(env.create_user("mod"), roles=[mods]),
                guild.add_member(env.create_user("alice")),
            )

            async def answer(action):
                result = await action
                await reception.idle()
                assert not result.followups
                return result.response

            refused = await answer(alice.slash(channel, "swap", name="juno"))
            assert refused.ephemeral
            assert refused.content.startswith("Only ")
            assert [choice["value"] for choice in await mod.autocomplete(channel, "persona", "name", "ju")] == ["juno"]
            await answer(mod.click(await answer(mod.slash(channel, "personas")), label="Juno"))

            await alice.send(channel, f"{platform.client.user.mention} Hello @everyone.")
            await reception.idle()
            assert channel.last_message.content == "Juno heard Hello @everyone."
            assert not channel.last_message.mention_everyone

            first = channel.last_message.id
            writer.say("Again.")
            await answer(alice.slash(channel, "retry"))
            assert (channel.last_message.id, channel.last_message.content) == (first, "Again.")

            await db.write(lambda store: store.users.set_owner(f"discord:{mod.id}", True))
            shown = await mod.slash(channel, "character new")
            await reception.idle()
            made = await answer(mod.submit_modal(shown, {"outline": "Name: Ada\nI restore clocks."}))
            assert made.content.startswith("Made Ada as ada")
