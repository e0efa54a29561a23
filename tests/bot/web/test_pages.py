import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from bot.actions.configuring import key_variable
from bot.config.reference import commented_config
from bot.config.settings import load_config
from bot.personas import library
from bot.personas.files import read_file
from storage.repositories.replies import Scores
from tests.bot.commands.test_characters import CARD, WORLD, as_file
from tests.bot.conftest import ALICE, BOB, OWNER, on_both
from tests.fakes.model_server import MODEL, FakeModelServer
from tests.fakes.writer import PAUSE


async def persona(site, name="odile"):
    return library.persona_of(await site.bot.db.read(library.find, name))


async def tried(site, **form):
    return [json.loads(line) for line in (await site.post("/try", {"slug": "odile"} | form)).splitlines()]


async def test_a_card_comes_in_and_goes_out_with_its_edits(site):
    await site.post("/characters", file=as_file("ivo.json", CARD))
    await site.post("/characters", file=("broken.png", b"\x89PNG\r\n\x1a\n"))
    page = await site.get("/characters")
    assert ("Ivo is in" in page, "broken.png is damaged" in page) == (True, True)
    await site.post("/characters/ivo", {"greeting": "One.\r\n\r\nDescription: two.", "based_on": 1})
    Image.new("RGB", (9, 9), "red").save(picture := io.BytesIO(), "JPEG")
    await site.post("/characters/ivo/avatar", file=("me.jpg", picture.getvalue()))
    async with site.http.get(f"{site.address}/characters/ivo/export.png") as response:
        exported = read_file("ivo.png", await response.read())
    assert (exported.persona.greeting, Image.open(io.BytesIO(exported.avatar)).size) == (
        "One.\n\nDescription: two.",
        (9, 9),
    )


async def test_each_fault_names_its_field_and_nothing_is_saved(site):
    answer = await site.post("/characters/odile", {"name": " ", "facts": "ok\n" + "x" * 501, "style": "Loud."}, 400)
    assert (set(answer["fields"]), (await persona(site)).style == "Loud.") == ({"name", "facts"}, False)
    assert set((await site.post("/new-character", {"name": "Juno", "facts": "I am."}, 400))["fields"]) == {"name"}


async def test_two_editors_keep_each_others_work_or_are_told(site):
    first = {"based_on": 1, "style": (await persona(site)).style, "scenario": ""}
    await site.post("/characters/odile", first | {"style": "Loud."})
    await site.post("/characters/odile", first | {"scenario": "At sea."})
    answer = await site.post("/characters/odile", first | {"style": "Quiet."}, 409)
    assert ("Loud." in answer["fields"]["style"], (await persona(site)).style) == (True, "Loud.")
    await site.post("/characters/odile", first | {"style": "Quiet."} | answer["set"])
    assert ((now := await persona(site)).style, now.scenario) == ("Quiet.", "At sea.")
    assert "<ins>Quiet.</ins>" in await site.get("/characters/odile/versions?from=1")
    await site.post("/characters/odile/versions/1")
    assert await persona(site) == library.bundled("odile")


async def test_a_lore_entry_is_found_again_after_another_has_moved_it(site):
    entry = {"logic": "and_any", "scan_depth": 2, "order": 100, "enabled": "true"}
    await site.post("/characters/juno/lore", file=as_file("w.json", WORLD))
    await site.post("/characters/juno/lore/new", entry | {"keys": "reef, rocks", "content": "Sharp."})
    last = len((await persona(site, "juno")).lore)
    await site.post(f"/characters/juno/lore/{last - 1}", {"delete": "yes", "based_on": 3})
    await site.post(
        f"/characters/juno/lore/{last}", entry | {"keys": "reef, rocks", "content": "Blunt.", "based_on": 3}
    )
    await site.post(f"/characters/juno/lore/{last}", entry | {"content": "Lost.", "based_on": 3}, 400)
    lore = (await persona(site, "juno")).lore
    assert (len(lore), lore[-1].keys, lore[-1].content) == (last - 1, ("reef", "rocks"), "Blunt.")


