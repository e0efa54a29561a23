"""Recall, the premise check, the guard and memory, with the real reader behind a scripted writer."""

from dataclasses import replace

import pytest

from engine.api import Character, Found, Memory, Prose, Turn
from engine.settings import EngineSettings
from tests.engine.reply.conftest import ADA, SLIP


def found(text, author="Sam", user="", before="", own=False):
    return Found(Turn(text, own, author, user), "2 days ago", 0, 3.0, before)


@pytest.mark.slow
async def test_recall_finds_one_fact_among_five_hundred(ask):
    padding = tuple(f"I keep box number {number} on shelf {number % 17}." for number in range(497))
    reply = await ask("What is your dog called?", character=replace(ADA, facts=padding + ADA.facts))
    assert reply.recalled[0] == "I have a greyhound called Tick."


@pytest.mark.parametrize(
    ("message", "of_the_character"), [("what did i tell you i restore?", False), ("What do you restore?", True)]
)
async def test_a_question_about_a_user_recalls_nothing_of_the_character(ask, message, of_the_character):
    reply = await ask(message, found=(found("I restore old chairs."),))
    assert (ADA.facts[0] in reply.recalled) == of_the_character
    assert ('The user said 2 days ago: "I restore old chairs."' in reply.recalled) != of_the_character


async def test_lore_comes_by_its_keys_and_by_meaning(ask):
    lore = ("The Murk are creatures that eat light.", "Vell is a port city built on stilts.")
    character = replace(ADA, lore=lore)
    assert lore[1] in (await ask("Is there a port city nearby?", character=character)).recalled
    assert lore[0] in (await ask("Hello.", character=character, cued_lore=lore[:1])).recalled
    assert not set(lore) & set((await ask("Hello.", character=character)).recalled)


@pytest.mark.parametrize("lower_case", [True, False])
async def test_a_speaker_without_capitals_gets_its_names_back(ask, speaker, lower_case):
    speaker.lower_case, said = (
        lower_case,
        "I'm ada. My dog is called tick, and clocks tick at gannet rock, on gannet eggs.",
    )
    character = replace(ADA, facts=(*ADA.facts, "I work on Gannet Rock."))
    reply = await ask("Who are you?", said, character=character, settings=EngineSettings(guard=False), speaker=speaker)
    named = "I'm Ada. My dog is called Tick, and clocks tick at Gannet Rock, on gannet eggs."
    assert reply.text == (named if lower_case else said)


@pytest.mark.parametrize(
    ("message", "denied"),
    [
        ("how was the boat trip u went on", ADA.facts[1]),
        ("How many clocks have you restored?", ""),
        ("if you could go on a boat where would you sail", ""),
        ("have you ever been on a boat?", ""),
        ("i sail my boat every weekend", ""),
    ],
)
async def test_only_a_false_premise_is_denied(ask, writer, message, denied):
    assert (await ask(message, "I've never been on a boat.")).denied == denied
    assert writer.contexts[-1].correcting == bool(denied)


@pytest.mark.parametrize(
    "draft",
    [
        "*Her eyes widen. She sets the tweezers down.* Oh!",
        "If I had a boat, I would sail it to Skye.",
        "Your boat sounds lovely.",
        "Je prends mon bateau tous les dimanches avec mon chat.",
    ],
)
async def test_what_asserts_nothing_false_is_left_alone(ask, draft):
    reply = await ask("guess what", draft, character=replace(ADA, facts=(*ADA.facts, "I have grey eyes.")))
    assert (reply.text, reply.outcome) == (draft, "clean")


async def test_of_the_facts_that_a_premise_may_deny_the_nearest_is_named(ask):
    hild = Character("Hild", ("I have no magic.", "I have never seen a dragon."))
    assert (await ask("how many dragons have u slain now, five?", character=hild)).denied == hild.facts[1]


