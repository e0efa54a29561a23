"""Runs a BERT-like model's layers on ONNX Runtime, in float32.

On a short text it is faster than torch. It is also one call, where torch would wait for Python's lock after each of
several hundred operators while the bot is busy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from onnx import ModelProto, NodeProto, TensorProto, helper
from torch import Tensor

from engine.runtimes.onnx_graph import MICROSOFT, model_of
from engine.runtimes.onnx_runtime import open_session

Encoder = Callable[[Tensor, Tensor], Tensor]  # tokens and their mask, padded on the right, to the last states


def on_torch(model: Any) -> Encoder:
    return lambda tokens, mask: model(tokens.to(model.device), mask.to(model.device)).last_hidden_state.float()


def fastest(model: Any) -> Encoder:
    """On a CPU, the model is left with only its embeddings."""
    return _OnnxEncoder(model) if model.device.type == "cpu" else on_torch(model)


class _OnnxEncoder:
    def __init__(self, model: Any) -> None:
        self._embeddings, graph, stream = model.embeddings, _Graph(model.config), "embedded"
        for layer in model.encoder.layer:
            stream = graph.layer(layer, stream)
        del model.encoder
        self._session = open_session(graph.ending_in(stream).SerializeToString(), graph.weights)

    @torch.no_grad()
    def __call__(self, tokens: Tensor, mask: Tensor) -> Tensor:
        feeds = {"embedded": self._embeddings(tokens).numpy(), "lengths": mask.sum(dim=1).numpy().astype(np.int32)}
        return torch.from_numpy(self._session.run(None, feeds)[0])


class _Graph:
    def __init__(self, config: Any) -> None:
        self._config, self._nodes, self.weights = config, list[NodeProto](), dict[str, np.ndarray]()

    def layer(self, layer: Any, stream: str) -> str:
        attention, widening = layer.attention.self, layer.intermediate.dense
        qkv = attention.query, attention.key, attention.value
        weights, biases = torch.cat([one.weight for one in qkv]).T, torch.cat([one.bias for one in qkv])
        heads = self._config.num_attention_heads
        attended = self._op("Attention", stream, weights, biases, "lengths", num_heads=heads)
        stream = self._added(layer.attention.output, attended, stream)
        wide = self._op("BiasGelu", self._op("MatMul", stream, widening.weight.T, domain=""), widening.bias)
        return self._added(layer.output, wide, stream)

    def ending_in(self, stream: str) -> ModelProto:
        declare, shape = helper.make_tensor_value_info, ["texts", "tokens", self._config.hidden_size]
        inputs = [declare("embedded", TensorProto.FLOAT, shape), declare("lengths", TensorProto.INT32, ["texts"])]
        outputs = [declare(stream, TensorProto.FLOAT, shape)]
        weights = [_outside(name, one) for name, one in self.weights.items()]
        return model_of(helper.make_graph(self._nodes, "encoder", inputs, outputs, weights))

    def _added(self, output: Any, inputs: str, stream: str) -> str:
        norm, product = output.LayerNorm, self._op("MatMul", inputs, output.dense.weight.T, domain="")
        parts = product, stream, norm.weight, norm.bias, output.dense.bias
        return self._op("SkipLayerNormalization", *parts, epsilon=norm.eps)

    def _op(self, kind: str, *inputs: str | Tensor, domain: str = MICROSOFT, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self._stored(one) for one in inputs]
        output = f"{kind}.{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def _stored(self, weight: Tensor) -> str:
        self.weights[name := f"weight.{len(self.weights)}"] = weight.detach().contiguous().numpy()
        return name


def _outside(name: str, weight: np.ndarray) -> TensorProto:
    tensor = TensorProto(name=name, dims=weight.shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="memory")
    return tensor
