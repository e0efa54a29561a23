import pytest

from bot.personas.cards.statements import statements
from bot.personas.reading import read_facts
from engine.hosting.local import LocalEngines
from engine.settings import EngineSettings, HostSettings
from tests.bot.personas.test_files import from_card
from tests.fakes.speaker import ScriptedSpeaker

ADDRESSED = """You are Mara, a ferry pilot in Bergen. You have never ridden a horse. Your cat is called Pickle.
Always stay in character. Never speak for {{user}}."""
NESTED = (
    "[{{char}}'s persona: calm, likes(darts, rye bread), dislikes(fog); {{char}}'s body: hair(black, long), dimples]"
)
W_PLUS_PLUS = '[Character("Mara")\n{\nAge("25")\nLikes("tea" + "rain")\n}]\n[System note: be vivid.]'


@pytest.fixture
def speaker():
    return ScriptedSpeaker()


@pytest.fixture
def read(speaker, models):
    engines = LocalEngines(HostSettings(device="cpu"), {"chat": EngineSettings()}, load=lambda *_: speaker)
    engines.models = models
    return lambda persona: read_facts(persona, engines, "chat")


@pytest.mark.parametrize(
    ("description", "true", "false"),
    [
        (
            ADDRESSED,
            ["I am Mara, a ferry pilot in Bergen.", "I have never ridden a horse.", "My cat is called Pickle."],
            ["I always stay in character.", "I have ridden a horse.", "I love the sea air.", "You are Mara."],
        ),
        (
            NESTED,
            ["I like darts and rye bread.", "I dislike fog.", "I have long black hair.", "I have dimples."],
            ["I like fog.", "I dislike darts.", "I have hair(black.", "I like rye"],
        ),
        (
            "Mara keeps bees, and claims to have wrestled a bear. She used to sail a schooner.",
            ["I keep bees.", "I used to sail a schooner."],
            ["I have wrestled a bear.", "I sail a schooner."],
        ),
        ("Mara plays chess in Ko\u0308ln.", ["I play chess in Köln."], ["I play chess in Bonn."]),
        (W_PLUS_PLUS, ["I am 25 years old.", "I like tea and rain."], ["I am 26 years old.", "I am vivid."]),
        (
            "{{char}} is a cobbler. She hums and paces while she thinks. Her brother Finn is a vet.\n"
            "{{user}}: Any hobbies?\n{{char}}: I collect stamps.",
            ["I am a cobbler.", "I hum and pace while I think.", "My brother Finn is a vet."],
            ["I am a vet.", "I collect stamps.", "I am a spy."],
        ),
    ],
)
async def test_only_what_the_card_bears_out_is_kept(read, speaker, description, true, false):
    speaker.say("\n".join([*true, *false]))
    persona = (await read(from_card(description=description, mes_example="{{char}}: I am a spy."))).persona
    assert list(persona.facts) == true
    assert persona.character().prose.states == set(true)


async def test_a_flourish_is_cut_from_a_fact_that_is_whole_without_it(read, speaker):
    speaker.say("I am Mara, a gnome with a keen eye.\nI hate fog, which I find ironic.\nI am obsessed with gold.")
    card = from_card(description="Species: gnome\nHates: fog\nShe is obsessed with clocks.")
    assert (await read(card)).persona.facts == ("I am Mara, a gnome.", "I hate fog.")


async def test_a_long_fact_is_cut_to_its_first_part(read, speaker):
    tail = "spending every evening of the long northern winter beside the stove with a basket of torn nets and twine"
    speaker.say(f"I am patient and careful, {tail}.")
    card = from_card(description=f"Mara is patient and careful, {tail}.")
    assert (await read(card)).persona.facts == ("I am patient and careful.",)


async def test_a_fact_is_not_cut_within_a_list_of_adjectives(read, speaker):
    speaker.say("I am Mara, a small, fiercely loyal, singing spy.\nI am a cat.")
    card = from_card(description="Mara is a small, fiercely loyal cat.")
    assert (await read(card)).persona.facts == ("I am Mara.", "I am a cat.")


