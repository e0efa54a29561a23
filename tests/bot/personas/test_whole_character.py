import json

import pytest

from bot.personas import library
from bot.personas.cards.formats import with_prose
from bot.personas.files import read_file, write_json, write_toml
from bot.personas.model import PROSE_FIELDS
from tests.bot.conftest import ALICE, on_both

CARD = {
    "name": "Marlo",
    "description": "{{char}} runs a lost-property office.\r\n{{char}} is fond of {{user}}.",
    "scenario": "A wet Monday.",
    "first_mes": "*looks up from the ledger* Is the green accordion yours, {{user}}?",
    "mes_example": "<START>\n{{user}}: Busy?\n{{char}}: Umbrellas, mostly.",
    "system_prompt": "{{original}} Be brief.",
    "post_history_instructions": "Stay as {{char}}.",
}


@pytest.fixture
def marlo():
    return read_file("marlo.json", json.dumps({"spec": "chara_card_v2", "data": CARD}).encode()).persona


def test_a_cards_prose_reaches_the_engine_as_written_and_its_facts_are_not_said_twice(marlo):
    prose = marlo.model_copy(update={"facts": (*marlo.facts, "I am forty.")}).character().prose
    assert prose.description == "Marlo runs a lost-property office.\nMarlo is fond of the user."
    assert (prose.scenario, prose.examples) == ("A wet Monday.", "User: Busy?\nMarlo: Umbrellas, mostly.")
    assert (prose.system_prompt, prose.post_history) == ("{{original}} Be brief.", "Stay as Marlo.")
    assert (prose.role_play, prose.states) == (True, set(marlo.facts))
    assert not marlo.changed(description="Tall.", scenario="").character().prose.states


@pytest.mark.parametrize(("name", "write"), [("m.toml", write_toml), ("m.json", write_json)])
def test_edited_and_emptied_prose_survives_an_export(marlo, name, write):
    edited = marlo.model_copy(update={"description": "Tall.", "scenario": "", "reply_length": "long"})
    back = read_file(name, write(edited).encode()).persona
    assert back.model_dump(exclude={"card"}) == edited.model_dump(exclude={"card"})


def test_a_persona_takes_from_its_card_the_prose_that_it_does_not_set(marlo):
    document = marlo.model_dump(mode="json", exclude={*PROSE_FIELDS, "read_facts"}, exclude_defaults=True)
    assert with_prose(document, "marlo") == marlo


@on_both
async def test_the_greeting_keeps_its_markup_opens_the_history_and_a_name_stays_text(bot, marlo):
    with bot.db.transaction() as store:
        library.save(store, library.slug_of(marlo.name), marlo, None)
    on_telegram = bot.fake.name == "telegram"
    bot.fake._user = lambda user: {"id": user, "is_bot": False, "first_name": "*Kit*"}
    (sent,) = await bot.send(ALICE, "/persona marlo")
    assert bot.writer.prepared[0].prose.scenario == "A wet Monday."
    if on_telegram:
        assert sent.text.endswith("\nlooks up from the ledger Is the green accordion yours, *Kit*?")
        assert [entity["type"] for entity in json.loads(sent.raw["entities"])] == ["italic"]
    else:
        assert sent.text.endswith(marlo.greet("User3"))
    await bot.send(ALICE, "What colour?")
    greeting, _ = bot.writer.contexts[-1].history
    assert (greeting.text, greeting.own) == (marlo.greet("*Kit*" if on_telegram else "User3"), True)
