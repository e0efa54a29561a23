import asyncio
import json

from bot.personas import library
from tests.bot.conftest import ALICE, OWNER, on_both, on_discord
from tests.fakes.server import until
from tests.fakes.writer import echo

ADA = "Name: Ada\nStyle: Dry.\nGreeting: Mind the springs.\n- I restore clocks.\n\nI hate boats."
CARD = {
    "name": "Ivo",
    "description": "{{char}} is a beekeeper. He plays the tuba.",
    "first_mes": "Mind the hives.",
    "alternate_greetings": ["Honey, {{user}}?"],
}
WORLD = {"entries": {"0": {"key": ["old mill"], "content": "The mill burned. It was rebuilt. It burned again."}}}


def as_file(name, document):
    return name, json.dumps(document).encode()


async def lore_in_use(bot, message):
    await bot.send(OWNER, "/reset")
    await bot.send(OWNER, message)
    return bot.writer.contexts[-1].lore


async def facts_in_use(bot, user=OWNER):
    await bot.send(user, "Hi.")
    return bot.writer.contexts[-1].facts


async def test_new_edit_and_rollback_each_make_a_version(bot):
    await bot.press(OWNER, (await bot.send(OWNER, f"/character new\n{ADA}"))[0], "Speak here")
    assert await facts_in_use(bot) == ("I restore clocks.", "I hate boats.")
    form = (await bot.send(OWNER, "/character edit ada"))[-1].text
    assert "version 2" in await bot.ask(OWNER, form.replace("hate", "love"))
    assert await facts_in_use(bot) == ("I restore clocks.", "I love boats.")
    assert "version 3" in await bot.ask(OWNER, "/character rollback ada")
    assert await facts_in_use(bot) == ("I restore clocks.", "I hate boats.")


@on_discord
async def test_discord_edits_in_a_modal(bot):
    await bot.send(OWNER, "/character edit odile")
    (form,) = bot.fake.forms
    text = form["components"][0]["components"][0]["value"]
    await bot.after(bot.fake.submit, OWNER, form, text.replace("cannot swim", "swim daily"))
    assert "I swim daily." in await facts_in_use(bot)


@on_both
async def test_a_card_comes_in_as_an_attachment_once(bot, data):
    card = ("Seraphina.png", (data / "cards" / "Seraphina_v2_and_ccv3.png").read_bytes())
    bot.writer.say("I have pink hair.")
    assert "- I have pink hair." in await bot.ask(OWNER, "/character import", file=card)
    assert "already taken" in await bot.ask(OWNER, "/character import", file=card)
    assert "cut off" in await bot.ask(OWNER, "/character import", file=("Cut.png", card[1][:2000]))


async def test_deleting_moves_chats_to_the_default_and_keeps_reports_readable(bot):
    await bot.send(ALICE, "/persona juno")
    await bot.send(ALICE, "Hi.")
    assert "is the default" in await bot.ask(OWNER, "/character delete odile")
    await bot.press(OWNER, (await bot.send(OWNER, "/character delete juno"))[0], "Yes, delete")
    await bot.start()
    assert await bot.ask(ALICE, "Hi.") == "(Odile speaks here now.)\nOdile heard Hi."
    assert "juno" not in await bot.ask(ALICE, "/personas")
    assert "Juno" in next(iter((await bot.send(OWNER, "/report"))[0].files.values()))


async def test_a_persona_with_no_facts_is_refused(bot):
    assert '"facts" is missing' in await bot.ask(OWNER, "/character new\nName: Ada\nStyle: Dry.")
    assert "ada" not in await bot.ask(OWNER, "/personas")


@on_both
async def test_an_import_shows_progress_and_then_the_facts_that_the_card_bears_out(bot):
    bot.writer.say("I am Ivo, a beekeeper.\nI play the tuba.\nI own a yacht.")
    progress, done = await bot.send(OWNER, "/character import", file=as_file("ivo.json", CARD))
    assert "part 1 of 1" in progress.text
    assert ("I play the tuba." in done.text, "yacht" in done.text) == (True, False)


async def test_a_chat_is_answered_while_a_card_is_being_read(bot, monkeypatch):
    reading, finish = asyncio.Event(), asyncio.Event()

    async def read_facts(name, character):
        reading.set()
        await finish.wait()
        return ("I am a beekeeper.",)

    monkeypatch.setattr(bot.services.engines, "read_facts", read_facts)
    await bot.accepted(bot.fake.command, OWNER, "/character import", file=as_file("ivo.json", CARD))
    await reading.wait()
    await bot.accepted(bot.fake.say, OWNER, "Hi.")
    await until(lambda: any(sent.text == "Odile heard Hi." for sent in bot.fake.sent))
    finish.set()
    await bot.reception.idle()
    assert "Imported Ivo" in bot.fake.sent[-1].text


