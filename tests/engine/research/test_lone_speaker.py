import pytest
import torch
from torch import nn
from transformers import Qwen2Config

from engine.loading.devices import Placement
from engine.research.device_check import REPLY, SCENE, mean_kl
from engine.research.lone_speaker import LoneSpeaker
from engine.runtimes import onnx_conversion
from engine.runtimes.integer_products import IntegerLinear
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from tests.engine import tiny_models
from tests.fakes.speaker import ScriptedSpeaker


@pytest.fixture
def lone(tmp_path, monkeypatch):
    def lone(*, large=True, usual=torch.float32, **settings):
        monkeypatch.setattr(onnx_conversion, "LEAST_WEIGHTS_FOR_4_BITS", 1 if large else 10**9)
        monkeypatch.setattr("engine.reader.models.place", lambda _: Placement("cpu", usual))
        return LoneSpeaker(HostSettings(), EngineSettings(model=model, **settings))

    model = tiny_models.causal(tmp_path, Qwen2Config, initializer_range=0.2)
    return lone


def test_only_a_large_model_that_would_run_in_float32_is_rounded(lone):
    speakers = lone(), lone(large=False), lone(runtime="torch"), lone(usual=torch.bfloat16)
    assert [one.placement.dtype for one in speakers] == [torch.int8, torch.float32, torch.float32, torch.bfloat16]


@torch.inference_mode()
def test_the_rounded_model_is_close_to_the_exact_one(lone):
    rounded, exact = lone().speaker, lone(runtime="torch").speaker
    assert isinstance(rounded._runtime._model.lm_head, IntegerLinear)
    assert 1e-6 < mean_kl(exact, rounded, SCENE, REPLY) < 0.01


def test_a_rounded_model_leaves_its_rivals_to_the_runtime_of_its_chats(lone, monkeypatch):
    def load(settings, shared, placement):
        loaded.append((settings.runtime, placement.dtype))
        return ScriptedSpeaker(lambda scene: "I sail every day.")

    loaded = []
    monkeypatch.setattr("engine.research.lone_speaker.load_speaker", load)
    assert lone().world(Scene("Ada", ("I fear boats.",), ()), "rivals").facts == ("I sail every day.",)
    assert loaded == [("auto", torch.float32)]


@pytest.mark.parametrize("width", [512, 515])
@torch.inference_mode()
def test_one_huge_input_does_not_round_the_others_away(width):
    torch.manual_seed(0)
    linear, inputs = nn.Linear(width, 40), torch.randn(2, 3, width)
    inputs[..., 7], linear.weight[:, 7] = 300, 0  # as they stand, a step would be over twice a usual input
    inputs[0, 0] = 0
    assert (IntegerLinear(linear)(inputs) - linear(inputs)).norm() < 0.3 * linear(inputs).norm()


@pytest.mark.parametrize("width", [8, 9, 64])
@torch.inference_mode()
def test_every_frequency_counts_once_and_no_sum_overflows(width):
    linear = nn.Linear(width, width, bias=False)
    linear.weight[:] = same = torch.eye(width)
    assert torch.allclose(IntegerLinear(linear)(same), same, atol=0.03)
