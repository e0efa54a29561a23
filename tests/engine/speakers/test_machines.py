"""Today's models on torch, and what is made of a card's memory. Cards are described to torch; none is used."""

import weakref
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import LlamaConfig

from bot.config import suggesting
from engine.api import Turn
from engine.errors import EngineError
from engine.loading import capacity, devices
from engine.loading.devices import Placement, place
from engine.loading.hub import load_tokenizer
from engine.loading.worker import Worker
from engine.prompt.chat_prompt import ChatPrompt
from engine.prompt.layouts import FullLayout
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker
from engine.writers.local import LocalWriter
from tests.conftest import SMALL_MODEL
from tests.engine import tiny_models

CPU, CARD = Placement("cpu", torch.float32), Placement("cuda", torch.bfloat16)
CHAT = Scene("Ada", ("I restore clocks.",), (Turn("What is the time? " * 30), Turn("Late.", own=True)), conversation=1)


def load(model, **settings):
    return load_speaker(EngineSettings(model=model, **settings), HostSettings(), CPU)


@pytest.mark.parametrize("make", [tiny_models.qwen3_5, tiny_models.gemma4, tiny_models.mistral3])
@torch.inference_mode()
def test_a_chat_is_not_read_twice_and_worlds_share_a_step(make, tmp_path):
    speaker, calls = load(make(tmp_path)), []
    ahead = speaker.upcoming(CHAT)
    prompts = [[*ahead, 7, 8], [*ahead, 9, 10, 11]]
    cold, expected = speaker.open(prompts, 0)
    speaker.close(cold)
    speaker.forget()
    while speaker.read_ahead(ahead) < len(ahead):
        pass

    def note(model, args, inputs, output):
        calls.append((*inputs["input_ids"].shape, output.logits.shape[1]))

    speaker._runtime._model.register_forward_hook(note, with_kwargs=True)
    rows, logits = speaker.open(prompts, 0)
    speaker.step([rows], [12])
    assert calls == [(1, 2, 1), (1, 3, 1), (2, 1, 1)]
    assert torch.allclose(logits, expected, atol=1e-3)
    speaker.close(rows)
    speaker.forget([CHAT.conversation])
    speaker.open(prompts[:1], 0)
    assert calls[-1][1] == len(prompts[0])


async def test_a_running_state_is_read_once_over_a_whole_chat(tmp_path, models):
    settings, read = EngineSettings(model=tiny_models.qwen3_5(tmp_path), max_tokens=8), []
    speaker = load_speaker(settings, HostSettings(), CPU)
    writer = LocalWriter(speaker, settings, models, worker := Worker(), 1)
    scene = Scene("Ada", tuple(f"I keep clock {number} on its shelf." for number in range(40)), ())
    await writer.prepare(scene)
    speaker._runtime._model.register_forward_pre_hook(
        lambda model, args, inputs: read.append(inputs["input_ids"].numel()), with_kwargs=True
    )
    for _ in range(3):
        scene = replace(scene, history=(*scene.history, Turn("What is the time?")))
        [draft async for draft in writer.write(scene, 0, fresh=False)]
        scene = replace(scene, history=(*scene.history, Turn("It is late.", own=True)))
        await worker.run(list, writer.anticipate(scene))
    assert sum(read) < len(speaker.keep(replace(scene, history=()))) / 2


@pytest.mark.parametrize(("method", "times"), [("states", 9), ("prefill", 2), ("step", 1), ("step", 9)])
async def test_running_out_of_memory_in_a_lone_chat_ends_in_a_reply_or_a_clear_fault(tmp_path, models, method, times):
    settings = EngineSettings(model=tiny_models.llama(tmp_path), runtime="torch", max_tokens=8)
    speaker, failures = load_speaker(settings, HostSettings(), CPU), [torch.OutOfMemoryError()] * times
    real, writer = getattr(speaker._runtime, method), LocalWriter(speaker, settings, models, Worker(), 1)

    def cramped(*arguments):
        if failures:
            raise failures.pop()
        return real(*arguments)

    setattr(speaker._runtime, method, cramped)
    scene = replace(CHAT, history=CHAT.history[:1])
    with pytest.raises(EngineError, match="out of memory") if (method, times) == ("step", 9) else nullcontext():
        assert [draft async for draft in writer.write(scene, 0, fresh=False)][-1].ended


class Live(TorchDispatchMode):
    """Counts the bytes of the tensors that are made within it, for as long as they live."""

    now = peak = 0

    def __init__(self):
        super().__init__()
        self._sizes = {}

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if (
            torch.is_tensor(result)
            and not operation.is_view
            and id(kept := result.untyped_storage()) not in self._sizes
        ):
            self._sizes[id(kept)] = kept.nbytes()
            weakref.finalize(kept, self._sizes.pop, id(kept))
            self.now = sum(self._sizes.values())
            self.peak = max(self.peak, self.now)
        return result


