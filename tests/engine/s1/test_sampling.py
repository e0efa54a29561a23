import math

import torch

from engine.s1.sampling import choose


def test_the_listener_chooses_only_among_tokens_that_the_speaker_finds_likely():
    s0, s1 = torch.tensor([[0.9, 0.09, 0.01]]).log(), torch.tensor([[0.1, 0.2, 0.7]]).log()
    assert [choose(s1, s0, [{}], min_p, 0, [0]).item() for min_p in (0, 0.05, 0.5)] == [2, 1, 0]


def test_a_banned_id_may_lie_outside_the_logits():
    s0 = torch.tensor([[0.9, 0.1], [0.9, 0.1]]).log()
    assert choose(s0, s0, [{0: math.inf, 2: math.inf}, {}], 0.5, 1, [0.5, 0.5]).tolist() == [1, 0]


def test_each_chat_draws_by_its_own_chance_and_never_a_token_that_is_ruled_out():
    chances = [0, 0.59, 0.61, 0.89, 0.91, 1 - 1e-16]
    s0 = torch.tensor([[0.1, 0.6, 0, 0.3]] * len(chances)).log()
    assert choose(s0, s0, [{}] * len(chances), 0, 1, chances).tolist() == [1, 1, 3, 3, 0, 0]
