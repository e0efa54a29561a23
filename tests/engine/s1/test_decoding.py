"""Batched, cached S1 against a naive loop that runs each world alone, from its first token, at every step."""

import asyncio
from dataclasses import replace
from functools import partial

import pytest
import torch
import transformers as tf
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from engine.api import Character, ReplyRequest, Turn, alternating
from engine.hosting.local import LocalEngines
from engine.loading.devices import Placement
from engine.loading.hub import causal_class, load_config, load_model, load_tokenizer
from engine.loading.worker import Worker
from engine.runtimes.onnx_graph import write_graphs
from engine.runtimes.onnx_runtime import OnnxRuntime
from engine.runtimes.onnx_weights import WeightWriter, skeleton_of
from engine.s1.batcher import Batcher
from engine.scene import Scene, scene_of
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker
from tests.conftest import SMALL_MODEL
from tests.engine import tiny_models
from tests.fakes.speaker import ScriptedSpeaker

EXACT = Placement("cpu", torch.float32)
PERSONAS = [("I restore clocks.",), ("I am a nurse.", "I have two dogs."), ("I fly kites.",)]
OPENING = (Turn("What do you do?"),)
LATER = (*OPENING, Turn("Clocks.", own=True), Turn("Why?"))


def worlds(history):
    return [Scene("Ada", facts, history) for facts in PERSONAS]


def next_logits(model, prompt, reply):
    if model.config.is_encoder_decoder:
        started = torch.tensor([[model.generation_config.decoder_start_token_id, *reply]])
        return model(torch.tensor([prompt]), decoder_input_ids=started).logits[0, -1]
    return model(torch.tensor([prompt + reply]), logits_to_keep=1).logits[0, -1]