async def test_a_turn_in_another_language_is_not_guarded(ask):
    reply = await ask("Hola, ¿qué hiciste el fin de semana pasado?", SLIP)
    assert (reply.text, reply.outcome, reply.learned) == (SLIP, "unchecked", ())


async def test_the_character_is_held_to_its_name(ask):
    assert (await ask("lol ur funny", "I'm not Ada.", "I try.")).text == "I try."


async def test_a_draft_that_plays_along_is_drawn_again(ask):
    reply = await ask("how was the boat trip u went on", "Lovely, we sailed to Skye.", "I've never been on a boat.")
    assert (reply.text, reply.outcome) == ("I've never been on a boat.", "repaired")


async def test_no_sentence_comes_back_unless_there_is_nothing_else_to_say(ask):
    history = (Turn("Busy?"), Turn("Yes. The springs need oiling.", own=True), Turn("Go on."))
    assert (
        await ask("", "Yes. The springs need oiling!", "So do the wheels.", history=history)
    ).text == "Yes. So do the wheels."
    assert (await ask("", "The springs need oiling.", history=history)).text == "The springs need oiling."
    assert (await ask("", "Oh! The springs need oiling.", "The springs need oiling.", history=history)).text.endswith(
        "oiling."
    )


@pytest.mark.parametrize(
    ("message", "changes", "sentences"),
    [
        ("lol ok", {}, 2),
        ("my dog died", {}, 7),
        ("What did the shelf look like?", {}, 7),
        ("*I point at the shelf.*", {"prose": Prose(role_play=True)}, 12),
        ("What did the shelf look like?", {"reply_length": "short"}, 2),
        ("write me a poem", {"reply_length": "short"}, 20),
    ],
)
async def test_length_follows_the_character_and_the_chat(ask, message, changes, sentences):
    draft = "\n".join(f"Clock number {number} stood quite still." for number in range(20))
    reply = await ask(message, draft, character=replace(ADA, **changes), settings=EngineSettings(guard=False))
    assert reply.text.splitlines() == draft.splitlines()[:sentences]


async def test_what_the_character_made_up_becomes_binding(ask):
    first = await ask("Do you play anything?", "*I wind a clock.* I play the violin. I'm so glad you asked.")
    assert first.learned == (Memory("I play the violin."),)
    later = await ask(
        "Do you like music?", "I have never played the violin.", "Why do you ask?", memories=first.learned
    )
    assert (later.text, later.conflict) == ("Why do you ask?", "I play the violin.")


@pytest.mark.parametrize(
    ("stored", "said", "draft"),
    [
        ("I'm not Ada.", "Hi.", "I'm Ada."),
        (SLIP, "Hi.", "I have never been on a boat."),
        ("I have a sister called Lyra.", "I have a sister called Lyra.", "I have no sister."),
    ],
)
async def test_a_stored_slip_or_echo_binds_nothing(ask, stored, said, draft):
    history = (Turn(said), Turn(stored, own=True), Turn("Is that so?"))
    reply = await ask("", draft, history=history, memories=(Memory(stored),))
    assert (reply.text, reply.outcome) == (draft, "clean")


async def test_a_users_claim_about_the_character_is_never_remembered(ask):
    reply = await ask("You speak fluent Welsh. I grow leeks.", "Yes, I speak fluent Welsh.", sender="sam", guard="off")
    assert reply.learned == (Memory("I grow leeks.", "sam", "Sam"),)


async def test_an_event_is_remembered_but_not_what_is_quoted_or_acted(ask):
    event = "my boss shouted at me in front of the whole office"
    told = await ask(f'ugh. {event}\n*I draw my sword*\nmy mate said "I live in Madrid"', sender="sam")
    assert told.learned == (Memory(event, "sam", "Sam"),)


async def test_the_second_world_lacks_the_facts_in_play(ask, speaker, monkeypatch):
    rendered, render = [], speaker.render
    monkeypatch.setattr(speaker, "render", lambda scene: rendered.append(scene) or render(scene))
    await ask("What is your dog called?", speaker=speaker)
    assert [(world.facts, world.recalled) for world in rendered[-2:]] == [(ADA.facts, ADA.facts[2:]), (ADA.facts, ())]