@torch.no_grad()
def test_putting_a_batch_together_anew_does_not_hold_it_twice(tmp_path):
    speaker = load(tiny_models.causal(tmp_path, LlamaConfig, num_hidden_layers=24), runtime="torch")
    with Live() as live:
        chats = [speaker.open([[number] * 300], 0)[0] for number in range(1, 6)]
        speaker.forget()
        speaker.step(chats[:4], [7] * 4)
        live.peak = 0
        speaker.step(chats, [7] * 5)
    assert 1 < live.peak / (5 * 300 * speaker._runtime.token_bytes) < 1.6


def test_a_template_that_moves_the_system_message_still_keeps_the_persona_in_front():
    tokenizer = load_tokenizer(SMALL_MODEL)
    tokenizer.chat_template = (
        "{% for one in messages if one.role != 'system' %}"
        "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content }}{% endif %}"
        "[{{ one.content }}]{% endfor %}"
    )
    scene = Scene("Ada", ("I restore clocks.",), (Turn("One."), Turn("Two.", own=True), Turn("Three.")))
    text = tokenizer.decode(ChatPrompt(tokenizer, 900, FullLayout).render(scene))
    assert text.index("I restore clocks.") < text.index("One.")


def test_blender_gets_every_mark_apart(tmp_path):
    speaker = load(tiny_models.blender_small(tmp_path), kind="blender")
    pieces = speaker._tokenizer.convert_ids_to_tokens(speaker.render(Scene("Ada", ("I hum.",), (Turn("Hi."),))))
    assert pieces[pieces.index(":") - 1] == "a"  # and not "a@@"


@pytest.fixture
def card(monkeypatch):
    def card(gigabytes, capability=(8, 6)):
        answers = {
            "is_available": True,
            "device_count": 1,
            "is_bf16_supported": True,
            "get_arch_list": ["sm_75", "sm_120"],
        }
        answers |= {"get_device_capability": capability, "mem_get_info": (gigabytes * 1e9, 0)}
        for name, answer in (answers | {"memory_reserved": 0, "memory_allocated": 0}).items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)

    monkeypatch.setattr(capacity, "CPU_BYTES", 0)
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    return card


@pytest.mark.parametrize(
    ("free", "writes", "reads"), [(6.5, "cpu", "cpu"), (7.5, "cuda", "cpu"), (11.5, "cuda", "cuda")]
)
def test_the_default_model_gets_a_card_that_can_hold_it(card, free, writes, reads):
    card(free)
    assert capacity.within_capacity(EngineSettings(), place())[1].device == writes
    card(free - 6.2)
    assert capacity.place_for_readers(place()).device == reads


def test_a_mac_counts_what_metal_may_take(monkeypatch):
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 11e9)
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 0)
    assert capacity.within_capacity(EngineSettings(), Placement("mps", torch.float16))[1].device == "mps"


def test_a_card_that_is_too_old_for_torch_is_passed_over_and_told_why(card):
    card(11, capability=(6, 1))
    assert (place().device, devices.unused_accelerator()) == ("cpu", devices.TOO_OLD)
    with pytest.raises(EngineError, match="older"):
        place("cuda")


def test_caches_are_sized_from_what_the_weights_leave(card):
    card(4)
    assert capacity.room_for_caches(HostSettings(), CARD, 100_000) == (10_000, 1e9)
    assert capacity.room_for_caches(HostSettings(cache_megabytes=1), CARD, 100_000)[1] == 2**20


def test_a_named_model_that_cannot_fit_is_refused_from_its_configuration_alone(card, tmp_path):
    LlamaConfig().save_pretrained(tmp_path)  # of seven billion
    card(11)
    with pytest.raises(EngineError, match=r"needs 14.2 GB.*At most 5 billion.*GGUF"):
        capacity.within_capacity(EngineSettings(model=str(tmp_path)), CARD)
    card(23)
    assert capacity.within_capacity(EngineSettings(model=str(tmp_path)), CARD)[1] == CARD


def test_running_out_of_memory_while_loading_is_a_fault_that_a_fallback_answers(tmp_path, monkeypatch):
    def overflow(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    model = tiny_models.llama(tmp_path)
    monkeypatch.setattr("transformers.PreTrainedModel.to", overflow)
    with pytest.raises(EngineError, match="does not fit"):
        load(model, runtime="torch")


@pytest.mark.parametrize(
    ("mebibytes", "model"), [("8192", None), ("8192\n12288", "gemma4:12b"), ("24564", "gemma4:31b")]
)
def test_init_suggests_a_model_that_suits_the_card(tmp_path, monkeypatch, mebibytes, model):
    (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{mebibytes}'")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("platform.system", lambda: "Linux")
    assert f"ollama pull {model}`" in suggesting.suggestion() if model else not suggesting.suggestion()
