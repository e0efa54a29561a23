import os
from dataclasses import replace

import pytest
import torch

from engine.api import Character, ReplyRequest, Turn
from engine.hosting.local import LocalEngines
from engine.runtimes import saved_chats
from engine.runtimes.saved_chats import BLOCK_TOKENS, KEPT_SECONDS, SavedChats
from engine.scene import Scene
from engine.settings import SMALL_MODEL, EngineSettings, HostSettings
from tests.engine.speakers.conftest import on_the_real_model

SETTINGS = EngineSettings(model=SMALL_MODEL, context_tokens=1024, recall=False, guard=False, alpha=0, max_tokens=8)
TURNS = tuple(Turn(f"The tide came in at {hour} past the hour.", own=bool(hour % 2)) for hour in range(14))
CHAT = Scene("Ada", ("I restore clocks.",), TURNS, conversation=1)
ASKED = replace(CHAT, history=(*TURNS, Turn("When was that?")))


@pytest.fixture(autouse=True)
def _any_disk_will_do(monkeypatch):
    monkeypatch.setattr(saved_chats, "LEAST_FREE_BYTES", 0)


@pytest.fixture
def start(speaker, tmp_path):
    """As after a restart, with nothing in memory."""

    def started(key="key", budget=10**9):
        speaker.forget()
        speaker.save_chats_in(SavedChats(tmp_path, key, budget))
        return speaker

    return started


def read(speaker, scene):
    tokens = speaker.upcoming(scene)
    while speaker.read_ahead(tokens) < len(tokens):
        pass
    return speaker.upcoming(scene)


def resumed(speaker, scene):
    """How many of its tokens need no reading."""
    return speaker._cache.known(speaker.render(scene))


def first_logits(speaker):
    rows, logits = speaker.open([speaker.render(ASKED)], 0)
    speaker.close(rows)
    return logits


@on_the_real_model
def test_a_chat_goes_on_after_a_restart_without_being_read_again(start):
    tokens = read(speaker := start(), CHAT)
    before = first_logits(speaker).log_softmax(dim=-1)
    assert resumed(start(), ASKED) > len(tokens) - BLOCK_TOKENS > 2 * BLOCK_TOKENS
    after = first_logits(speaker).log_softmax(dim=-1)
    assert torch.nn.functional.kl_div(after, before, reduction="sum", log_target=True) < 0.01


def test_it_opens_only_with_the_key_and_the_very_words_in_their_own_chat(start):
    read(start(), CHAT)
    assert resumed(start(key="another"), ASKED) == 0
    assert resumed(start(), replace(ASKED, conversation=2)) == 0
    assert resumed(start(), replace(ASKED, history=(Turn("Edited."), *ASKED.history[1:]))) == 0


def test_a_damaged_block_is_read_again_and_mended(start, tmp_path):
    tokens = read(start(), CHAT)
    for size, file in enumerate(tmp_path.glob("1/*")):
        file.write_bytes(file.read_bytes()[: size * 100])
    assert resumed(start(), ASKED) == 0
    for _ in range(len(tokens) // BLOCK_TOKENS):
        read(start(), CHAT)
    assert resumed(start(), ASKED) > len(tokens) - BLOCK_TOKENS


def test_what_a_chat_has_dropped_leaves_the_disk(start, tmp_path):
    read(speaker := start(), CHAT)
    tokens = speaker.upcoming(replace(CHAT, history=TURNS[:4]))
    assert len([*tmp_path.glob("1/*")]) == len(tokens) // BLOCK_TOKENS == 1


def test_the_quietest_chats_go_when_they_are_old_or_the_room_is_used_up(start, tmp_path):
    read(start(), CHAT)
    speaker = start(budget=2.5 * sum(file.stat().st_size for file in tmp_path.glob("1/*")))
    for conversation in (2, 3):
        read(speaker, replace(CHAT, conversation=conversation))
    assert {one.name for one in tmp_path.iterdir()} == {"2", "3"}
    os.utime(tmp_path / "3", (0, (tmp_path / "3").stat().st_mtime - KEPT_SECONDS - 60))
    read(start(), CHAT)
    assert {one.name for one in tmp_path.iterdir()} == {"1", "2"}


def test_a_chat_keeps_as_much_as_fits_and_nothing_on_a_full_disk(start, tmp_path, monkeypatch):
    read(start(), CHAT)
    read(start(budget=2.5 * next(tmp_path.glob("1/*")).stat().st_size), replace(CHAT, conversation=2))
    assert [file.parent.name for file in tmp_path.glob("*/*")] == ["2", "2"]
    monkeypatch.setattr(saved_chats, "LEAST_FREE_BYTES", 10**18)
    read(start(), CHAT)
    assert not (tmp_path / "1").exists()


async def test_a_forgotten_chat_is_erased_even_by_a_process_that_has_loaded_no_model(start, tmp_path):
    def engines():
        return LocalEngines(HostSettings(), {"chat": SETTINGS}, lambda *_: start(), SavedChats(tmp_path, "key", 10**9))

    running = engines()
    for conversation in (1, 2):
        request = ReplyRequest("chat", Character("Ada", CHAT.facts), ASKED.history, conversation)
        await running.reply(request)
        while await running.worker.run(lambda: running.reads_ahead):
            pass
    await engines().forget([1])
    assert {one.name for one in tmp_path.iterdir()} == {"2"}