async def test_an_import_keeps_its_facts_until_it_is_read_again(bot):
    stored = {"name": "Ivo", "facts": ["I am a beekeeper.", "I tuba(plays."], "card": json.dumps({"data": CARD})}
    with bot.db.transaction() as store:
        store.personas.add_version("ivo", "Ivo", json.dumps(stored), None)
    await bot.send(OWNER, "/persona ivo")
    assert await facts_in_use(bot) == tuple(stored["facts"])
    bot.writer.script = lambda scene: "I play the tuba." if scene.instruction else echo(scene)
    said = await bot.ask(OWNER, "/character reread ivo")
    assert ("version 2" in said, "/character rollback ivo" in said) == (True, True)
    assert await facts_in_use(bot) == ("I play the tuba.",)


async def test_an_alternate_greeting_is_chosen_and_opens_the_history(bot):
    await bot.send(OWNER, "/character import", file=as_file("ivo.json", CARD))
    await bot.press(OWNER, (await bot.send(OWNER, "/character greeting ivo"))[0], "Use 1")
    assert "no alternate greeting 2" in await bot.ask(OWNER, "/character greeting ivo 2")
    shown = await bot.ask(ALICE, "/persona ivo")
    await bot.send(ALICE, "Yes.")
    assert shown.splitlines()[-1] == bot.writer.contexts[-1].history[0].text == "Honey, User3?"


@on_both
async def test_a_lorebook_is_attached_and_a_fired_entry_reaches_the_model_whole(bot):
    assert "/character lore NAME" in await bot.ask(OWNER, "/character import", file=as_file("w.json", WORLD))
    assert "(old mill)" in await bot.ask(OWNER, "/character lore odile", file=as_file("w.json", WORLD))
    assert await lore_in_use(bot, "Is that the old mill?") == (WORLD["entries"]["0"]["content"],)


async def test_lore_is_written_edited_and_deleted_in_a_chat(bot):
    await bot.send(OWNER, "/character lore odile new\nKeys: reef, /ro+cks?,/i\nOrder: 5\nIt is sharp.\nKeep off.")
    with bot.db.snapshot() as store:
        number = len(library.persona_of(library.find(store, "odile")).lore)
    form = (await bot.send(OWNER, f"/character lore odile {number}"))[-1].text
    assert "scan_depth" in await bot.ask(OWNER, form.replace("depth: 2", "depth: far"))
    await bot.send(OWNER, form.replace("sharp", "blunt"))
    assert await lore_in_use(bot, "Rooocks, ahoy!") == ("It is blunt.\nKeep off.",)
    await bot.send(OWNER, f"/character lore odile delete {number}")
    assert await lore_in_use(bot, "The reef!") == ()
    assert "no lore entry 99" in await bot.ask(OWNER, "/character lore odile 99")


async def test_an_old_form_does_not_undo_a_newer_edit(bot):
    form = (await bot.send(OWNER, "/character edit odile"))[-1].text
    await bot.send(OWNER, form.replace("cannot swim", "swim daily"))
    assert "Nothing is saved" in await bot.ask(OWNER, form.replace("cannot swim", "dive"))
    await bot.send(OWNER, form.replace("Style: ", "Style: Loud. "))
    assert ("I swim daily." in await facts_in_use(bot), bot.writer.contexts[-1].style[:5]) == (True, "Loud.")


@on_both
async def test_a_name_that_ends_like_an_option_is_a_name(bot):
    card = ("a.toml", b'name = "Agent 47"\nfacts = ["I am bald."]')
    await bot.send(OWNER, "/character import", file=card)
    await bot.send(OWNER, "/character edit agent-47", file=card)
    assert "saved as version 3" in await bot.ask(
        OWNER, "/character rollback Agent 47" if bot.fake.name == "telegram" else "/character rollback agent-47"
    )


@on_discord
async def test_discords_options_are_never_read_out_of_each_other(bot):
    options = [{"name": "text", "type": 3, "value": "My dog follows me everywhere"}]
    await bot.after(bot.fake._interact, ALICE, None, 2, {"id": "1", "name": "remember", "type": 1, "options": options})
    assert "You pinned: My dog follows me everywhere" in await bot.ask(ALICE, "/memory")


async def test_a_form_is_never_saved_over_a_character_with_a_like_name(bot):
    await bot.send(OWNER, "/character new\nName: Odile 1\nI am another.")
    form = (await bot.send(OWNER, "/character edit odile"))[-1].text
    assert "as odile, version 2" in await bot.ask(OWNER, form.replace("cannot swim", "dive"))
