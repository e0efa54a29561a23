import pytest
import torch
from transformers import LlamaConfig

from engine.loading.devices import Placement
from engine.runtimes import onnx_conversion
from engine.settings import SMALL_MODEL, EngineSettings, HostSettings
from engine.speakers import load_speaker
from tests.engine import tiny_models

CPU = Placement("cpu", torch.float32)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A random model with the small one's prompt and runtime, for tests of which tokens are read."""
    folder = tmp_path_factory.mktemp("tiny")
    model = tiny_models.causal(folder / "model", LlamaConfig, hidden_size=64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_conversion, "CACHE", folder / "cache")
        patch.setattr("engine.speakers.chat.is_terse", lambda _: True)
        return load_speaker(EngineSettings(model=model, context_tokens=1024), HostSettings(), CPU)


@pytest.fixture
def speaker(request):
    if not hasattr(request, "param"):
        return request.getfixturevalue("tiny")
    return load_speaker(EngineSettings(model=request.param, context_tokens=1024), HostSettings(), CPU)


on_the_real_model = pytest.mark.parametrize("speaker", [SMALL_MODEL], indirect=True)