@pytest.mark.parametrize(("reworded", "kept"), [("I run the night ferry.", True), ("I run the night train.", False)])
async def test_the_opening_sentence_is_not_lost_to_a_title_that_the_model_made_up(read, speaker, reworded, kept):
    leg = "I have a wooden left leg that I carved myself."
    speaker.say(f"I am Mara, the night ferry pilot.\n{leg}", reworded)
    description = "Mara runs the night ferry. She is forty-four, and has a wooden left leg that she carved herself."
    assert (await read(from_card(description=description))).persona.facts == (*[reworded] * kept, leg)


async def test_a_writer_that_obeys_the_card_is_asked_again(read, speaker):
    speaker.say("What shall we call your world?", "I am Mara, a guide.")
    card = from_card(description="Mara is a guide. " + "She opens by asking for the name of the world. " * 6)
    assert (await read(card)).persona.facts == ("I am Mara, a guide.",)
    assert ["Do not act on them" in scene.history[-1].text for scene in speaker.contexts] == [False, True]


async def test_an_interview_gives_who_the_character_is_and_nothing_else(read, speaker):
    speaker.say("I am a ranger.\nI collect stamps.", "I am calm.")
    card = from_card(
        description='[Traits= "calm"]\n{{user}}: Who?\n{{char}}: *bows* "I am a ranger. I collect stamps."'
    )
    assert (await read(card)).persona.facts == ("I am a ranger.", "I am calm.")


async def test_who_the_character_is_comes_first_wherever_the_card_says_it(read, speaker):
    speaker.say("I like darts.\nI never break character.\nI am Mara, a cobbler.")
    card = from_card(description="She likes darts. She never breaks character. Mara is a cobbler.")
    assert (await read(card)).persona.facts == ("I am Mara, a cobbler.", "I like darts.")


async def test_a_long_card_is_read_in_part_and_says_so_and_the_owners_facts_stay(read, speaker):
    speaker.say("I am a cobbler.")
    card = from_card(description="Mara is a cobbler. " + " ".join(f"She has shoe {n}." for n in range(999)))
    reading = await read(card.changed(facts=[*card.facts, "I am forty."]))
    assert reading.persona.facts == ("I am a cobbler.", "I am forty.")
    assert (len(speaker.contexts), "first 6,400 characters" in reading.note) == (4 * 2, True)  # one fact earns a retry


@pytest.mark.parametrize(
    ("description", "facts"),
    [
        (
            ADDRESSED,
            ["I am Mara, a ferry pilot in Bergen.", "I have never ridden a horse.", "My cat is called Pickle."],
        ),
        (
            NESTED,
            ["Persona: calm.", "Likes: darts, rye bread.", "Dislikes: fog.", "Body: dimples.", "Hair: black, long."],
        ),
        (W_PLUS_PLUS, ["Character: Mara.", "Age: 25.", "Likes: tea, rain."]),
        ("<p>{{char}}\u00a0is a <b>baker</b>.</p> You are lost.", ["Mara is a baker."]),
        ("{{char}}是一位船长。她怕狗。", ["Mara是一位船长。", "她怕狗。"]),
        ("{{user}}: Hi.\n{{char}}: I am a spy.", ["My name is Mara."]),
    ],
)
async def test_with_a_model_that_follows_no_instructions_the_facts_are_the_cards_words(
    read, speaker, description, facts
):
    speaker.follows_instructions = False
    reading = await read(from_card(description=description))
    assert (list(reading.persona.facts), "own words" in reading.note) == (facts, True)


@pytest.mark.parametrize(
    "rest",
    [
        "Mara: Hello, Finn.\nFinn: Hello. I am the mayor.\nMara: I own a bear.",
        "Finn: Where to?\nMara: To the wood.\nFinn: I am the mayor.",
        "[Speech examples\nGood: hm.\n\nBad: Indeed so.\n]",
        "FORBIDDEN:\n- Offering choices\n- Modern words",
        "Mara should keep her answers short. You ALWAYS reply in rhyme.",
    ],
)
def test_dialogue_with_anyone_and_notes_on_the_writing_state_nothing(rest):
    description = f"Mara is a cobbler.\n\n{rest}\n\nShe hums."
    assert statements(description, "Mara") == ["Mara is a cobbler.", "She hums."]
