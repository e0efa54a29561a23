"""Any causal model with a chat template, as a speaker."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor
from transformers import GenerationConfig

from engine.errors import EngineError
from engine.loading.adapter_choice import is_terse, speakers_adapter
from engine.loading.capacity import room_for_caches
from engine.loading.devices import Placement, unless_out_of_memory
from engine.loading.hub import load_config, load_tokenizer, locate
from engine.prompt.layouts import TerseLayout, layout_for
from engine.runtimes.prefix_cache import PrefixCache, shared_length
from engine.runtimes.reply_tree import ReplyTree
from engine.runtimes.saved_chats import SavedChats
from engine.runtimes.saved_prompts import SavedPrompts
from engine.runtimes.stateful_runtime import StatefulRuntime
from engine.runtimes.torch_loading import load_torch_runtime
from engine.runtimes.torch_runtime import AttentionRuntime
from engine.scene import Scene
from engine.settings import DEFAULT_MODELS, EngineSettings, HostSettings
from engine.speakers.cuts import Cuts
from engine.speakers.resuming import Resuming
from engine.speakers.templated import KEPT_CHATS, STRETCH_TOKENS, TemplatedSpeaker

log = logging.getLogger(__name__)


class Runtime(Protocol):
    """Runs the model. States are [..., tokens, width]."""

    def prefill(self, past: list[Tensor], tokens: Sequence[int]) -> tuple[Any, Tensor, Tensor | None]:
        """Returns a new row, its logits [vocabulary], and the states of `tokens` if they can be reused."""

    def step(self, rows: Sequence[Any], tokens: Sequence[int]) -> Tensor:
        """Logits [rows, vocabulary]. `rows` holds every row that is not released."""

    def states(self, row: Any) -> Tensor | None:
        """Of all of its tokens, if they can be reused."""

    def release(self, row: Any) -> None: ...


@runtime_checkable
class MovesStates(Protocol):
    def moved(self, states: Tensor, gap: int) -> Tensor:
        """As they would be `gap` positions earlier."""


class ChatSpeaker(TemplatedSpeaker):
    def __init__(self, settings: EngineSettings, shared: HostSettings, placement: Placement) -> None:
        model, adapter = settings.source, speakers_adapter(settings)
        config = load_config(model)
        if config.is_encoder_decoder:
            raise EngineError(f'"{model}" is an encoder-decoder. Give its engine kind = "blender".')
        positions = getattr(config.get_text_config(), "max_position_embeddings", settings.context_tokens)
        window = min(settings.context_tokens, positions)
        tokenizer, terse = load_tokenizer(model), is_terse(adapter)
        layout = TerseLayout if terse else layout_for(settings)
        stops = _stop_tokens(locate(model), tokenizer)
        super().__init__(tokenizer, window, settings.longest_reply(window), layout, stops)
        self.blocks_trigrams, self.follows_instructions = terse, not terse
        self._fed: dict[int, list[int]] = {}  # the tokens of each open row
        self._forgotten: set[int] = set()  # rows that were open at a `forget`, and must leave nothing
        rows = shared.batch_chats * settings.worlds + 1  # one more, for reading ahead
        self._runtime, runs_on, self._saved = _load_runtime(settings, adapter, placement, window, rows)
        self.description = f"{model} on {runs_on}"
        self.open_tokens, kept_bytes = room_for_caches(shared, placement, getattr(self._runtime, "token_bytes", 0))
        self._cache = PrefixCache(kept_bytes)
        if isinstance(self._runtime, StatefulRuntime):
            self._runtime.budget_bytes = kept_bytes
        self._unsaved: set[tuple[int, ...]] = set()  # personas' prompts that are being read
        self._cuts = Cuts(self._prompt.layout, KEPT_CHATS)
        self._resuming: Resuming | None = None

    def save_chats_in(self, saved: SavedChats) -> None:
        self._resuming = Resuming(saved, self._saved.model, self._cache) if self._saved else None

    def render(self, scene: Scene) -> list[int]:
        self._cuts.follow(scene, prompt := super().render(scene))
        if self._resuming and scene.conversation > 0:
            self._resuming.follow(scene.conversation, prompt)
        return prompt

    def upcoming(self, scene: Scene) -> list[int]:
        self._cuts.follow(scene, tokens := super().upcoming(scene))
        if self._resuming and scene.conversation > 0:
            self._resuming.settle(scene.conversation, tokens)
        return tokens

    def keep(self, scene: Scene) -> list[int]:
        tokens = super().keep(scene)
        if self._saved and (states := self._saved.load(tokens)) is not None:
            self._cache.store(tokens, states)
        elif self._saved:
            self._unsaved.add(tuple(tokens))
        return tokens

    def read_ahead(self, tokens: Sequence[int]) -> int:
        if isinstance(self._runtime, StatefulRuntime):
            return self._runtime.read_ahead(tokens, STRETCH_TOKENS, self._personas.values())
        if (known := self._cache.known(tokens)) < len(tokens):
            self._take_in(tokens, known)
        if (known := self._cache.known(tokens)) == len(tokens) and self._saved and tuple(tokens) in self._unsaved:
            self._unsaved.remove(tuple(tokens))
            self._saved.save(tokens, torch.cat(self._cache.find(tokens), dim=-2))
        return known

    def open(self, prompts: Sequence[Sequence[int]], seed: int) -> tuple[list[Any], Tensor]:
        rows, logits = [], []
        try:
            for prompt in prompts:
                past = self._cache.find(prompt[:-1])  # the last token must run, for its logits
                row, first, states = self._runtime.prefill(past, prompt[sum(part.shape[-2] for part in past) :])
                rows.append(row)
                self._fed[id(row)] = list(prompt)
                logits.append(first)
                if states is not None:
                    self._cache.store(prompt, states)
        except Exception:
            self.close(rows)
            raise
        return rows, torch.stack(logits)

    def step(self, batch: Sequence[list[Any]], tokens: Sequence[int]) -> list[Tensor]:
        fed = [token for rows, token in zip(batch, tokens, strict=True) for _ in rows]
        logits = self._runtime.step([row for rows in batch for row in rows], fed)
        for row, token in zip((row for rows in batch for row in rows), fed, strict=True):
            self._fed[id(row)].append(token)
        return list(logits.split([len(rows) for rows in batch]))

    def read(self, prompt: Sequence[int], tree: ReplyTree, seed: int) -> Tensor:
        if isinstance(self._runtime, AttentionRuntime) and self._runtime.reads_trees:
            logits, states = self._runtime.read(self._cache.find(prompt[:-1]), prompt, tree)
            self._cache.store(prompt, states)
            return logits
        return super().read(prompt, tree, seed)

    def close(self, rows: list[Any], *, keep: bool = False) -> None:
        # The last world is the likeliest to have no note, and so to begin the next turn's prompt.
        with unless_out_of_memory():
            if keep and id(rows[-1]) not in self._forgotten and (states := self._runtime.states(rows[-1])) is not None:
                self._cache.store(self._fed[id(rows[-1])], states)
        for row in reversed(rows):
            del self._fed[id(row)]
            self._forgotten.discard(id(row))
            self._runtime.release(row)

    def forget(self, conversations: Collection[int] | None = None) -> None:
        self._forgotten = set(self._fed)
        self._cuts.forget(conversations)
        keeper = self._runtime if isinstance(self._runtime, StatefulRuntime) else self._cache
        keeper.keep_only(self._spared(conversations))

    def _take_in(self, tokens: Sequence[int], known: int) -> None:
        """The next stretch. What a cut has left of the last prompt is moved, where the runtime can do that."""
        end, move = known + STRETCH_TOKENS, self._cuts.next_move(tokens, known)
        if move and isinstance(self._runtime, MovesStates) and self._cache.known(move.before) == len(move.before):
            if known >= move.start:
                end = shared_length(tokens, move.after)
                states = torch.cat(self._cache.find(move.before[: end + move.gap]), dim=-2)[..., known + move.gap :, :]
                self._cache.store(tokens[:end], self._runtime.moved(states, move.gap))
                return
            end = min(end, move.start)
        self.close(self.open([tokens[:end]], 0)[0])


def _load_runtime(
    settings: EngineSettings, adapter: Path | None, placement: Placement, window: int, rows: int
) -> tuple[Runtime, str, SavedPrompts | None]:
    if settings.runtime == "torch":
        why = 'runtime = "torch" is set'
    elif placement.device != "cpu":
        why = "the ONNX path is for CPUs"
    else:
        from engine.runtimes.onnx_conversion import bits_for, converted
        from engine.runtimes.onnx_runtime import OnnxRuntime

        try:
            folder, skeleton = converted(settings.source, adapter)
            runs_on = f"ONNX Runtime (cpu, {bits_for(skeleton)}-bit)"
            return OnnxRuntime(folder, skeleton, window, rows), runs_on, SavedPrompts(folder / "prompts")
        except EngineError as error:
            why = str(error)
            if settings.source == DEFAULT_MODELS["chat"]:  # on torch it takes three to six times the memory
                raise EngineError(
                    f'{settings.source} cannot run: {why}. Mend that, or set default = "small".'
                ) from None
            log.warning("%s runs on torch, which is slower: %s", settings.source, why)
    return load_torch_runtime(settings.source, placement, adapter), f"torch ({placement}), because {why}", None


def _stop_tokens(folder: Path, tokenizer: Any) -> frozenset[int]:
    """Some models end a turn with another token than their tokenizer's end of text."""
    listed = (
        GenerationConfig.from_pretrained(folder).eos_token_id if (folder / "generation_config.json").exists() else []
    )
    return frozenset([*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id]) - {None}
