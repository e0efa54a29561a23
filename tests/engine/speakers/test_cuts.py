from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import SmolLM3Config

from engine.api import Turn
from engine.prompt.layouts import TerseLayout
from engine.runtimes import onnx_conversion
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker
from engine.speakers.cuts import FRESH_TOKENS
from tests.engine import tiny_models
from tests.engine.speakers.conftest import CPU, on_the_real_model

TURNS = tuple(Turn(f"The tide came in at {hour} past the hour.", own=bool(hour % 2)) for hour in range(24))
WHOLE = Scene("Ada", ("I restore clocks.",), TURNS, conversation=1)
CUT = replace(WHOLE, history=TURNS[8:])


@pytest.fixture
def read(speaker, monkeypatch):
    """Returns the share of a scene's prompt that went through the model, once WHOLE has."""
    prefill, fed = speaker._runtime.prefill, []
    monkeypatch.setattr(speaker._runtime, "prefill", lambda past, tokens: fed.extend(tokens) or prefill(past, tokens))

    def share(scene):
        fed.clear()
        tokens = speaker.upcoming(scene)
        known = speaker._cache.known(tokens)
        while speaker.read_ahead(tokens) < len(tokens):
            pass
        return len(fed) / (len(tokens) - known)

    speaker.forget()
    assert share(WHOLE) == 1
    return share


@pytest.mark.slow
@on_the_real_model
def test_what_a_cut_keeps_is_not_read_again_and_gives_much_the_same_reply(speaker, read):
    def chances():
        rows, first = speaker.open([speaker.render(replace(CUT, history=(*CUT.history, Turn("When was that?"))))], 0)
        speaker.close(rows)
        return first.log_softmax(dim=-1)

    assert 0 < read(CUT) < 0.4
    moved = chances()
    speaker.forget()
    assert read(CUT) == 1
    assert torch.nn.functional.kl_div(moved, chances(), reduction="sum", log_target=True) < 0.1


@pytest.mark.parametrize(
    "changed",
    [
        {"history": (*TURNS[:2], Turn("Edited."), *TURNS[3:])},
        {"history": (*TURNS[:2], *TURNS[4:])},
        {"history": (*TURNS[8:10], Turn("Edited."), *TURNS[11:])},
        {"history": CUT.history, "facts": ("I sail.",)},
        {"history": CUT.history, "conversation": 2},
    ],
)
def test_nothing_is_moved_that_would_bear_traces_of_other_words(read, changed):
    assert read(replace(WHOLE, **changed)) == 1


def test_moved_states_go_when_their_chat_is_forgotten(speaker, read):
    tokens = speaker.upcoming(CUT)
    speaker.forget([WHOLE.conversation])
    assert (speaker._cache.known(tokens) < FRESH_TOKENS, read(CUT)) == (True, 1)


@pytest.mark.slow
def test_keys_are_turned_in_just_the_layers_that_turn_them(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_conversion, "CACHE", tmp_path / "cache")
    model = tiny_models.causal(tmp_path / "model", SmolLM3Config, hidden_size=64, no_rope_layers=[0, 1], pad_token_id=0)
    runtime, gap = load_speaker(EngineSettings(model=str(model)), HostSettings(), CPU)._runtime, 40
    angles, states = runtime._angles, []
    for first in (0, gap):
        runtime._angles = tuple(one[first:] for one in angles)
        row, _, read = runtime.prefill([], range(100, 130))
        states.append(read.clone())
        runtime.release(row)
    runtime._angles, (early, late) = angles, states
    for got, expected in ((runtime.moved(late, gap), early), (runtime.moved(early, -gap), late)):
        assert (got.float() - expected).abs().max() <= 3
    assert (late.float() - early).abs().max() > 30


@settings(max_examples=10)
@given(lengths=st.lists(st.integers(1, 40), min_size=48, max_size=48))
def test_a_turn_that_was_cut_never_comes_back_when_the_stored_history_moves_on(tiny, lengths):
    block, layout = 12, TerseLayout(tiny._prompt.text, 400)
    turns = [
        Turn(f"{place}" + " tide" * length, own=bool(place % 2), seam=not place % block)
        for place, length in enumerate(lengths)
    ]
    histories = (tuple(turns[max(0, end // block - 1) * block : end + 1]) for end in range(len(turns)))
    starts = [int(layout.history(replace(WHOLE, history=one), "")[0].text.split()[0]) for one in histories]
    assert all(earlier <= later for earlier, later in pairwise(starts))