async def test_a_trial_streams_takes_unsaved_edits_and_stores_nothing(site):
    writer = site.bot.writer
    writer.say(f"It is late. The fog is {PAUSE} in.")
    first, *_, last = await tried(site, message="Hi.", facts="I am a mermaid.")
    assert (first["text"], last["text"]) == ("It is late.", "It is late. The fog is in.")
    assert (writer.contexts[-1].facts, bool(last["notes"])) == (("I am a mermaid.",), True)
    writer.say("Yes.")
    await tried(site, message="Is it?", trial=last["trial"])
    assert site.bot.heard() == ["Hi.", last["text"], "Is it?"]
    assert await site.bot.db.read(lambda store: (store.chats.count(), library.find(store, "odile").number)) == (0, 1)


@on_both
async def test_one_press_mends_a_flagged_reply(site):
    bot = site.bot
    bot.writer.say("I swim daily.")
    await bot.send(ALICE, "Do you swim?", bot.group)
    scores = Scores(contradiction=0.9, flagged=True, against="I cannot swim.", against_fact=True)
    await site.get("/")  # takes up the read that signing in began
    await bot.db.write(lambda store: store.replies.save_scores(1, "1", scores))
    assert "Do you swim?" in await site.get("/review")
    assert "1 reply may have slipped" in await site.get("/")
    await site.post("/review/1/fact")
    await site.post("/review/1/delete")
    await bot.reception.idle()
    facts = (await persona(site)).facts
    assert ("I swim daily." in facts, "I cannot swim." in facts, len(bot.fake.withdrawn)) == (True, False, 1)
    assert "may have slipped" not in await site.get("/")


@on_both
async def test_a_chat_is_set_up_from_its_page(site):
    bot, chat = site.bot, f"/chats/{site.bot.id(site.bot.group)}"
    await bot.send(ALICE, "/remember The password is swordfish", bot.group)
    assert "swordfish" in await site.get(chat)
    await site.post(f"{chat}/pin/1")
    assert "swordfish" not in await site.get(chat)
    await site.post(f"{chat}/cast", [("cast", "juno"), ("cast", ""), ("cast", "bramble")])
    assert "Juno and Bramble" in await bot.ask(ALICE, "/cast list", bot.group)
    await site.post(f"{chat}/speaker", {"persona": "mortimer", "locked": "true"})
    assert "locked" in await bot.ask(OWNER, "/persona juno", bot.group)
    assert "timezone" in (await site.post(f"{chat}/manner", {"mode": "always", "timezone": "Narnia"}, 400))["fields"]
    assert not await bot.send(ALICE, "Hi.", bot.group, mention=False)
    await site.post(f"{chat}/manner", {"mode": "always", "length": "short"})
    await bot.send(ALICE, "Hi.", bot.group, mention=False)
    assert (bot.writer.contexts[-1].name, bot.writer.contexts[-1].chats_length) == ("Mortimer", "short")


async def test_people_are_blocked_allowed_and_erased(site):
    bot, alice = site.bot, {"user": " Telegram:3 "}
    await site.post("/people/block", alice)
    assert "blocked" in await bot.ask(ALICE, "Hi.")
    await site.post("/settings", {"access.chats": "telegram:-100"})
    await site.post("/people/allow", alice)
    assert (await bot.ask(ALICE, "Hi."), "private" in await bot.ask(BOB, "Hi.")) == ("Odile heard Hi.", True)
    await site.post("/people/erase", {"user": "telegram:33"}, 400)
    await site.post("/people/erase", alice)
    assert not (await bot.db.read(lambda store: store.personal_data.export("telegram:3")))["messages"]


