import asyncio
import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from engine.api import Turn
from engine.errors import EngineError
from engine.loading.worker import Worker
from engine.research.evaluation.corpora import SILENCE, Dialogue
from engine.research.training import loop
from engine.research.training.ua_cvae import CvaeTraining
from engine.research.training.ua_cvae_data import replies_by_dialogue, split_dialogues
from engine.research.training.ua_cvae_loss import Objective, Terms, bag_of_words_loss
from engine.research.training.ua_cvae_pass import DialoguePass
from engine.research.training.ua_cvae_recipes import RECIPES, Cures
from engine.runtimes.reply_tree import ReplyTree
from engine.s1.batcher import Batcher
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from engine.speakers import load_speaker
from engine.speakers.cvae.config import CvaeConfig
from engine.speakers.cvae.files import KEY, STARTER, config_of, load_cvae
from engine.speakers.cvae.latent import LATENT_SCALE, ConvolvedCombination, Gaussian, LinearCombination
from engine.speakers.cvae.layout import CONDITION, OTHER, OWN, split
from engine.speakers.cvae.network import Example
from tests.engine import tiny_models
from tests.engine.s1.test_decoding import EXACT, LATER, OPENING, naive, worlds

PETS = {"cat": "meow.", "dog": "woof!", "cow": "moo?", "owl": "hoot."}
DIALOGUES = [Dialogue([f"{pet}."], ["hi", sound]) for pet, sound in PETS.items()] * 2


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tiny_models.ua_cvae(tmp_path_factory.mktemp("ua-cvae"))


@pytest.fixture
def model(file):
    return load_cvae(file, "cpu")


def speaker_of(source, **settings):
    settings = EngineSettings(kind="ua-cvae", model=str(source), temperature=0, **settings)
    return load_speaker(settings, HostSettings(), EXACT), settings


def training(file, out, recipe="light", variant="c", start=None, **changes):
    base = str(Path(file).with_name("base"))
    config = CvaeConfig(base=base, variant=variant, latent_width=4, inner_width=6, one_pass=recipe == "light")
    return CvaeTraining(config, replace(RECIPES[recipe], **changes), out, EXACT, 0, start)


def rewritten(file, path, **changes):
    """A change to None leaves the key out."""
    config = config_of(Path(file)).model_dump() | changes
    tensors = load_file(file)
    if config["one_pass"]:
        tensors["latent.readout"] = torch.eye(tensors["token_types"].shape[1]).flip(0)
    save_file(tensors, path, {KEY: json.dumps({key: one for key, one in config.items() if one is not None})})
    return str(path)


def test_kl_by_hand():
    recognised = Gaussian(torch.tensor([[1.0, 0.0]]), torch.tensor([[4.0, 1.0]]).log())
    prior = Gaussian(torch.tensor([[0.0, 2.0]]), torch.tensor([[1.0, 2.0]]).log())
    first, second = (4 + 1 - 1 - math.log(4)) / 2, (1 / 2 + 4 / 2 - 1 + math.log(2)) / 2
    assert recognised.kl_from(prior).item() == pytest.approx(first + second)
    assert recognised.sample(torch.tensor([0.5, -1.0])).tolist() == [[2.0, -1.0]]


def test_the_bag_of_words_and_the_total_by_hand():
    logits = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]).log() + 3
    bag = bag_of_words_loss(logits, [[0, 1, 0], [2]])
    assert bag.tolist() == pytest.approx([math.log(16), -math.log(0.8)])
    terms = Terms(torch.tensor([1.0, 2.0]), torch.tensor([0.5, 1.5]), bag)
    assert terms.total(RECIPES["paper"].cures, 0).item() == pytest.approx((5 + math.log(20)) / 2)
    cures = Cures(kl_weight=4, annealing=0.5, free_nats=0.75, dropped=0.2, bag_weight=2)
    totals = [terms.total(cures, progress).item() - 1.5 - math.log(20) for progress in (0, 0.25, 0.5, 1)]
    assert totals == pytest.approx([0, 0.5, 1, 1], abs=1e-5)
    assert terms.total(replace(cures, free_nats=2)).item() == pytest.approx(1.5 + math.log(20))
    assert [cures.dropped_at(progress) for progress in (0, 0.25, 0.5, 1)] == [0.2, 0.1, 0, 0]


