"""All the replies of one dialogue behind one reading of it, so that no turn is read again for each later reply."""

from collections.abc import Sequence

import torch
from torch import Tensor

from engine.speakers.cvae.layout import OWN
from engine.speakers.cvae.network import Cvae, Example, pooled


class DialoguePass:
    """For a one-pass model. Each example must be a beginning of the last."""

    def __init__(self, model: Cvae, examples: Sequence[Example]) -> None:
        self._model, self._examples = model, examples
        read = model.gpt2.transformer(inputs_embeds=model.inputs(model.padded([examples[-1].ids])), use_cache=True)
        self._cache = read.cache
        self.embeddings = torch.stack([pooled(read.last_hidden_state[0], one) for one in examples])

    def reply_loss(self, z_u: Tensor | None, dropped: float) -> Tensor:
        """Once only. The replies lie end to end, and each sees itself and the dialogue up to its own mark."""
        model, examples = self._model, self._examples
        ids = model.padded([[token for one in examples for token in (OWN, *one.reply[:-1])]])
        owners = (ids[0] == OWN).cumsum(0) - 1
        marks = ids.new_tensor([len(one.prompt) - 1 for one in examples])[owners]
        positions = ids.new_tensor([place for one in examples for place in range(len(one.prompt) - 1, len(one.ids))])
        earlier = torch.arange(len(examples[-1].ids), device=ids.device) < marks[:, None]
        visible = torch.cat([earlier, (owners[:, None] == owners).tril()], dim=1)

        embedded = model.inputs(ids)
        if dropped:
            embedded = embedded * ((torch.rand(ids.shape, device=ids.device) >= dropped) | (ids == OWN))[..., None]
        read = model.gpt2.transformer(
            inputs_embeds=embedded if z_u is None else embedded + z_u[owners],
            cache=self._cache,
            position_ids=positions[None],
            attention_mask=visible[None, None],
        )
        return model.loss_from(read.last_hidden_state[0], examples, z_u)
