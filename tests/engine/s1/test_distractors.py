import math
import re
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from engine.api import Turn
from engine.errors import EngineError
from engine.reader.embedder import MODEL
from engine.research.evaluation.items import Item
from engine.research.lone_speaker import LoneSpeaker
from engine.research.training import loop
from engine.research.training.distractor_labels import Trial, best_distractor, choices
from engine.research.training.distractors import MemoryRecipe, train_memory
from engine.s1.distractors.bundled import bundled_personas, other_histories
from engine.s1.distractors.choosing import selector_named
from engine.s1.distractors.learned import MemorySelector, QueryNetwork
from engine.s1.distractors.memory import DistractorMemory
from engine.s1.distractors.selectors import FixedSelector, select
from engine.settings import EngineSettings, HostSettings

ADA = ("I restore old clocks.", "I have two dogs.")
ASKED = (Turn("Any pets?"),)


def unit(degrees):
    return torch.tensor([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])


def memory_of(*slots):
    return DistractorMemory(
        torch.stack([unit(degrees) for degrees, _, _ in slots]),
        torch.tensor([value for _, value, _ in slots]),
        torch.tensor([age for _, _, age in slots]),
    )


def test_the_loss_by_hand():
    memory = memory_of((60, 1, 0), (0, 2, 0), (30, 1, 0), (180, 3, 0))
    # Of two positive neighbours, it takes the one in the lower slot.
    assert memory.loss(unit(0), label=1, k=3).item() == pytest.approx(1 - 0.5 + 0.2)
    # With no positive among the neighbours, it takes a key of that label from anywhere.
    assert memory.loss(unit(0), label=3, k=1).item() == pytest.approx(1 + 1 + 0.2)
    assert memory.loss(unit(0), label=2, k=2).item() == pytest.approx(math.sqrt(3) / 2 - 1 + 0.2)
    assert memory.loss(unit(170), label=3, k=2).item() == 0  # beyond the margin
    assert memory.loss(unit(0), label=9, k=3).item() == 0  # a new label


def test_both_updates_by_hand():
    memory = memory_of((0, 1, 4), (90, 2, 7), (180, 3, 5))
    memory.update(unit(40), label=1)
    assert torch.allclose(memory.keys[0], unit(20))
    assert (memory.values.tolist(), memory.ages.tolist()) == ([1, 2, 3], [0, 8, 6])
    memory.update(unit(10), label=3)
    assert torch.allclose(memory.keys, torch.stack([unit(20), unit(10), unit(180)]))
    assert (memory.values.tolist(), memory.ages.tolist()) == ([1, 3, 3], [1, 0, 7])


def test_empty_slots_are_written_first_and_never_found():
    memory = DistractorMemory.empty(slots=3, width=2)
    for label in (5, 6):
        memory.update(unit(label), label)
    assert memory.values.tolist() == [5, 6, -1]
    assert memory.nearest(unit(180), k=3).tolist() == [1, 0]


def test_random_distractors_hold_still_in_a_conversation():
    chosen = select(FixedSelector(), ADA, ASKED, 7, 2)
    assert chosen == select(FixedSelector(), ADA, (Turn("Bye."),), 7, 2)
    assert chosen != select(FixedSelector(), ADA, ASKED, 8, 2)


def test_an_own_world_is_taken_only_when_it_ranks_first():
    one, other = bundled_personas()[:2]
    assert select(FixedSelector(("rivals", "factless", one, other)), ADA, ASKED, 0, 2) == ["rivals", one]
    assert select(FixedSelector((one, "rivals", other)), ADA, ASKED, 0, 2) == [one, other]


@pytest.mark.parametrize("name", ["random", "nearest", "farthest", "memory"])
def test_no_selector_returns_the_speakers_own_persona(name, models):
    selector = selector_named(name, "", models)
    for own in select(selector, ADA, ASKED, 0, 3):
        shouted = tuple(fact.upper() for fact in own)
        others = select(selector, shouted, ASKED, 0, len(bundled_personas()))
        assert own not in others
        assert len(set(others)) == len(others) > 200


