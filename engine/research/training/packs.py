"""Several prompts and their replies in one pass, in which what they begin with in common is read once."""

from dataclasses import dataclass
from typing import Any

import torch

from engine.runtimes.reply_tree import ReplyTree


@dataclass(frozen=True)
class Pack:
    """Every prompt begins with the same token."""

    prompts: list[list[int]]
    replies: list[list[int]]


def pack_loss(model: Any, pack: Pack) -> torch.Tensor:
    """The mean over the replies' tokens."""
    tree = ReplyTree([[*prompt[1:], *reply] for prompt, reply in zip(pack.prompts, pack.replies, strict=True)])
    ids, positions, visible = tree.behind(pack.prompts[0][:1], model.device)
    nodes = [node for path, reply in zip(tree.paths, pack.replies, strict=True) for node in path[-len(reply) :]]
    output = model(
        input_ids=ids,
        position_ids=positions,
        attention_mask=visible,
        logits_to_keep=ids.new_tensor(nodes),
        use_cache=False,
    )
    targets = ids.new_tensor([token for reply in pack.replies for token in reply])
    return torch.nn.functional.cross_entropy(output.logits[0].float(), targets)