@torch.no_grad()
def test_a_dialogue_read_in_one_pass_equals_its_replies_read_alone(file, tmp_path):
    model = load_cvae(rewritten(file, tmp_path / "one.safetensors", one_pass=True), "cpu")
    dialogue = Dialogue(["i swim."], [SILENCE, "hi there", "yo", "a cat?", "no", "ok", "bye"])
    whole, cut = replies_by_dialogue([dialogue] * 3, model.layout, limit=5)
    assert [model.layout.tokenizer.decode(one.reply[:-1]) for one in whole] == ["hi there", "a cat?", "ok"]
    assert cut == whole[:2]
    z_u = torch.randn(3, model.token_types.shape[1])
    alone = model.reply_loss(whole, z_u)
    assert torch.allclose(DialoguePass(model, whole).embeddings, model.embeddings(whole), atol=1e-4)
    assert torch.allclose(DialoguePass(model, whole).reply_loss(z_u, 0), alone, atol=1e-3)
    assert not torch.allclose(DialoguePass(model, whole).reply_loss(z_u, 1), alone, atol=1e-3)


@pytest.mark.parametrize(("config", "reached"), [({"format": 1, "one_pass": None}, 6), ({"one_pass": True}, 2)])
def test_z_reaches_every_token_of_the_first_format_and_only_the_reply_in_one_pass(config, reached, file, tmp_path):
    model = load_cvae(rewritten(file, tmp_path / "other.safetensors", **config), "cpu")
    ids = torch.tensor([[CONDITION, 9, OTHER, 9, OWN, 9]])
    added = model.inputs(ids, torch.ones(1, model.token_types.shape[1])) - model.inputs(ids)
    assert added[0, :, 0].tolist() == pytest.approx([0] * (6 - reached) + [1] * reached)


def test_training_starts_from_another_files_adapter(file, tmp_path):
    first = training(file, tmp_path / "first", decoder_rate=0.02).run(DIALOGUES)
    second = training(file, tmp_path / "second", variant="cvae", start=first, decoder_rate=0).run(DIALOGUES)
    before, after = load_file(first), load_file(second)
    assert all(torch.equal(one, after[name]) for name, one in before.items() if not name.startswith("latent."))
    still = dict.fromkeys(("decoder_rate", "encoder_rate", "latent_rate"), 0)
    again = load_file(training(file, tmp_path / "again", start=first, **still).run(DIALOGUES))
    assert all(torch.equal(one, again[name]) for name, one in before.items())
    with pytest.raises(EngineError, match="light recipe"):
        training(file, tmp_path / "third", start=Path(file)).run(DIALOGUES)


@torch.no_grad()
def test_reconstruction_by_hand(model):
    """With its last layer norm fixed, the decoder gives one known distribution everywhere."""
    gpt2 = model.gpt2
    gpt2.transformer.ln_f.weight.zero_()
    gpt2.transformer.ln_f.bias.zero_()[0] = 1
    gpt2.lm_head.weight[:, 0] = 0
    gpt2.lm_head.weight[7, 0] = math.log(256)  # half for token 7, and 1/512 for each of the other 256
    examples = [Example([CONDITION, OTHER, 5, 5, 5, OWN], [7, 7, 9]), Example([CONDITION, OTHER, OWN], [9])]
    assert model.reply_loss(examples, None).tolist() == pytest.approx([11 * math.log(2), 9 * math.log(2)])


@pytest.mark.parametrize(("network", "expected"), [(LinearCombination, 2 * 5), (ConvolvedCombination, 3 * 2 * 5)])
def test_the_combination_networks_by_hand(network, expected):
    combine = network(CvaeConfig(latent_width=1, inner_width=2), width=1)
    for name, weight in combine.named_parameters():
        torch.nn.init.constant_(weight, name.endswith("weight"))
    assert combine(torch.tensor([[2.0]]), torch.tensor([[3.0]])).item() == expected


@torch.no_grad()
def test_training_combines_the_recognised_variance_and_chat_the_priors(file):
    speaker, _ = speaker_of(file)
    model, seen = speaker.model, []
    model.latent.combination.register_forward_pre_hook(lambda _, inputs: seen.append(inputs))
    examples = [Example(speaker.render(world), speaker.encode("Clocks.")) for world in worlds(OPENING)]
    embeddings = model.embeddings(examples)
    prior, recognised = model.latent.prior(embeddings), model.latent.recognition(embeddings)

    terms = Objective(model, examples).terms(examples)
    assert torch.allclose(seen[0][1], recognised.log_variance.exp())
    assert torch.allclose(terms.kl, recognised.kl_from(prior))

    rows, _ = speaker.open([one.prompt for one in examples], seed=3)
    z, variance = map(torch.cat, zip(*seen[1:], strict=True))
    assert torch.allclose(variance, prior.log_variance.exp(), rtol=1e-3)
    assert speaker.uncertainty(rows) == pytest.approx(variance[0].mean().item())
    noise = (z - prior.mean) / variance.sqrt()
    assert torch.allclose(noise, noise[0].expand(3, -1), atol=1e-4)
    assert not torch.allclose(z[0], z[1], atol=1e-3)


