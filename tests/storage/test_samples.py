"""What each released schema stored still opens, whole. A sample is never changed: each revision adds its own."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC
from pathlib import Path

import pytest

from bot.personas.library import bundled, persona_of
from bot.reports.archive import Archive, write_report
from bot.reports.model import Report
from storage.backends.protocol import backend_for
from storage.backup.folder import Backups
from storage.backup.restoring import restore
from storage.schema import known_revisions
from tests.bot.conftest import ALICE, BOB, OWNER, unstarted  # noqa: F401
from tests.storage.rows import every_row, opened

SAMPLES = Path(__file__).parent / "samples"
each_sample = pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda folder: folder.name)


def test_every_revision_has_a_sample():
    assert {folder.name for folder in SAMPLES.iterdir()} == set(known_revisions())


@each_sample
def test_every_stored_value_survives(sample, url, home):
    before = every_row(Path(shutil.copy(sample / "plain.db", ".")).absolute())
    del before["alembic_version"]
    restore(Path("plain.db"), backend_for(url), None, Backups(home / "backups"))
    after = every_row(url)
    for table, rows in before.items():
        assert rows, f"the sample has no {table}"
        kept = [{column: row[column] for column in rows[0]} for row in after[table]]
        if table == "persona_versions":  # an upgrade may add one
            kept = [row for row in kept if row["id"] <= max(old["id"] for old in rows)]
        assert sorted(kept, key=repr) == sorted(rows, key=repr)


@each_sample
@pytest.mark.parametrize("kind", ["plain", "encrypted"])
async def test_the_bot_carries_on_where_it_stopped(sample, kind, unstarted, home, monkeypatch):  # noqa: F811
    home.mkdir()
    shutil.copy(sample / f"{kind}.db", home / "staytrue.db")
    if kind == "encrypted":
        monkeypatch.setenv("STAYTRUE_KEY", (sample / "key.txt").read_text().strip())
    monkeypatch.setattr("bot.platforms.courier.GIVE_UP_SECONDS", float("inf"))
    bot = await unstarted.start()
    await bot.reception.idle()
    sent = {one.chat: one.text for one in bot.fake.sent}
    assert sent == {OWNER: "This waited in the outbox.", BOB: "Odile heard Still there?"}

    for _ in range(50):  # past the ids that the sample has seen
        bot.fake.push({})
    assert await bot.ask(ALICE, "Hi.") == "Ada heard Hi."
    assert bot.heard() == ["I keep bees in Tromsø. Any pets?", "I have a tortoise called Pendulum.", "Hi."]
    assert "I keep bees in Tromsø." in await bot.ask(ALICE, "/memory")
    assert await bot.ask(BOB, "Odile?", bot.group, mention=False) == "Odile heard Odile?"


@each_sample
def test_its_report_can_be_drawn_again(sample, tmp_path):
    (file,) = sample.glob("*.json")
    page = write_report(Report.model_validate_json(file.read_bytes()), tmp_path)
    assert "I love boats more than anything." in page.read_text()


@each_sample
def test_its_report_keeps_its_figures_and_loses_its_chat_text(sample, home):
    (file,) = sample.glob("*.json")
    report = Report.model_validate_json(file.read_bytes())
    page = write_report(report, home)
    shutil.copy(page, home / "2020-01-01.html")
    shutil.copy(file, home / f".{file.name}.partial")
    shutil.copy(file, home / file.name).chmod(0o644)
    Archive(home).upgrade(UTC)
    assert {one.name: one.stat().st_mode & 0o777 for one in home.iterdir()} == {file.name: 0o600, page.name: 0o600}
    assert not any("boats more than" in one.read_text() for one in home.iterdir())
    kept = Report.model_validate_json((home / file.name).read_bytes())
    assert (kept.total, kept.days, kept.broken_facts) == (report.total, report.days, report.broken_facts)


@pytest.mark.parametrize("key", [None, (SAMPLES / "0004" / "key.txt").read_text().strip()])
def test_a_quote_moves_from_the_notes_on_a_reply_to_its_writer(key):
    file = Path(shutil.copy(SAMPLES / "0004" / "plain.db", ".")).absolute()
    quote = {"text": "I live on Xyzzy Road.", "author": "Zed", "own": False, "key": "k", "sender": "telegram:9"}
    with closing(sqlite3.connect(file)) as sql, sql:
        noted = "UPDATE replies SET trace = ? WHERE id = (SELECT min(id) FROM replies) RETURNING message_id, prompt_id"
        ((reply, prompt),) = sql.execute(noted, [json.dumps({"outcome": "clean", "quote": quote})]).fetchall()
    with opened(file, key) as db, db.snapshot() as store:
        assert json.loads(store.replies.trace(reply)) == {"outcome": "clean"}
        assert store.quotes.before(prompt).text == quote["text"]
        assert store.personal_data.export("telegram:9")["quoted"] == [{"author": "Zed", "text": quote["text"]}]


def upgraded_with(slug, document):
    """The persona as it stands after the upgrade, and as it was stored."""
    file = Path(shutil.copy(SAMPLES / "0002" / "plain.db", ".")).absolute()
    with closing(sqlite3.connect(file)) as sql, sql:
        sql.execute("INSERT OR IGNORE INTO personas (slug, listed) VALUES (?, 1)", [slug])
        ((persona,),) = sql.execute("SELECT id FROM personas WHERE slug = ?", [slug])
        sql.execute("DELETE FROM persona_versions WHERE persona_id = ?", [persona])
        version = "INSERT INTO persona_versions (persona_id, number, name, created_at, document) VALUES (?, 1, ?, 0, ?)"
        sql.execute(version, [persona, document["name"], json.dumps(document)])
    with opened(file, None) as db, db.snapshot() as store:
        return persona_of(store.personas.latest(persona)), store.personas.numbered(persona, 1).document


@pytest.mark.parametrize(("stored", "lore"), [("It hum.", "It hums."), ("It has wasps.", "It has wasps.")])
def test_a_card_of_the_first_release_gets_its_authors_text_back_but_keeps_its_owners(stored, lore):
    entries = [{"keys": ["hive"], "content": "It hums."}, {"keys": ["barn"], "content": "Empty.", "enabled": False}]
    card = {"data": {"name": "Ivo", "first_mes": "Good {{pick:day,night}}.", "character_book": {"entries": entries}}}
    document = {"name": "Ivo", "facts": ["I keep bees."], "greeting": "Good .", "card": json.dumps(card)}
    document["lore"] = [{"content": stored, "keys": ["hive"]}]
    persona, first = upgraded_with("ivo", document)
    assert (persona.greet("Sam"), [one.content for one in persona.lore]) == ("Good day.", [lore, "Empty."])
    assert (persona.facts, json.loads(first)) == (("I keep bees.",), document)


@pytest.mark.parametrize("changed", [{}, {"facts": ["I fly."]}])
def test_a_bundled_persona_gains_its_prose_unless_its_owner_has_changed_it(changed):
    document = bundled("juno").changed(description="", examples="").document() | changed
    assert upgraded_with("juno", document)[0].document() == (document if changed else bundled("juno").document())


@pytest.mark.parametrize("changed", [{}, {"description": "Slow."}])
def test_a_bundled_persona_loses_the_story_in_its_examples_unless_it_is_its_owners(changed):
    old = bundled("juno").changed(examples="{{user}}: i overslept and missed my exam\n{{char}}: Ouch.", **changed)
    assert upgraded_with("juno", old.document())[0] == (old if changed else bundled("juno"))
