import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from engine.index.client import Index
from engine.index.entries import Entry, Query
from engine.index.packing import packed, unpacked

VECTORS = [packed(one) for one in np.random.default_rng(0).normal(size=(300, 384))]
ENTRIES = [Entry(n + 1, n, "ab"[n % 2], f"plain line number{n}", VECTORS[n]) for n in range(300)]
AMPLE = 2**30


@pytest.fixture
def index():
    with closing(Index()) as index:
        index.add(1, 0, ENTRIES, AMPLE)
        yield index


def ids(index, text="", like=299, before=290, speakers=(), conversation=1, count=3):
    return [hit.id for hit in index.search(conversation, Query(text, VECTORS[like], before, count, speakers))]


def test_it_finds_by_meaning_and_by_words_and_a_hit_lifts_the_next_turn(index):
    assert ids(index, like=40)[:2] == [41, 42]
    assert ids(index, "NUMBER70?")[0] == 71
    assert ids(index, like=40, before=40)[0] != 41


@pytest.mark.parametrize("text", ['" OR "', "a NEAR(b) * ^c: -d", "\0", "", "word " * 5000])
def test_a_message_is_never_a_query_of_its_own(index, text):
    assert ids(index, text, like=7)[0] == 8


def test_a_speaker_gets_their_own_best_however_much_others_have_said(index):
    index.add(1, 300, [Entry(301, 100, "rare", "something else", VECTORS[299])], AMPLE)
    assert 301 in ids(index, like=5, speakers=("rare",))
    assert 301 not in ids(index, like=5)


def test_the_quietest_conversation_leaves_when_the_budget_is_spent(index):
    index.add(2, 0, ENTRIES, AMPLE)
    ids(index)
    index.add(3, 0, ENTRIES, 900_000)
    assert [index.last_id(conversation) for conversation in (1, 2, 3)] == [300, 0, 300]


def test_entries_that_would_leave_a_gap_are_not_added(index):
    index.drop([1])
    index.add(1, 299, ENTRIES[-1:], AMPLE)
    assert index.last_id(1) == 0


def test_it_runs_without_torch_and_starts_again_after_a_kill(index):
    process = psutil.Process(index.pid)
    process.kill()
    process.wait()
    keys = unpacked(VECTORS)
    assert (index.last_id(1), index.nearest("keys", keys, keys[9], 1)) == (0, [9])
    imports = "import sys, engine.index.server; sys.exit('torch' in sys.modules or 'faiss' not in sys.modules)"
    assert subprocess.run([sys.executable, "-c", imports], check=False).returncode == 0
