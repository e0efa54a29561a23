from tests.bot.conftest import ALICE, OWNER, on_both, on_discord

ADA = "Name: Ada\nStyle: Dry.\nGreeting: Mind the springs.\n- I restore clocks.\n\nI hate boats."


async def facts_in_use(bot, user=OWNER):
    await bot.send(user, "Hi.")
    return bot.speaker.contexts[-1].facts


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
    assert "I have pink hair." in await bot.ask(OWNER, "/character import", file=card)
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