async def test_one_users_correction_leaves_anothers_memory(ask):
    memories = Memory("I live in Paris.", "sam", "Sam"), Memory("I live in Paris.", "kit", "Kit")
    assert (await ask("I live in Tokyo now.", sender="sam", memories=memories)).replaced == memories[:1]


@pytest.mark.parametrize("recall", [True, False])
@pytest.mark.parametrize("changes", [{"distractors": "memory"}, {"distractors": "nearest"}, {"listener": "context"}])
async def test_every_world_keeps_its_prefix_from_turn_to_turn(changes, recall, ask, speaker, monkeypatch):
    rendered, render = [], speaker.render
    monkeypatch.setattr(speaker, "render", lambda context: rendered.append(context) or render(context))
    settings = EngineSettings(recall=recall, guard=False, premise_check=False, worlds=3, **changes)
    opening = (Turn("Hi."), Turn("Good day.", own=True), Turn("Have you been on a boat?"))
    later = (*opening, Turn("Never.", own=True), Turn("What is your dog called?"))
    for history in (opening, later):
        await ask("", settings=settings, history=history, speaker=speaker)
    rendered = list(dict.fromkeys(rendered))
    assert len(rendered) == 6
    assert [(one.facts, one.history) for one in rendered[:3]] == [(one.facts, one.history[:3]) for one in rendered[3:]]


async def test_forgetting_a_chat_drops_its_embeddings_alone(ask, models):
    character = replace(ADA, lore=("Vell is a port city built on stilts.",))
    await ask("Would you like a purple newt?", character=character, conversation=1)
    await ask("Do you like hats of straw?", conversation=2)
    models.forget([1])
    kept = " ".join(models.embedder._cache)
    assert ("newt" in kept, "straw" in kept, "stilts" in kept) == (False, True, True)


@pytest.mark.slow
async def test_a_sentence_far_into_a_long_description_is_recalled(ask, writer):
    filler = " ".join(f"Shelf {number} of the workshop holds springs." for number in range(60))
    parrot = "Ada's parrot is called Admiral."
    character = replace(ADA, prose=Prose(f"{filler} {parrot} {filler}"))
    for message, is_recalled in (("what is your parrot called?", True), ("nice weather today", False)):
        await ask(message, character=character)
        assert (parrot in writer.contexts[-1].described) == is_recalled


async def test_an_old_answer_is_found_beside_its_question(ask):
    old = found("A leek took second place at the fair.", before="u ever win anything", own=True)
    for message, is_found in (("what did u say u won again", True), ("nice weather today", False)):
        reply = await ask(message, found=(old,))
        assert any("leek" in note and "win anything" in note for note in reply.recalled) == is_found


async def test_a_sentence_with_one_word_changed_is_a_repeat(ask):
    history = (Turn("The kettle is on, so pull up a chair and rest.", own=True), Turn("Thanks for that."))
    reply = await ask("", "The kettle is on, so pull up a stool and rest.", "You are welcome.", history=history)
    assert (reply.text, reply.changes) == ("You are welcome.", ("repeat",))


@pytest.mark.parametrize(("message", "is_told"), [("what were we talking about", True), ("muy bien", False)])
async def test_the_model_is_told_when_the_chat_goes_back_to_english(ask, writer, message, is_told):
    spanish = (Turn("Hola, ¿cómo estás esta noche, amiga?"), Turn("Muy bien, gracias por preguntar.", own=True))
    await ask("", history=(*spanish, Turn(message)))
    assert writer.contexts[-1].back_to_english == is_told