@pytest.mark.parametrize(
    "pasted", ["", '\n# Mine.\n[Reports]\nTimezone = "Lisbon" # home\n[engine]\ndefault = "small"\n']
)
async def test_a_setting_keeps_the_files_comments_and_says_when_it_holds(site, pasted):
    file = Path("config.toml")
    file.write_text(before := commented_config() + pasted)
    wrong = {"limits.messages_per_minute": "0", "reports.timezone": "Narnia", "reports.at": "04:00"}
    assert (set((await site.post("/settings", wrong, 400))["fields"]), file.read_text()) == (
        set(wrong) - {"reports.at"},
        before,
    )
    await site.post("/settings", {"reports.timezone": "tokyo", "reports.at": "04:15"})
    assert ("Asia/Tokyo" in await site.bot.ask(ALICE, "/timezone"), site.bot.services.restart_due) == (True, False)
    await site.post("/settings", {"limits.messages_per_minute": "7", "engines.chat.temperature": "0.9"})
    assert "Restart now" in await site.get("/settings")
    saved = load_config().settings
    assert (saved.limits.messages_per_minute, saved.engines["chat"].temperature, saved.reports.at.minute) == (
        7,
        0.9,
        15,
    )
    comments = [
        [line[line.index("#") :] for line in text.splitlines() if "#" in line] for text in (before, file.read_text())
    ]
    assert comments[0] == comments[1]
    assert "STAYTRUE_TELEGRAM__OWNERS" in (await site.post("/settings", {"telegram.owners": "9"}, 400))["error"]


async def test_a_server_is_saved_once_it_replies_and_its_key_goes_to_no_other(site, monkeypatch):
    async with FakeModelServer(key="sk-right") as server, FakeModelServer() as other:
        monkeypatch.setenv(key_variable(server.url), "")
        form = {"url": server.url, "key": "sk-wrong", "model": MODEL}
        assert (await site.post("/setup/models", form))["offers"] == {"model": [MODEL]}
        assert "sk-wrong" not in json.dumps(await site.post("/setup/server", form, 400))
        assert not Path("config.toml").exists()
        assert (await site.post("/setup/server", form | {"key": "sk-right"}))["restarts"]
        settings = load_config().settings
        assert (settings.engine.default, settings.engines["own"].url) == ("own", server.url)
        assert "sk-right" not in Path("config.toml").read_text() + await site.get("/setup")
        await site.post("/setup/server", form | {"key": ""})
        await site.post("/setup/server", form | {"key": "", "url": other.url})
        assert "sk-right" not in str(other.headers)
    assert Path(".env").stat().st_mode & 0o777 == 0o600


async def test_a_backup_is_made_and_downloaded(site):
    await site.bot.send(ALICE, "Hi.")
    await site.post("/backups")
    await site.get("/settings")
    (file,) = site.bot.services.config.backups.files()
    async with site.http.get(f"{site.address}/backups/{file.name}") as response:
        Path("copy.db").write_bytes(await response.read())
    with closing(sqlite3.connect("copy.db")) as sql:
        assert sql.execute("SELECT count(*) FROM replies").fetchone() == (1,)


async def test_every_page_reads_either_database(url, site):
    await site.bot.send(ALICE, "Hi.", site.bot.group)
    await site.bot.send(ALICE, "Hi.")
    for path, shown in {
        "/": "The Harbour",
        "/chats?search=harb": "Odile",
        "/chats/telegram:-100": "User3",
        "/review": "2 new",
    }.items():
        assert shown in await site.get(path), path


async def test_a_restart_is_refused_while_the_settings_would_not_load(site):
    Path("config.toml").write_text("[limits]\nmessages_per_minit = 5\n")
    assert "messages_per_minute" in (await site.post("/restart", status=400))["error"]
    assert not site.bot.services.signals.restart.is_set()


async def test_unblocking_lets_nobody_into_a_private_bot(site):
    await site.post("/settings", {"access.chats": "telegram:-100"})
    await site.post("/people/unblock", {"user": "telegram:3"})
    assert "private" in await site.bot.ask(ALICE, "Hi.")


async def test_what_goes_against_the_description_is_not_offered_as_a_fact(site):
    await site.post("/characters/odile", {"description": "She has a goat."})
    site.bot.writer.say("I have no goat.")
    await site.bot.send(ALICE, "Goat?", site.bot.group)
    scores = Scores(contradiction=0.9, flagged=True, against="She has a goat.", against_fact=True)
    await site.bot.db.write(lambda store: store.replies.save_scores(1, "1", scores))
    assert "Make it a fact" not in await site.get("/review")
    await site.post("/review/1/fact", status=400)


async def test_saving_facts_that_clash_brings_a_warning(site):
    await site.post("/characters/odile", {"facts": "I cannot swim.\nI swim every day.", "description": ""})
    assert "“I swim every day.” may go against “I cannot swim.”" in await site.get("/characters/odile")
