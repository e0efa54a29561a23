import pytest

from bot.commands import MENU
from tests.bot.conftest import ADMIN, ALICE, BOB, OWNER, on_both

ANYONE = ["start", "help", "whoami", "privacy", "personas", "persona", "retry", "undo", "why", "memory", "export"]
ANYONE += ["forget", "claim wrong", "continue", "iam", "cast list", "remember tea", "timezone"]
ADMINS = ["persona juno", "reset", "mode addressed", "report", "review", "block", "note", "follow", "roleplay on"]
ADMINS += ["usage", "voice off"]
ADMINS += ["cast add juno", "cast remove juno", "cast clear", "length short", "filter off", "guard watch"]
OWNERS = [
    "swap odile",
    "engine",
    "link",
    "unlink",
    "status",
    "dashboard",
    "character new",
    "character edit juno",
    "character import",
]
OWNERS += ["character rollback juno", "character delete juno", "character reread juno"]
OWNERS += ["character greeting juno", "character lore juno"]


def test_the_lists_here_cover_every_command():
    typed = [*ANYONE, *ADMINS, *OWNERS]
    assert all(any(f"{line} ".startswith(f"{one.name} ") for line in typed) for one in MENU)


@on_both
@pytest.mark.parametrize(("user", "refused"), [(ALICE, ADMINS + OWNERS), (ADMIN, OWNERS), (OWNER, [])])
async def test_every_command_under_each_role(unstarted, user, refused):
    bot = await unstarted.start(limits__messages_per_minute=60)
    for line in (*ANYONE, *ADMINS, *OWNERS):
        file = {"file": ("new.toml", b'name = "New"\nfacts = ["I am new."]')} if line == "character import" else {}
        text = await bot.ask(user, f"/{line}", bot.group, **file)
        assert text or bot.fake.forms, line
        assert text.startswith("Only ") == (line in refused), (line, text)
    assert not bot.services.health.failures


@on_both
async def test_a_button_is_checked_like_a_typed_command(bot):
    (picker,) = await bot.send(ALICE, "/personas", bot.group)
    assert (await bot.press(ALICE, picker, "Juno"))[0].text.startswith("Only ")
    await bot.press(ADMIN, picker, "Juno")
    assert await bot.ask(BOB, "Hi.", bot.group) == "Juno heard Hi."


@on_both
async def test_the_first_to_claim_with_the_code_becomes_the_owner(unstarted):
    bot = await unstarted.start(**{f"{unstarted.fake.name}__owners": "[]"})
    assert "not the code" in await bot.ask(BOB, "/claim café")
    assert "You now own" in await bot.ask(ALICE, f"/claim {bot.services.claim_code}")
    assert "already has an owner" in await bot.ask(BOB, f"/claim {bot.services.claim_code}")
    await bot.start(**{f"{unstarted.fake.name}__owners": "[]"})
    assert "(owner)" in await bot.ask(ALICE, "/whoami")


@on_both
async def test_a_blocked_user_gets_no_replies_even_after_forget(bot):
    await bot.send(OWNER, f"/block {bot.id(ALICE)}")
    assert "Done" in (await bot.press(ALICE, (await bot.send(ALICE, "/forget"))[0], "Yes, forget me"))[0].text
    assert "blocked" in await bot.ask(ALICE, "Hi.")
    await bot.send(OWNER, f"/block {bot.id(ALICE)} off")
    assert await bot.ask(ALICE, "Hi.") == "Odile heard Hi."


@on_both
async def test_usage_is_an_owners_for_all_and_an_admins_for_their_chats(bot):
    for user, chat in ((ALICE, None), (BOB, None), (ALICE, bot.group)):
        await bot.send(user, "Hi.", chat)
    assert (await bot.ask(OWNER, "/usage")).startswith("Today: 3 replies, 9 tokens")
    assert (await bot.ask(ADMIN, "/usage", bot.group)).startswith("Today: 1 reply, 3 tokens")
