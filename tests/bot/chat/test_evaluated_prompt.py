"""The evaluations play their chats straight to an engine. Their figures hold only if it is asked as the bot asks it."""

from dataclasses import replace
from datetime import UTC, datetime

from bot.personas.library import bundled
from bot.time_words import clock_of, day_of
from engine.prompt.layouts import SmallLayout
from engine.prompt.messages import as_messages
from engine.prompt.rough_text import RoughText
from engine.research.evaluation.scripts import Role, answered, asking, opening
from tests.bot.conftest import ALICE

THEN = datetime(2026, 10, 14, 18, 30, tzinfo=UTC).timestamp()


def prompt_of(scene):
    persona, history, notes = next(SmallLayout(RoughText(), 4000).shrinking(scene))
    return persona, as_messages(history, notes)


async def test_a_scripted_chat_gets_the_prompts_of_a_real_one(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.turns.clock_of", lambda now, pause, zone: clock_of(THEN, pause, zone))
    monkeypatch.setattr("bot.chat.transcript.day_of", lambda at, zone: day_of(THEN, zone))
    persona = bundled("odile")
    role = Role(persona.character(), persona.greet, persona.lore_cued_by)
    request = opening(role, "User3", 1)
    for message in ("Evening.", "How is the light?"):
        await bot.send(ALICE, message)
        request = asking(request, role, "User3", message)
        request = answered(request, await bot.services.engines.reply(replace(request, engine="chat")))
        real, scripted = bot.writer.contexts[-2:]
        assert prompt_of(scripted) == prompt_of(real)
