import json
import re
import subprocess
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner

from bot.cli import cli
from engine import settings
from engine.hosting.local import LocalEngines
from engine.measures import share
from engine.reader.models import Models
from engine.research.evaluation.probes import FAILURES
from engine.research.evaluation.scripts import CLOCK, DAY
from storage.cipher import new_key
from tests.conftest import NOWHERE, SMALL_MODEL
from tests.fakes.ports import free_port
from tests.fakes.speaker import ScriptedSpeaker
from tests.fakes.writer import ScriptedEngines, ScriptedWriter

ADA = 'name = "Ada"\nfacts = ["I restore old clocks.", "I have never been on a boat."]\n'


@pytest.fixture(autouse=True)
def small_and_quick(monkeypatch, models):
    monkeypatch.setattr("bot.cli.options.configure_logging", lambda secrets: None)
    monkeypatch.setattr("engine.reader.models.Models", lambda *settings: models)
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__MODEL", SMALL_MODEL)
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__MAX_TOKENS", "16")
    monkeypatch.setenv("STAYTRUE_ENGINES__BLENDER__MODEL", "google/flan-t5-small")
    Path("ada.toml").write_text(ADA)


def run(line, stdin=None, fails=False):
    result = CliRunner().invoke(cli, line.split(), stdin, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output if fails else result.stdout


def test_transformers_is_imported_before_two_threads_can_race_for_it(monkeypatch):
    monkeypatch.setenv("STAYTRUE_WEB__PORT", str(free_port()))
    script = """
import os, sys, bot.serving
from bot.cli import cli
bot.serving.dashboard = lambda services: os._exit(0 if "transformers" in sys.modules else 1)
cli(["web"])"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_commands_that_need_no_model_import_no_torch():
    lines = ["--help", "init", "persona import ada.toml", "persona list", "persona show ada", "persona export ada"]
    lines += ["persona check --quick ada", "report", "db encrypt", "db backup"]
    script = f"""
import sys
from bot.cli import cli
for line in {lines}:
    cli(line.split(), standalone_mode=False)
assert not {{"torch", "transformers", "onnxruntime"}} & set(sys.modules)"""
    assert (
        "A quiet day"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )


def test_import_show_and_export():
    assert run("persona import ada.toml").splitlines()[0] == "ada"
    assert "already taken" in run("persona import ada.toml", fails=True)
    Path("ada.toml").write_text(ADA.replace("old", "new"))
    run("persona import ada.toml --replace")
    run("persona export Ada copy.png")
    assert run("persona import copy.png --name Twin").splitlines()[0] == "twin"
    shown = json.loads(run("persona show twin --json"))
    assert (shown["name"], shown["facts"][0]) == ("Twin", "I restore new clocks.")


@pytest.fixture
def readings(monkeypatch):
    """Stands in for a writer, and lists the characters that it was asked to read."""
    asked = []

    async def read_facts(self, name, character):
        asked.append(character.name)
        return (f"I am {character.name}, a baker.",)

    monkeypatch.setattr("engine.hosting.local.LocalEngines.read_facts", read_facts)
    Path("cards").mkdir()
    for name in ("Bo", "Di"):
        Path(f"cards/{name}.json").write_text(json.dumps({"name": name, "description": "{{char}} is a baker."}))
    return asked


def test_import_takes_files_and_folders_and_goes_on_past_a_bad_one(readings):
    Path("cards/Cy.json").write_text("{")
    Path("cards/notes.txt").write_text("x")
    said = run("persona import cards gone.png ada.toml", fails=True)
    assert {"bo", "di", "ada"} <= set(said.splitlines())
    assert all(part in said for part in ("Cy.json is cut off", "notes.txt", "gone.png: No such file", "2 of 5"))
    assert json.loads(run("persona show di --json"))["facts"] == ["I am Di, a baker."]
    assert "already taken" in run("persona import cards/Bo.json", fails=True)
    assert run("persona reread bo").splitlines()[0] == "bo"
    assert readings == ["Bo", "Di", "Bo"]


def test_a_lorebook_is_added_once():
    Path("world.json").write_text(json.dumps({"entries": {"3": {"key": ["ford"], "content": "It floods."}}}))
    for _ in range(2):
        assert run("persona import world.json --into juno").splitlines()[0] == "juno"
    assert run("persona lore juno").count("(ford) It floods.") == 1


def test_a_card_is_tried_out_and_read_only_the_first_time(readings):
    for _ in range(2):
        assert json.loads(run("chat --json --persona cards/Bo.json", "Hello."))["persona"] == "Bo"
    assert readings == ["Bo"]


def test_chat_prints_one_object_a_line_and_a_file_is_only_tried_out(monkeypatch):
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__SEED", "1")
    monkeypatch.setattr("bot.chat.turns.clock_of", lambda *now: CLOCK)  # another minute would be another prompt
    monkeypatch.setattr("bot.chat.transcript.day_of", lambda *then: DAY)
    lines = "What did you mend?\r\n\n/whoami\n" + "x" * 9000 + "\n"
    reply, blank, who, refused = map(json.loads, run("chat --json --persona ada.toml", lines).splitlines())
    assert (reply["persona"], blank["text"]) == ("Ada", "")
    assert (reply["first_seconds"] <= reply["seconds"], "first_seconds" in who) == (True, False)
    assert "(owner)" in who["text"]
    assert "too long" in refused["text"]
    assert json.loads(run("chat --json --persona ada.toml --user other", "What did you mend?"))["text"] == reply["text"]
    assert "ada" not in run("persona list")
    assert "2 replies" in run("report --out out")
    assert sorted(path.suffix for path in Path("out").iterdir()) == [".html", ".json"]


def test_run_without_a_token():
    assert "TELEGRAM_BOT_TOKEN" in run("run --headless", fails=True)
    assert "Odile: Shut the door" in run("run", "")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("chat --persona odille", 'Did you mean "odile"'),
        ("chat --persona gone.toml", "gone.toml: No such file"),
        ("chat --engine blendr", 'Did you mean "blender"'),
        ("report --date 25/12/2026", "YYYY-MM-DD"),
        ("--config gone.toml persona list", "gone.toml: No such file"),
        ("persona list --config ada.toml", '"name" is not a known key'),
        ("eval judge --data .", "nli-valid.txt"),
    ],
)
def test_a_mistake_gets_a_short_message(line, cause):
    assert cause in run(line, fails=True)


def test_init_makes_a_private_key_and_overwrites_nothing():
    assert "Keep a copy" in run("init")
    env = Path(".env").read_text()
    assert "Kept .env" in run("init")
    assert Path(".env").read_text() == env
    assert Path(".env").stat().st_mode & 0o077 == 0
    run("persona list")
    Path(".env").unlink()
    assert "STAYTRUE_KEY is not set" in run("persona list", fails=True)


def test_doctor_gets_a_real_reply_or_says_why_not(monkeypatch):
    assert "who restores clocks said" in run("doctor --engine blender")
    monkeypatch.setenv("STAYTRUE_ENGINES__BLENDER__MODEL", "./gone")
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "1:secret")
    monkeypatch.setenv("STAYTRUE_ENGINE__JUDGE", "nowhere")
    output = run("doctor --engine blender", fails=True)
    assert "problem Scores: nowhere" in output
    assert "problem Telegram: It cannot be reached" in output
    assert 'problem Engine: The model "./gone"' in output
    assert "secret" not in output


@pytest.mark.slow
def test_doctor_compares_the_device_with_float32(monkeypatch):
    output = run("doctor --engine blender --compare")
    assert re.findall(r"(ok|problem) +Against the CPU: .*?(NLI|reader|losses|KL|step)", output) == [
        ("ok", what) for what in ("NLI", "reader", "losses", "KL", "step")
    ]


def speaks(monkeypatch, script):
    monkeypatch.setattr("engine.hosting.local.LocalEngines", partial(ScriptedEngines, writer=ScriptedWriter(script)))


def test_persona_check_finds_facts_that_clash_and_one_that_does_not_hold(monkeypatch):
    speaks(monkeypatch, lambda scene: "I hate tea." if "tea" in scene.history[-1].text else "What a question!")
    Path("ada.toml").write_text('name = "Ada"\nfacts = ["I am an only child.", "I like tea.", "I have two sisters."]')
    output = run("persona check ada.toml")
    assert '"I am an only child." and "I have two sisters."' in output
    assert 'This does not hold well: "I like tea."' in output
    assert "Possible contradictions: 1. 2 of 3 facts held" in output


def test_judge_scores_a_log_and_names_a_bad_line():
    replies = ("I have no pets.", "Nice to meet you.", "Je n'ai pas du tout d'animaux chez moi.")
    lines = [json.dumps({"persona": ["I have a dog."], "history": ["Hi."], "reply": reply}) for reply in replies]
    Path("log.jsonl").write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    slip, fine, foreign = map(json.loads, run("judge log.jsonl").splitlines())
    assert (slip["c"], slip["flagged"], slip["against"]) == (-1, True, "I have a dog.")
    assert (fine["flagged"], fine["against"], foreign["contradiction"]) == (False, None, None)
    assert 'line 2: "reply" is missing' in run("judge -", lines[0] + '\n{"persona": [], "history": []}', fails=True)


@pytest.mark.slow
def test_a_trained_judge_is_written_whole_and_the_shipped_one_is_measured(data):
    from engine.reader.judge.version import SHIPPED, judge_version

    run(f"train judge --data {data} --limit 32 --out judge")
    assert judge_version(Path("judge")) != judge_version(SHIPPED)
    accuracy, honest, caught, _ = json.loads(run(f"eval judge --data {data} --limit 60 --json"))
    assert accuracy["low"] < accuracy["value"] < accuracy["high"]
    assert accuracy["value"] > 75
    assert honest["high"] < caught["low"]


def test_drafts_are_judged_against_their_labels():
    replies = {"I have no pets.": "slip", "Nice to meet you.": "slip", "I walk my dog daily.": "true"}
    lines = [json.dumps({"persona": ["I have a dog."], "history": ["Hi."], "reply": reply}) for reply in replies]
    Path("log.jsonl").write_text("\n".join(lines))
    run("eval drafts log.jsonl --out drafts")
    rows = json.loads(Path("drafts/to-label.json").read_text())["drafts"]
    assert ["facts" in row for row in rows] == [True, False, False]
    Path("drafts/labels.json").write_text(json.dumps({row["id"]: replies[row["draft"]] for row in rows}))
    _, real, caught = json.loads(run("eval drafts log.jsonl --out drafts --json"))["judge"]
    assert (real["value"], real["count"], caught["value"], caught["count"]) == (100, 1, 50, 2)


@pytest.mark.slow
def test_a_trained_speaker_is_probed(monkeypatch):
    run("train speaker --limit 6 --out speaker")
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__ADAPTER", "speaker/adapter.safetensors")
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__RUNTIME", "torch")
    line = "eval probes --set casual-tuning --limit 3 --method +guard --json --out replies"
    table = json.loads(run(line))
    (file,) = Path("replies").glob("*.json")
    assert table["+guard"][-1]["count"] == len(json.loads(file.read_text())["probes"]) == 3
    monkeypatch.setattr("engine.hosting.local.LocalEngines.writer", None)  # a finished run asks nothing again
    assert json.loads(run(line)) == table


def test_two_methods_are_compared_on_the_probes_where_they_differ(monkeypatch):
    writer = ScriptedWriter(lambda scene: "No." if scene.correcting else "Yes.")
    monkeypatch.setattr("engine.research.evaluation.scripts.LocalEngines", partial(ScriptedEngines, writer=writer))
    line = "eval probes --set casual-tuning --kind false --limit 4 --method +premise --method +recall --json --out two"
    run(line)
    rows = json.loads(Path("two/to-label.json").read_text())["probes"]
    Path("two/labels.json").write_text(
        json.dumps({one["id"]: "right" if "No" in one["reply"] else "wrong" for one in rows})
    )
    table = json.loads(run(line))
    (noticed,), paired = (one for one in table["+premise"] if "noticed" in one["name"]), table["+recall"][-1]
    assert (paired["value"], paired["count"]) == (100, noticed["value"] / 25)
    assert "only this or +premise" in paired["name"]


@pytest.mark.slow
def test_adapters_answer_the_same_turns_and_are_compared_in_pairs(monkeypatch):
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__MODEL", settings.SMALL_MODEL)
    line = "eval speaker --set tuning --limit 1 --json --out pairs"
    run(line)
    turns = [turn for chat in json.loads(Path("pairs/to-label.json").read_text())["chats"] for turn in chat["messages"]]
    journals = (
        json.loads(one) for file in Path("pairs").glob("*.jsonl") for one in file.read_text().splitlines() if one
    )
    assert {one["reply"] for turn in turns for one in turn["replies"]} == {
        one["text"] for each in journals for one in each.values()
    }
    labels = {one["id"]: "poor" for turn in turns for one in turn["replies"]}
    labels |= {turn["id"]: turn["replies"][0]["id"] for turn in turns}
    Path("pairs/labels.json").write_text(json.dumps(labels))
    table = {one["name"]: one for one in json.loads(run(line))["auto"]}
    assert (table["Poor replies"]["value"], table["Poor replies"]["count"]) == (100, len(turns))
    (preferred,) = (one for name, one in table.items() if name.startswith("Preferred"))
    assert preferred["count"] == sum(len(turn["replies"]) == 2 for turn in turns) > 0


@pytest.mark.slow
def test_company_is_played_shuffled_labelled_and_read_back(data, monkeypatch):
    line = f"eval company --set tuning --limit 6 --guard-off --data {data} --json --out company"
    counted = json.loads(run(line))
    assert [{one["count"] for one in measures} for measures in counted.values()] == [{6}] * 3
    sheet = Path("company/to-label.json").read_text()
    assert not {"staytrue", "plain", "guard"} & set(sheet.replace('"', " ").split())
    turns = [turn for pair in json.loads(sheet)["pairs"] for chat in pair["chats"] for turn in chat]
    ours = Path("company/staytrue.txt").read_text()
    labels = {turn["id"]: "Fine" if f": {turn['reply']}\n" in ours else "POOR" for turn in turns}
    labels |= {draft["id"]: "untrue" for draft in json.loads(sheet)["drafts"]}
    monkeypatch.setattr("engine.hosting.local.LocalEngines.writer", None)  # a finished run asks nothing again
    Path("company/labels.json").write_text(json.dumps(dict(list(labels.items())[1:])))
    assert "lacks" in run(line, fails=True)
    Path("company/labels.json").write_text(json.dumps(labels), encoding="utf-16")
    table = json.loads(run(line))
    assert len(Path("company/drafts.jsonl").read_text().splitlines()) == 6
    assert table["staytrue"][0]["value"] == 0 < table["plain prompt"][0]["value"]
    assert sum(one["count"] for one in table["staytrue"] if one["name"].startswith("  in ")) == 6


@pytest.mark.slow
def test_company_with_s1_off_gives_the_chats_of_alpha_0(monkeypatch):
    line = "eval company --set tuning --limit 2 --no-plain --json --out"
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__RECALL", "false")  # or S1 would rest in small talk
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__ALPHA", "64")
    assert list(json.loads(run(f"{line} both --s1-off"))) == ["staytrue", "S1 off"]
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__ALPHA", "0")
    run(f"{line} alone")
    on, off, alone = (Path(f"{one}.txt").read_text() for one in ("both/staytrue", "both/S1-off", "alone/staytrue"))
    assert on != off == alone


def test_company_asks_for_no_label_that_its_sheet_lacks(monkeypatch):
    years = count(2)  # so that no two systems have the same draft
    speaker = ScriptedSpeaker(
        lambda scene: (
            "Good evening."
            if scene.recalled
            else f"My husband and I are very happily married, {next(years)} years now."
        )
    )
    monkeypatch.setattr(
        "engine.research.evaluation.scripts.LocalEngines", partial(LocalEngines, load=lambda *_: speaker)
    )
    line = "eval company --set tuning --limit 2 --no-plain --s1-off --guard-off --json --out company"
    run(line)
    assert "(first draft: My husband and I" in Path("company/S1-off.txt").read_text()
    ids = re.findall(r'"id": "(\w+)"', Path("company/to-label.json").read_text())
    Path("company/labels.json").write_text(json.dumps(dict.fromkeys(ids, "poor")))
    table = json.loads(run(line))
    assert [table[system][0]["value"] for system in ("staytrue", "guard off", "S1 off")] == [100] * 3


@pytest.mark.slow
def test_casual_probes_are_marked_by_their_labels():
    line = "eval probes --set casual-tuning --limit 3 --json --out probes"
    run(line)
    rows = json.loads(Path("probes/to-label.json").read_text())["probes"]
    Path("probes/labels.json").write_text(json.dumps({row["id"]: "wrong" for row in rows}))
    failures = [one for one in json.loads(run(line))["+guard"] if one["name"] in FAILURES]
    assert sum(one["count"] * one["value"] / 100 for one in failures) == len(rows) == 3


@pytest.mark.slow
def test_the_shipped_reader_beats_a_barely_trained_one(monkeypatch, data):
    parts = json.loads(run(f"eval guard --set tuning --limit 6 --data {data} --json"))
    assert list(parts) == ["capable", "drafts", "voice", "rgm"]

    def measures():
        table = json.loads(run("eval guard --set tuning --limit 90 --only capable --json"))
        return {one["name"]: one["value"] for one in table["capable"]}

    shipped = measures()
    run("train reader --small --limit 2 --out reader")
    monkeypatch.setattr("engine.reader.models.Models", Models)
    monkeypatch.setenv("STAYTRUE_ENGINE__READER", "reader/reader.safetensors")
    name = "False premises noticed"
    assert shipped[name] > max(30, measures()[name])


@pytest.mark.slow
def test_memory_is_measured_through_the_bots_own_search(data, monkeypatch):
    monkeypatch.setattr("engine.research.evaluation.memory.TUNING_CHATS", 1)
    monkeypatch.setattr("engine.research.evaluation.memory.FARTHEST_MESSAGES", 200)
    table = json.loads(run(f"eval memory --set tuning --limit 10 --no-replies --data {data} --json"))
    (locomo,), (reached, needless) = table.values()
    assert (locomo["value"] > 60, reached["value"] >= 30, needless["value"] <= 20) == (True, True, True)


@pytest.mark.slow
def test_a_memory_evaluation_resumes_at_another_hour(data, monkeypatch):
    writer, midnight = ScriptedWriter(lambda scene: "I am not sure."), time.time() // 86_400 * 86_400
    monkeypatch.setattr("engine.research.evaluation.scripts.LocalEngines", partial(ScriptedEngines, writer=writer))
    monkeypatch.setattr("bot.cli.eval_memory.on_locomo", lambda *_: share("LoCoMo", [True]))
    monkeypatch.setattr("engine.research.evaluation.memory.FARTHEST_MESSAGES", 100)
    asked = []
    for hour in (1, 23):
        monkeypatch.setattr("time.time", partial(float, midnight + hour * 3600))
        run(f"eval memory --set tuning --limit 1 --data {data} --out memory")
        asked.append(len(writer.contexts))
    assert asked == [2, 2]


def test_db_backup_restore_and_copy(postgres_url, monkeypatch):
    run("persona import ada.toml")
    file = run("db backup").strip()
    run("persona import ada.toml --name Later")
    assert "is kept as" in run(f"db restore {file}")
    assert f"Restored {file}." in run(f"db restore {Path(file).name}")
    assert "no backup lost.db" in run("db restore lost.db", fails=True)
    assert "already there" in run(f"db backup {file}", fails=True)
    run(f"db copy {postgres_url}")
    monkeypatch.setenv("STAYTRUE_DATABASE__URL", postgres_url)
    listed = run("persona list")
    assert ("ada" in listed, "later" in listed) == (True, False)


def test_a_database_that_is_away_is_named_without_its_password(postgres, monkeypatch):
    monkeypatch.setenv("STAYTRUE_DATABASE__URL", f"postgresql://kit:hunter2@{NOWHERE}/staytrue")
    for line in ("persona list", "db backup", "db encrypt"):
        monkeypatch.setenv("STAYTRUE_KEY", new_key())
        said = run(line, fails=True)
        assert NOWHERE in said
        assert "hunter2" not in said


def test_a_card_still_imports_when_the_engine_will_not_load(monkeypatch):
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__MODEL", "./no such folder")
    Path("ivy.json").write_text(json.dumps({"name": "Ivy", "description": "Ivy is a potter. She has two goats."}))
    assert run("persona import ivy.json").splitlines()[0] == "ivy"
    assert "potter" in json.loads(run("persona show ivy --json"))["facts"][0]