@pytest.mark.parametrize("one_pass", [False, True])
async def test_cached_s1_equals_the_naive_loop(one_pass, file, tmp_path, monkeypatch):
    file = rewritten(file, tmp_path / "other.safetensors", one_pass=one_pass)
    monkeypatch.setattr("engine.s1.decoding.WIND_DOWN_SHARE", 1)
    speaker, settings = speaker_of(file, max_tokens=8, alpha=4, repetition_penalty=0)
    model, latent = speaker.model, speaker.model.latent

    def logits(prompt, reply):
        parts = [model.hidden([part])[:, -1] for part in split(prompt)]
        if one_pass:
            parts = [model.hidden([split(prompt)[0][:-1]]).mean(1), model.hidden([prompt])[:, -1]]
        prior = latent.prior(torch.stack(parts, dim=1))
        z = prior.sample(torch.randn(4, generator=torch.Generator().manual_seed(5)))
        z_u = LATENT_SCALE * latent.combination(z, prior.log_variance.exp())
        embedded = model.inputs(torch.tensor([prompt + reply]))
        embedded[:, len(prompt) - 1 if one_pass else 0 :] += z_u
        state = model.gpt2.transformer(inputs_embeds=embedded).last_hidden_state[0, -1]
        return model.gpt2.lm_head(state + one_pass * z_u[0].flip(0) / LATENT_SCALE)

    batcher, histories = Batcher(speaker, Worker(), size=2), [OPENING, (Turn("Hi!"),), LATER]
    drafts = await asyncio.gather(*(batcher.draft(worlds(history), settings, 5) for history in histories))
    for draft, history in zip(drafts, histories, strict=True):
        tokens, beliefs = zip(*naive(logits, speaker, history, settings), strict=True)
        assert draft.text == speaker.decode(tokens)
        assert draft.confidence == pytest.approx(beliefs[-1], abs=1e-3)
    prompt = speaker.render(worlds(LATER)[0])
    assert torch.allclose(speaker.read(prompt, ReplyTree([[7, 8, 9]]), 5)[-1], logits(prompt, [7, 8]), atol=1e-3)
    loss = model.reply_loss([Example(prompt, [7])], speaker.open([prompt], 5)[0].z_u).item()
    assert loss == pytest.approx(-logits(prompt, []).log_softmax(-1)[7].item(), abs=1e-3)


def test_a_prompt_keeps_four_turns_of_forty_tokens_and_text_makes_no_mark(model):
    history = [Turn("old")] * 3 + [Turn("x" * 500 + "?", own=True), Turn("a\nb <|endoftext|>")]
    prompt = model.layout.prompt(["I swim."] * 500, history)
    assert [one for one in prompt if one < 0] == [CONDITION, OTHER, OTHER, OWN, OTHER, OWN]
    assert len(prompt) <= 96 + 2 * 4 + 2 * 41 + 1
    assert {model.layout.end, model.gpt2.config.eos_token_id}.isdisjoint(prompt)
    ids = torch.tensor([[CONDITION, 9, OTHER, 9, OWN, 9]])
    assert torch.allclose(
        model.inputs(ids)[0, 1::2] - model.gpt2.transformer.wte.weight[9], model.token_types, atol=1e-6
    )


@pytest.mark.slow
async def test_a_tiny_model_overfits_a_few_dialogues(file, tmp_path):
    trained = training(file, tmp_path, "paper", epochs=150, decoder_rate=1e-2).run(DIALOGUES)
    speaker, settings = speaker_of(trained)
    batcher = Batcher(speaker, Worker(), size=4)
    drafts = [batcher.draft([Scene("Ada", (f"{pet}.",), (Turn("Hi"),))], settings, 0) for pet in PETS]
    assert [draft.text.lower() for draft in await asyncio.gather(*drafts)] == list(PETS.values())


