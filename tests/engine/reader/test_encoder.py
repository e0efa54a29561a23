import pytest
import torch
from transformers import AutoModel

from engine.loading.devices import MAPPED
from engine.loading.hub import load_model, load_tokenizer
from engine.reader import search_embedder, self_harm
from engine.runtimes.onnx_encoder import fastest, on_torch


@pytest.mark.parametrize("name", [self_harm.MODEL, search_embedder.MODEL])
@torch.inference_mode()
def test_onnx_runtime_gives_torchs_states_in_a_padded_batch(name):
    model = load_model(AutoModel, name, MAPPED)
    inputs = load_tokenizer(name)(["Hi.", "La marée monte deux fois par jour."], padding=True, return_tensors="pt")
    tokens, mask = inputs["input_ids"], inputs["attention_mask"].bool()
    expected = on_torch(model)(tokens, mask)
    assert torch.allclose(fastest(model)(tokens, mask)[mask], expected[mask], atol=1e-4)