@torch.inference_mode()
def naive(logits, speaker, history, settings):
    prompts = [speaker.render(world) for world in worlds(history)]
    prior, reply = torch.full((3,), 1 / 3, dtype=torch.float64), []
    while len(reply) < settings.max_tokens:
        s0 = torch.stack([logits(prompt, reply).double().softmax(0) for prompt in prompts])
        listener = s0**settings.beta * prior[:, None]
        listener /= listener.sum(0)
        s1 = listener[0] ** settings.alpha * s0[0]
        for seen in (reply if speaker.blocks_trigrams else [], prompts[0] if speaker.blocks_context else []):
            s1[[c for a, b, c in zip(seen, seen[1:], seen[2:], strict=False) if [a, b] == reply[-2:]]] = -1
        banned = speaker.banned_tokens | (set() if reply else speaker.stop_tokens)
        s1[[token for token in banned if token < len(s1)]] = -1  # Blender's <mask> has no logit
        if (token := int(s1.argmax())) in speaker.stop_tokens:
            break
        prior = listener[:, token]
        reply.append(token)
        yield token, prior[0].item()


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("chat", SMALL_MODEL),
        ("chat", tiny_models.sliding_window),
        ("chat", tiny_models.with_convolutions),
        ("chat", tiny_models.qwen3_5),
        ("chat", tiny_models.gemma4),
        ("chat", tiny_models.mistral3),
        ("blender", "google/flan-t5-small"),
        ("blender", tiny_models.blender_small),
        ("blender", tiny_models.blender_large),
    ],
)
@pytest.mark.slow
async def test_batched_and_cached_equals_naive(kind, model, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.s1.decoding.WIND_DOWN_SHARE", 1)
    name = model if isinstance(model, str) else model(tmp_path)
    settings = EngineSettings(
        kind=kind,
        model=name,
        runtime="torch",
        temperature=0,
        max_tokens=8,
        alpha=4,
        worlds=3,
        min_p=0,
        repetition_penalty=0,
    )
    speaker = load_speaker(settings, HostSettings(), EXACT)
    batcher = Batcher(speaker, Worker(), size=2)
    # The second chat leaves the batch last, and the third joins in mid-reply on a warm cache.
    asked = [(OPENING, settings.model_copy(update={"max_tokens": 3})), ((Turn("Hi!"),), settings), (LATER, settings)]
    drafts = await asyncio.gather(*(batcher.draft(worlds(history), chosen, 0) for history, chosen in asked))
    reference = load_model(causal_class(load_config(name)) if kind == "chat" else AutoModelForSeq2SeqLM, name, EXACT)
    for draft, (history, chosen) in zip(drafts, asked, strict=True):
        tokens, beliefs = zip(*naive(partial(next_logits, reference), speaker, history, chosen), strict=True)
        assert draft.text == speaker.decode(tokens)
        assert draft.confidence == pytest.approx(beliefs[-1], abs=1e-3)


@torch.inference_mode()
@pytest.mark.slow
def test_the_8_bit_path_is_close_to_fp32_whether_cold_cached_batched_or_evicted():
    settings = EngineSettings(model=SMALL_MODEL, worlds=3)
    fast = load_speaker(settings, HostSettings(cache_megabytes=2), EXACT)
    exact = load_speaker(settings.model_copy(update={"runtime": "torch"}), HostSettings(), EXACT)
    assert "ONNX" in fast.description
    prompts = [fast.render(world) for world in worlds(LATER)]
    others = [fast.render(replace(world, name="Someone Else")) for world in worlds(OPENING)]

    def distributions(speaker, beside=None):
        """`beside` is another chat, which came first and leaves after one step."""
        batch = [speaker.open(beside, 0)[0]] if beside else []
        rows, first = speaker.open(prompts, 0)
        second = speaker.step([*batch, rows], [*[99] * len(batch), 57])[-1]
        if beside:
            speaker.close(batch[0])
        (third,) = speaker.step([rows], [744])
        speaker.close(rows)
        return torch.cat([first, second, third]).log_softmax(-1)

    expected = distributions(exact)
    for beside in (None, None, others, None):
        divergence = (expected.exp() * (expected - distributions(fast, beside))).sum(-1)
        assert divergence.mean() < 0.02
        assert divergence.max() < 0.1  # a row that read another's cache would be far beyond it


@pytest.mark.parametrize(
    ("config", "extra"),
    [
        (tf.LlamaConfig, {"tie_word_embeddings": True}),
        (tf.MistralConfig, {"sliding_window": 16}),
        (tf.Qwen2Config, {}),
        (tf.Qwen3Config, {"head_dim": 32}),
        (tf.GraniteConfig, {"embedding_multiplier": 3, "residual_multiplier": 0.5, "logits_scaling": 2}),
        (tf.SmolLM3Config, {"no_rope_layer_interval": 2, "pad_token_id": 0}),
    ],
)
@torch.inference_mode()
@pytest.mark.slow
def test_the_graph_follows_each_family(config, extra, tmp_path):
    name = tiny_models.causal(
        tmp_path / "model", config, initializer_range=0.1, hidden_size=128, intermediate_size=96, **extra
    )
    assert divergence_of_graph(name, 8, tmp_path) < 0.01


@torch.inference_mode()
@pytest.mark.slow
def test_four_bits_stay_near_a_real_model(tmp_path):
    assert divergence_of_graph(SMALL_MODEL, 4, tmp_path) < 0.35  # so small a model suffers most


def divergence_of_graph(name, bits, folder):
    WeightWriter(name, None, bits, folder).write(lambda: None)
    write_graphs(skeleton_of(name), bits, folder)
    runtime = OnnxRuntime(folder, skeleton_of(name), 256, 1)
    tokens = load_tokenizer(name).encode(
        " ".join(f"Clock {number} was wound on day {number * 7}." for number in range(14))
    )
    row, first, _ = runtime.prefill([], tokens[:-20])
    got = torch.stack([first, *(runtime.step([row], [token])[0] for token in tokens[-20:])]).log_softmax(-1)
    expected = load_model(AutoModelForCausalLM, name, EXACT)(torch.tensor([tokens])).logits[0, -21:].log_softmax(-1)
    return (expected.exp() * (expected - got)).sum(-1).mean()


@torch.inference_mode()
def test_no_reply_computes_the_persona_or_the_last_reply_again_even_after_forgetting(monkeypatch):
    speaker = load_speaker(EngineSettings(model=SMALL_MODEL), HostSettings(), EXACT)
    computed, prefill = [], speaker._runtime.prefill
    monkeypatch.setattr(
        speaker._runtime, "prefill", lambda past, new: computed.append(speaker.decode(new)) or prefill(past, new)
    )
    scene = Scene("Ada", PERSONAS[0], (Turn("Mind the springs.", own=True),))
    speaker.read_ahead(speaker.keep(scene))

    def reply(*turns):
        rows, _ = speaker.open([speaker.render(replace(scene, history=scene.history + turns))], 0)
        for token in speaker.encode("Clocks.")[:-1]:
            speaker.step([rows], [token])
        speaker.close(rows, keep=True)
        return [word for word in ("restore", "springs", "What", "Clocks", "Why") if word in computed[-1]]

    assert (reply(*OPENING), reply(*LATER)) == (["What"], ["Why"])
    speaker.forget()
    assert reply(*LATER) == ["What", "Clocks", "Why"]


async def test_running_out_of_memory_shrinks_the_batch_and_loses_no_reply():
    class Cramped(ScriptedSpeaker):
        def step(self, batch, tokens):
            if len(batch) > 2:
                raise torch.OutOfMemoryError
            return super().step(batch, tokens)

    batcher = Batcher(speaker := Cramped(), Worker(), size=8)
    drafts = await asyncio.gather(*(batcher.draft(worlds((Turn(f"{n}."),)), EngineSettings(), 0) for n in range(8)))
    assert [draft.text for draft in drafts] == [f"Ada heard {n}." for n in range(8)]
    assert speaker.open_rows == 0


async def test_a_reply_that_joins_late_takes_part_in_every_step():
    class Strict(ScriptedSpeaker):
        def step(self, batch, tokens):
            assert len(batch) == self.open_rows
            return super().step(batch, tokens)

    batcher, texts = Batcher(Strict(), Worker(), size=2), ["one.", "one two three four five six.", "one two."]
    drafts = await asyncio.gather(*(batcher.draft(worlds((Turn(text),)), EngineSettings(), 0) for text in texts))
    assert [draft.text for draft in drafts] == [f"Ada heard {text}" for text in texts]


async def test_one_chats_failure_spares_the_others():
    batcher = Batcher(ScriptedSpeaker(lambda context: f"{1 / int(context.history[0].text)} it is."), Worker(), size=4)
    drafts = (batcher.draft(worlds((Turn(text),)), EngineSettings(), 0) for text in "102")
    first, failed, last = await asyncio.gather(*drafts, return_exceptions=True)
    assert (first.text, type(failed), last.text) == ("1.0 it is.", ZeroDivisionError, "0.5 it is.")


async def test_between_turns_the_next_prompt_is_read_ahead_even_past_a_cut(models):
    settings = EngineSettings(model=SMALL_MODEL, runtime="torch", recall=False, guard=False, alpha=0, max_tokens=8)
    speaker = load_speaker(settings, HostSettings(), EXACT)
    engine = LocalEngines(HostSettings(), {"chat": settings}, lambda *_: speaker)
    engine.models = models
    history = alternating([f"The tide came in at {hour}." for hour in range(9)])
    reply = await engine.reply(ReplyRequest("chat", ada := Character("Ada", PERSONAS[0]), history, leaving=4))
    while await engine.worker.run(lambda: engine._idle._steps):
        pass
    prompt = speaker.render(scene_of(ada, (*history[4:], Turn(reply.text, own=True), Turn("Why?"))))
    assert speaker.decode(prompt[speaker._cache.known(prompt) :]).startswith("Why?")