@pytest.mark.parametrize(("recipe", "variant"), [("light", "m"), ("paper", "cvae")])
def test_a_resumed_run_equals_an_unbroken_one(recipe, variant, file, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_STEPS", 3)
    monkeypatch.setattr("engine.research.training.ua_cvae.plot_losses", lambda stages, path: curves.append(stages))
    monkeypatch.setattr("engine.research.training.ua_cvae.BATCH", 1)
    curves, terms, calls = [], Objective.terms, []

    def run(out):
        return load_file(training(file, tmp_path / out, recipe, variant, epochs=1).run(DIALOGUES))

    def dying(self, *given):
        calls.append(torch.is_grad_enabled())
        if sum(calls) == 5:
            raise KeyboardInterrupt
        return terms(self, *given)

    unbroken = run("unbroken")
    monkeypatch.setattr(Objective, "terms", dying)
    with pytest.raises(KeyboardInterrupt):
        run("broken")
    resumed = run("broken")
    assert sum(calls) == 5 + (7 - 3)
    assert all(torch.equal(tensor, resumed[name]) for name, tensor in unbroken.items())
    assert json.dumps(curves[0]) == json.dumps(curves[1])


def test_a_light_file_gives_the_model_that_was_trained(file, tmp_path, monkeypatch):
    run = training(file, tmp_path, epochs=8, decoder_rate=0.02)
    trained = run.untrained()
    monkeypatch.setattr(CvaeTraining, "untrained", lambda self: trained)
    examples = [Example(trained.layout.prompt(["cat."], [Turn("hi")]), trained.layout.reply("meow."))]

    def loss(model):
        z_u = model.latent.z_u(model.latent.prior(model.embeddings(examples)), torch.ones(4))
        return model.reply_loss(examples, z_u).item()

    before = loss(trained)
    loaded = load_cvae(str(run.run(DIALOGUES)), "cpu")
    assert loss(loaded) == pytest.approx(loss(trained), abs=0.05)
    assert loss(loaded) < before - 3


def test_no_held_out_dialogue_is_trained_on():
    parts = split_dialogues([Dialogue([], ["hi", str(number)]) for number in range(200)], warm_up=50, seed=0)
    assert (len(parts.held_out), len(parts.warm_up), len(parts.rest)) == (4, 50, 146)
    assert len({one.turns[1] for one in parts.held_out + parts.warm_up + parts.rest}) == 200


def test_a_bad_checkpoint_is_refused_with_the_cause(file, model, tmp_path):
    path, config = tmp_path / "bad.safetensors", model.config.model_dump()

    def refused(cause, metadata=None, **changes):
        if metadata or changes:
            save_file(load_file(file), path, metadata or {KEY: json.dumps(config | changes)})
        with pytest.raises(EngineError, match=cause):
            load_cvae(str(path), "cpu")

    refused("There is no file")
    path.write_bytes(Path(file).read_bytes()[:-10])
    refused("cut off")
    refused("not a UA-CVAE", metadata={"some": "other"})
    refused("newer Staytrue", format=3, added_later=True)
    refused("does not fit", variant="m")
    refused("does not fit", base=tiny_models.gpt2(tmp_path / "wider", width=48))
    whole, metadata = load_file(file), {KEY: json.dumps(config)}
    rest = {name: tensor for name, tensor in whole.items() if not name.startswith("gpt2.")}
    for kept in ({}, {"gpt2.transformer.h.0.attn.c_attn.A": torch.zeros(8, 8)}):
        save_file(rest | kept, path, metadata)
        refused("it lacks gpt2")


def test_a_run_that_diverges_saves_no_model(file, tmp_path):
    with pytest.raises(EngineError, match="diverged"):
        training(file, tmp_path / "out", "paper", epochs=8, decoder_rate=1e20).run(DIALOGUES)
    assert not list(tmp_path.glob("out/**/*.safetensors"))


def test_a_long_reply_is_cut_at_its_end(model):
    layout = model.layout
    assert layout.reply("ab" * 200) == [*layout.text.encode("ab" * 200)[:40], layout.end]


async def test_the_starter_is_small_and_answers_from_its_persona():
    assert STARTER.stat().st_size < 10_000_000
    speaker, settings = speaker_of("")
    batcher, asked = Batcher(speaker, Worker(), size=2), (Turn("What do you do for a living?"),)
    personas = [("I am a nurse.", "I like tea."), ("I am a pilot.", "I like tea.")]
    drafts = [
        batcher.draft([Scene("Ada", facts, asked) for facts in order], settings, 0)
        for order in (personas, personas[::-1])
    ]
    nurse, pilot = await asyncio.gather(*drafts)
    assert "nurse" in nurse.text
    assert "pilot" in pilot.text


@pytest.mark.parametrize("recipe", ["light", "paper"])
def test_a_limit_takes_the_first_dialogues_and_each_epoch_has_an_order_of_its_own(file, tmp_path, recipe):
    run, replies = training(file, tmp_path, recipe), [f"no {number}" for number in range(60)]
    dialogues, model = [Dialogue(["i swim."], ["hi", reply]) for reply in replies], run.untrained()
    first, second = (
        [model.layout.tokenizer.decode(one.reply[:-1]) for some in run._epoch(model, dialogues, 50, n) for one in some]
        for n in (0, 1)
    )
    assert first != second
    assert sorted(first) == sorted(second) == sorted(replies[:50])