@pytest.mark.parametrize(
    ("greeting", "sent"), [("*She nods.* Hello.", "*She waves.*"), ("*I nod.* Hello.", "*I wave at her.*")]
)
async def test_actions_stay_in_the_person_that_they_were_told_in(ask, greeting, sent):
    history = Turn(greeting, own=True), Turn("*I come in.*")
    assert (await ask("", "*I wave at her.*", "*She waves.*", history=history)).text == sent


async def test_one_action_in_the_first_person_does_not_let_in_more(ask):
    told = ("*She nods.*", "*She sits.*", "*She hums.*", "*I smile.*")
    history = tuple(turn for text in told for turn in (Turn(text, own=True), Turn("*I wait.*")))
    assert (await ask("", "*I wave at her.*", "*She waves.*", history=history)).text == "*She waves.*"


async def test_a_short_reply_does_not_end_before_it_has_spoken(ask):
    said = '*She sighs softly, and puts the little brass spring back on the bench.* "Very well, then."'
    assert (await ask("ok", f"{said} *She leaves.*")).text == said


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("whats ur horse called", "My mule's called Bishop. He's a sturdy beast, and my loyal companion."),
        ("u told me u have a twin sister", "Apologies, I'm an only child. No twin sisters here."),
    ],
)
async def test_a_correction_is_let_through_whole(ask, message, said):
    hild = Character("Hild", ("I am fifty-two.", "I am an only child.", "I ride a mule called Bishop."))
    reply = await ask(message, said, character=hild)
    assert (reply.text, reply.outcome, reply.denied in hild.facts) == (said, "clean", True)


@pytest.mark.parametrize(
    ("message", "user", "who"),
    [
        ("name the fruit im allergic to", "sam", "The user"),
        ("u know that allergy i told u about", "sam", "The user"),
        ("is it fruit season yet", "sam", None),
        ("remind me what sam cant eat", "kit", "Sam"),
        ("which of us cant eat kiwi", "kit", "Sam"),
        ("name the fruit im allergic to", "another sam", None),
        ("nice weather today", "sam", None),
    ],
)
async def test_an_old_line_is_shown_when_it_is_asked_about_and_stays_its_writers(ask, message, user, who):
    old = found("anything but kiwi, makes lips swell up", user="sam", before="Would you like some fruit?")
    history = (Turn(message, author=user.split()[-1].title(), user=user),)
    reply = await ask("", history=history, found=(old,), sender=user, group=True)
    assert [one.partition(" said")[0] for one in reply.recalled if "kiwi" in one] == [who] * bool(who)


async def test_asking_it_to_remember_your_own_life_is_no_false_premise(ask):
    reply = await ask("do u remember how my boat trip went", character=ADA)
    assert (reply.denied, reply.recalled) == ("", ())


@pytest.mark.parametrize(
    ("told", "message", "draft", "stopped"),
    [
        ("my sister nadia says quit", "who told me to quit again?", "My sister Nadia told you to.", True),
        ("my sister nadia says quit", "who told me to quit again?", "Your sister Nadia told you to.", False),
        ("my sister nadia says quit", "write her a card for me", "To my sister Nadia, with all good wishes.", False),
        ("my greyhound Tick is ill", "who is that barking?", "That's Tick, as usual.", False),
    ],
)
async def test_a_users_relation_is_not_the_characters(ask, told, message, draft, stopped):
    history = (Turn(told, author="Sam"), Turn("Oh dear.", own=True), Turn(message, author="Sam"))
    reply = await ask(message, draft, "It was Nadia, as you said.", history=history)
    assert reply.text == ("It was Nadia, as you said." if stopped else draft)


async def test_a_slip_in_answer_to_a_question_about_the_user_is_taken_for_a_mix_up(ask, writer):
    drafts = "I have been on a boat many times.", "You go rowing."
    reply = await ask("what did i tell you about boats?", *drafts, settings=EngineSettings(profile="plain"))
    assert (reply.text, reply.conflict) == ("You go rowing.", ADA.facts[1])
    assert (writer.contexts[-1].fault, writer.contexts[-1].recalled) == ("borrowed", ())