def test_nearest_and_farthest(models):
    dogs = ("I have two dogs.", "I walk my dogs every day.", "I love puppies.")
    nearest, farthest = (
        select(selector_named(name, "", models), dogs, ASKED, 0, 1)[0] for name in ("nearest", "farthest")
    )
    assert re.search("dog|pupp|pit bull", " ".join(nearest))
    assert not re.search("dog|pupp|pit bull", " ".join(farthest))


def test_worlds_on_context_change_only_the_characters_turns_and_keep_their_prefix():
    history = (Turn("Hi."), Turn("I restore clocks.", own=True), Turn("Why?"))
    first, second = other_histories(history, 3, 2)
    assert first[::2] == second[::2] == history[::2]
    assert len({history[1], first[1], second[1]}) == 3
    assert other_histories((*history, Turn("Habit.", own=True), Turn("Oh.")), 3, 2)[0][:3] == first


@pytest.mark.parametrize("best", [bundled_personas()[5], "factless"])
def test_the_label_is_the_distractor_that_would_say_the_wrong_reply(best):
    class Biased:
        """Every world likes token 2, the wrong reply. One distractor likes it even more."""

        def render(self, context):
            return [3 if context.facts == (() if best == "factless" else best) else 1]

        def encode(self, reply):
            return [int(reply)]

        def read(self, prompt, tree, seed):
            return torch.tensor([[0.0, 0.0, float(prompt[0])]])

    lone = LoneSpeaker(HostSettings(), EngineSettings(runtime="torch"))
    lone.speaker = Biased()
    trial = Trial(Item(ADA, ASKED, ("1", "2"), 0), ASKED, (4, 5, choices().index("factless"), 6))
    assert choices()[best_distractor(trial, lone)] == best


def test_the_encoder_learns_when_like_contexts_want_other_distractors(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.research.training.distractors.BATCH", 2)
    labelled = [(Trial(Item((f"I love my dog{end}",), ASKED, (), 0), ASKED, ()), n) for n, end in enumerate(".!")]
    file = train_memory(labelled, QueryNetwork(MODEL, "cpu"), MemoryRecipe(2, 2, MODEL, slots=3, k=2, seed=0), tmp_path)
    assert any(tensor.any() for name, tensor in load_file(file).items() if name.endswith(".B"))  # they start at zero


def test_a_trained_memory_serves_new_personas_and_a_resume_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_STEPS", 1)
    taught = {"I love my dog.": 3, "I cook pasta.": 8, "I own a puppy.": 3, "I bake bread.": 8}
    labelled = [(Trial(Item((fact,), ASKED, (), 0), (Turn("Hi."),), ()), label) for fact, label in taught.items()]
    recipe, update, updates = MemoryRecipe(4, 2, MODEL, slots=3, k=2, seed=0), DistractorMemory.update, []
    monkeypatch.setattr("engine.research.training.distractors.BATCH", 4)

    def train(out, recipe=recipe):
        return train_memory(labelled, QueryNetwork(MODEL, "cpu"), recipe, tmp_path / out)

    def dying(*given):
        updates.append(update(*given))
        if len(updates) == 6:
            raise KeyboardInterrupt

    unbroken = train("unbroken")
    monkeypatch.setattr(DistractorMemory, "update", dying)
    with pytest.raises(KeyboardInterrupt):
        train("broken")
    resumed = load_file(train("broken"))
    assert len(updates) == 6 + 8
    assert all(torch.equal(tensor, resumed[name]) for name, tensor in load_file(unbroken).items())
    with pytest.raises(EngineError, match="other data or settings"):
        train("broken", replace(recipe, slots=4))

    selector = MemorySelector(unbroken, "cpu")
    for fact, label in (("I walk my beagle.", 3), ("I make lasagne.", 8)):
        assert select(selector, (fact,), (Turn("Hi."),), 0, 1) == [bundled_personas()[label]]
    unbroken.write_bytes(unbroken.read_bytes()[:-9])
    with pytest.raises(EngineError, match="cut off"):
        MemorySelector(unbroken, "cpu")
