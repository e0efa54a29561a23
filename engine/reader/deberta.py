"""Halves DeBERTa's work on short texts, without changing a result.

In every layer it projects its whole table of 512 relative positions, and scores each token against
all of them. A text of n tokens looks up only the 2n in the middle, so the layer is shown just those.
"""

from typing import Any


def narrow_positions(model: Any) -> None:
    if model.config.model_type == "deberta-v2":
        for layer in model.deberta.encoder.layer:
            layer.attention.self.register_forward_pre_hook(_narrow, with_kwargs=True)


def _narrow(attention: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    table, tokens = kwargs["rel_embeddings"], args[0].shape[1]
    middle = len(table) // 2
    attention.pos_ebd_size = span = min(tokens, middle)
    return args, kwargs | {"rel_embeddings": table[middle - span : middle + span]}
