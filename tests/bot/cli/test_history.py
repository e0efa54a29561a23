import json
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from bot.errors import UserError
from bot.personas.chat_logs import read_chat_log
from tests.bot.cli.test_cli import run
from tests.storage.rows import opened

HEADER = {"user_name": "Noor", "character_name": "Odile", "create_date": "2026-01-02@10h00m00s", "chat_metadata": {}}
NOON = datetime(2026, 3, 5, 12, tzinfo=UTC).timestamp()


def log(*rows, end="\n"):
    return end.join(json.dumps(row, ensure_ascii=False) for row in (HEADER, *rows))


def said(text, **more):
    return {"name": "Noor", "is_user": True, "mes": text} | more


def read(text, encoding="utf-8"):
    return read_chat_log("chat.jsonl", text.encode(encoding), ZoneInfo("Europe/Berlin"), NOON + 86_400)


@pytest.mark.parametrize(
    "date", [int(NOON * 1000), "2026-03-05T12:00:00.000Z", "March 5, 2026 1:00pm", "2026-3-5 @13h 00m 00s 682ms"]
)
def test_each_form_of_date_is_read(date):
    assert [one.at for one in read(log(said("Hi.", send_date=date), said("Again.", send_date="?"))).messages] == [
        NOON
    ] * 2


def test_a_log_is_the_same_however_it_was_saved():
    rows = said("Grüße\u2028there."), said("Hidden.", is_system=True), said(" ")
    assert read(log(*rows, end="\r\n\r\n"), "utf-8-sig") == read(log(*rows))
    assert ([one.text for one in read(log(*rows)).messages], read(log(*rows)).hidden) == (["Grüße\u2028there."], 1)


@pytest.mark.parametrize(
    "text", [log(said("Hi."))[:-4], log(said(3)), log({"mes": "Hi."}), log([]), log() + "\n" + "[" * 10**5]
)
def test_a_bad_line_is_named(text):
    with pytest.raises(UserError, match="line 2"):
        read(text)


def test_a_chat_goes_before_what_is_there_and_only_once(home, models, monkeypatch):
    monkeypatch.setattr("engine.reader.models.Models", lambda *settings: models)
    Path("new.jsonl").write_text(log(said("My ferret is called Quill."), said("Noted.", name="Odile", is_user=False)))
    Path("old.jsonl").write_text(log(said("Long ago.")))
    for file in ("new", "old"):
        run(f"history import {file}.jsonl --persona odile")
    assert "already" in run("history import new.jsonl --persona odile", fails=True)
    assert "no private chat" in run("history import new.jsonl --persona odile --chat telegram:5", fails=True)
    assert "history import" in run("persona import new.jsonl", fails=True)
    with opened(home / "staytrue.db") as db, db.snapshot() as store:
        history = store.conversations.history(2)
        assert [(one.own, one.text) for one in history] == [
            (False, "Long ago."),
            (False, "My ferret is called Quill."),
            (True, "Noted."),
        ]
        assert {one.created_at for one in history} == {datetime(2026, 1, 2, 10, tzinfo=UTC).timestamp()}
        assert len(store.vectors.since(1, 0, 9)) == 3
