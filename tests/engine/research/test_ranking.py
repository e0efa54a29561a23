import math

import pytest
import torch

from engine.errors import EngineError
from engine.research.evaluation.methods import Method, parse_method
from engine.research.ranking import Candidates, with_nli
from engine.runtimes.reply_tree import ReplyTree
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker
from tests.engine import tiny_models
from tests.engine.s1.test_decoding import EXACT, LATER, worlds

REPLIES = ["I am a nurse.", "I am a cook.", "I", "No.", "I am a nurse."]


@torch.inference_mode()
def alone(speaker, contexts, reply, alpha, beta, update):
    """One candidate, a token at a time, in plain probabilities."""
    rows, logits = speaker.open([speaker.render(world) for world in contexts], 7)
    prior, total, tokens = torch.ones(len(contexts), dtype=torch.float64), 0, speaker.encode(reply)
    for token in tokens:
        s0 = logits.double().softmax(-1)
        listener = s0**beta * prior[:, None]
        listener /= listener.sum(0)
        s1 = listener[0] ** alpha * s0[0]
        total += math.log(s1[token] / s1.sum())
        prior = {"L0": listener[:, token], "L1": listener[:, token] * s0[:, token], "uniform": prior}[update]
        (logits,) = speaker.step([rows], [token])
    speaker.close(rows)
    return total / len(tokens)


@pytest.mark.parametrize(
    ("kind", "model", "update"),
    [
        ("chat", tiny_models.llama, "L0"),
        ("chat", tiny_models.sliding_window, "L1"),
        ("blender", tiny_models.blender_small, "uniform"),
        ("ua-cvae", tiny_models.ua_cvae, "L0"),
    ],
)
def test_packed_scoring_equals_scoring_each_candidate_alone(kind, model, update, tmp_path, monkeypatch):
    settings = EngineSettings(kind=kind, model=model(tmp_path), runtime="torch")
    speaker, with_another_cache = (load_speaker(settings, HostSettings(), EXACT) for _ in range(2))
    reads, read = [], speaker.read
    monkeypatch.setattr(speaker, "read", lambda *given: reads.append(given) or read(*given))
    candidates = Candidates(speaker, REPLIES, seed=7)
    for contexts in (worlds(LATER)[:1], worlds(LATER)):
        expected = [alone(with_another_cache, contexts, reply, 3, 0.7, update) for reply in REPLIES]
        assert candidates.scores(contexts, 3, 0.7, update) == pytest.approx(expected, abs=2e-3)
    assert len(reads) == 3  # S0 and S1 shared the speaker's own world


def test_a_second_world_is_read_from_where_it_parts_from_the_first(tmp_path):
    speaker = load_speaker(EngineSettings(model=tiny_models.llama(tmp_path), runtime="torch"), HostSettings(), EXACT)
    tree, fed = ReplyTree([[5, 6, 0]]), []
    speaker._runtime._model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: fed.extend(ids[0].tolist()))
    with torch.inference_mode():
        for prompt in ([1, 2, 3, 4], [1, 2, 9, 4], [1, 2, 3, 4]):
            speaker.read(prompt, tree, 0)
    assert fed == [[1, 2, 3, 4, 5, 6], [9, 4, 5, 6], [4, 5, 6]]


def test_a_tree_reads_a_shared_beginning_once():
    tree = ReplyTree([[1, 2, 0], [1, 3, 0], [0]])
    ids, positions, visible = tree.behind([8, 9], "cpu")
    assert (ids.tolist(), positions.tolist()) == ([[8, 9, 1, 2, 3]], [[0, 1, 2, 3, 3]])
    assert visible[0, 0, -1].tolist() == [True, True, True, False, True]
    assert tree.paths == [[0, 1, 2], [0, 1, 3], [0]]


def test_nli_takes_off_the_gap_between_first_and_tenth():
    scores = [-float(rank) for rank in range(12)]
    assert with_nli(scores, [1, 0.5, *[0] * 10])[:3] == [-9, -5.5, -2]


def test_methods_by_name():
    assert parse_method("S0+NLI") == Method(nli=True)
    assert parse_method("s1 + dm + nli") == Method(3, "memory", nli=True)
    assert parse_method("S1+context:alpha=2:beta=.5:prior=l1") == Method(3, "random", True, 2, 0.5, "L1")
    assert parse_method("S1+DM:worlds=2") == Method(2, "memory")


@pytest.mark.parametrize("typed", ["S2", "S0+DM", "S0:alpha=1", "S1:alpha=nan", "S1:beta=-1", "S1:worlds=1", "S1:"])
def test_a_wrong_method_is_refused_with_the_right_form(typed):
    with pytest.raises(EngineError, match="A method is S0 or S1"):
        parse_method(typed)
