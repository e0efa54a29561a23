"""From training to the papers' tables and a chat, on a tiny GPT-2."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from engine.research.evaluation.downloads import ARCHIVES
from engine.research.ranking import Candidates
from tests.bot.cli.test_cli import run, small_and_quick  # noqa: F401
from tests.engine import tiny_models
from tests.engine.research.test_evaluation import EMPATHETIC, INSTANCE, served  # noqa: F401

pytestmark = pytest.mark.slow

JOBS = ("nurse", "pilot", "baker", "farmer")
CONVAI2 = "".join(f"1 your persona: i am a {job}.\n2 hi\they\n3 your job ?\ti am a {job} .\n" for job in JOBS)


@pytest.fixture(autouse=True)
def corpora(monkeypatch, models, tmp_path):
    monkeypatch.setattr("engine.research.lone_speaker.Models", lambda settings: models)
    monkeypatch.setenv("STAYTRUE_ENGINES__UA_CVAE__MODEL", tiny_models.ua_cvae(tmp_path))
    monkeypatch.setenv("STAYTRUE_ENGINES__UA_CVAE__MAX_TOKENS", "8")
    files = {f"{split}_self_original_no_cands.txt": CONVAI2 for split in ("train", "valid")} | {"test.csv": EMPATHETIC}
    files |= {f"valid_{part}.jsonl": json.dumps(INSTANCE) for part in ("attributes", "havenot", "likedislike")}
    for name, text in files.items():
        Path(name).write_text(text)


def test_train_a_ua_cvae_then_measure_it(monkeypatch):
    file = re.search(r"model = '(.+)'", run("train ua-cvae --data . --base base --limit 4"))[1]
    assert Path(file).with_name("loss.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setenv("STAYTRUE_ENGINES__UA_CVAE__MODEL", file)
    line = "eval personachat --data . --engine ua-cvae --limit 3 --method S0 --method S1+NLI"
    table, (plain, pragmatic) = run(line), json.loads(run(f"{line} --json"))
    assert "\nThe file has no cand" in table
    assert plain["count"] == 3
    assert plain["perplexity"] != pytest.approx(pragmatic["perplexity"])
    for title, key in {"Perplexity": "perplexity", "METEOR": "meteor", "UE": "ue", "KL per example": "kl"}.items():
        assert re.search(rf"\n{title} +{plain[key]:.3f} ", table)
    rows = json.loads(run("eval empathetic --data . --engine ua-cvae --role speaker --skip replies --json"))
    assert [(row["method"], row["count"], "ue" in row) for row in rows] == [("S0", 1, False), ("S1+context", 1, False)]


def test_a_chat_model_reads_its_own_opening_turn_at_the_papers_dialogue_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__MODEL", tiny_models.llama(tmp_path / "chat"))
    methods = "--method S0 --method S1+context --method S1+context:alpha=2:beta=0.5"
    rows = json.loads(run(f"eval empathetic --data . --engine chat --role speaker --skip replies --json {methods}"))
    plain, on_context, spelt_out = (row["perplexity"] for row in rows)
    assert on_context == spelt_out != pytest.approx(plain)


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """The facts for which a tiny chat model was to write rivals."""

    async def lie(self, instruction, text, tokens):
        asked.append(text)
        return "I own nine zebras."

    asked = []
    monkeypatch.setattr("engine.writers.local.LocalWriter.answer", lie)
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__MODEL", tiny_models.llama(tmp_path / "chat"))
    return asked


def test_a_chat_model_ranks_against_rivals_that_it_writes_once(asked):
    line = "eval personachat --data . --limit 1 --skip replies --json --method S0 --method S1+rivals"
    rows = json.loads(run(f"{line} --method S1+rivals:alpha=8 --engine chat"))
    assert len({round(row["perplexity"], 3) for row in rows}) == 3
    assert len(asked) == len(set(asked)) > 0
    assert "needs a chat model" in run(f"{line} --engine ua-cvae", fails=True)


@pytest.mark.parametrize("best", [-2, 0])
def test_a_memory_that_learns_to_choose_the_rivals_ranks_as_they_do(asked, monkeypatch, best):
    def label(trial, lone):
        assert len(trial.distractors) == 4
        return trial.distractors[best]

    monkeypatch.setattr("engine.research.training.distractors.best_distractor", label)
    said = run("train distractors --data . --engine chat --limit 2 --distractors 2 --own-worlds")
    assert asked
    monkeypatch.setenv("STAYTRUE_ENGINES__CHAT__DISTRACTOR_MEMORY", re.search(r"memory = '(.+)'", said)[1])
    line = "eval personachat --data . --engine chat --limit 1 --skip replies --json --method S1+rivals"
    rivals, memory = (row["perplexity"] for row in json.loads(run(f"{line} --method S1+DM:worlds=2")))
    assert (memory == rivals) == (best == -2)


def test_fetch_a_corpus_from_a_mirror(served, monkeypatch):  # noqa: F811
    monkeypatch.setitem(ARCHIVES, "empathetic", replace(served, url="http://127.0.0.1:9/gone.tgz"))
    run(f"data fetch empathetic --data fetched --url {served.url}")
    assert Path("fetched/empatheticdialogues/test.csv").read_text() == EMPATHETIC


def test_dnli_gives_the_five_methods_and_resumes(monkeypatch):
    first = json.loads(run("eval dnli --data . --engine ua-cvae --limit 2 --json"))
    assert [row["method"] for row in first] == ["S0", "S1", "S1+DM", "S0+NLI", "S1+DM+NLI"]
    assert first[-1]["contradict"] == 0

    read = []
    monkeypatch.setattr(
        "engine.research.evaluation.paper_run.Candidates", lambda *given: read.append(given) or Candidates(*given)
    )
    assert "n = 3" in run("eval dnli --data . --engine ua-cvae")
    assert len(read) == 1
    assert "S1:alpha=2:beta=0.5" in run("eval dnli --data . --engine ua-cvae --limit 1 --sweep sweep.png")
    assert Path("sweep.png").read_bytes().startswith(b"\x89PNG")


def test_train_distractors_then_rank_with_them(monkeypatch):
    said = run("train distractors --data . --engine ua-cvae --limit 2 --distractors 2")
    monkeypatch.setenv("STAYTRUE_ENGINES__UA_CVAE__DISTRACTOR_MEMORY", re.search(r"memory = '(.+)'", said)[1])
    assert "S1+DM" in run("eval dnli --data . --engine ua-cvae --limit 1 --method S1+DM")
    monkeypatch.setenv("STAYTRUE_ENGINES__UA_CVAE__DISTRACTOR_MEMORY", "tiny.safetensors")
    assert "Add --engine chat" in run("train distractors --data . --own-worlds", fails=True)
    assert "BERT family" in run("train distractors --data . --encoder base", fails=True)
    assert "not a file from" in run("eval dnli --data . --engine ua-cvae --method S1+DM", fails=True)
