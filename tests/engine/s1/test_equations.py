import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from engine.s1.equations import next_prior, self_conscious, uniform_prior
from engine.s1.sampling import TrigramBlocker

S0 = torch.tensor([[0.5, 0.4, 0.1], [0.8, 0.1, 0.1]]).log()


@st.composite
def distributions(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))
    worlds, spread = draw(st.integers(1, 5)), draw(st.floats(0.1, 30))
    s0 = (torch.randn(worlds, 12, generator=generator) * spread).log_softmax(-1)
    return s0, torch.randn(worlds, generator=generator).log_softmax(0)


def test_equations_1_to_3_by_hand():
    # L0(own | token) is 5/13, 4/5 and 1/2. Squared and times S0: 0.07396, 0.256 and 0.025, which sum to 0.35496.
    s1, listener = self_conscious(S0, uniform_prior(2), alpha=2, beta=1)
    assert listener[0].exp().tolist() == pytest.approx([5 / 13, 0.8, 0.5])
    assert s1.exp().tolist() == pytest.approx([0.20837, 0.72120, 0.07043], abs=1e-5)
    prior = next_prior(S0[:, 1], listener[:, 1], "L0")
    # With the prior (0.8, 0.2) and beta 0.5, token 1 gives 0.8 * 2 against 0.2 * 1.
    assert self_conscious(S0, prior, alpha=2, beta=0.5)[1][0, 1].exp().item() == pytest.approx(8 / 9)


def test_the_other_prior_updates_by_hand():
    listener = torch.tensor([0.8, 0.2]).log()
    assert next_prior(S0[:, 1], listener, "L1").exp().tolist() == pytest.approx([16 / 17, 1 / 17])
    assert next_prior(S0[:, 1], listener, "uniform").exp().tolist() == pytest.approx([0.5, 0.5])


@given(distributions(), st.floats(0, 10), st.floats(0, 2))
def test_both_are_distributions_and_the_order_of_distractors_is_nothing(drawn, alpha, beta):
    s0, prior = drawn
    s1, listener = self_conscious(s0, prior, alpha, beta)
    assert s1.exp().sum().item() == pytest.approx(1, abs=1e-4)
    assert torch.allclose(listener.exp().sum(0), torch.ones(12), atol=1e-4)
    order = [0, *reversed(range(1, len(prior)))]
    assert torch.allclose(self_conscious(s0[order], prior[order], alpha, beta)[0], s1, atol=1e-3)


@given(distributions(), st.floats(0, 10))
def test_s1_is_s0_when_alpha_is_zero_or_the_worlds_agree(drawn, strength):
    s0, prior = drawn
    assert torch.allclose(self_conscious(s0, prior, 0, strength)[0], s0[0], atol=1e-4)
    assert torch.allclose(self_conscious(s0[:1].expand_as(s0), prior, strength, 0.5)[0], s0[0], atol=1e-3)


@given(distributions(), st.floats(0, 5), st.floats(0, 5))
def test_a_higher_alpha_never_sounds_less_like_the_character(drawn, alpha, more):
    def expected_belief(alpha):
        s1, listener = self_conscious(*(part.double() for part in drawn), alpha, 0.5)
        return (s1.exp() * listener[0]).sum()

    assert expected_belief(alpha + more) >= expected_belief(alpha) - 1e-9


def test_trigrams_are_blocked_within_the_reply_and_the_context_but_not_across_them():
    blocker = TrigramBlocker([7, 8, 9])
    blocked = []
    for token in (1, 2, 3, 1, 2, 7, 8, 9):
        blocker.add(token)
        blocked.append(set(blocker.blocked()))
    assert blocked == [set(), set(), set(), set(), {3}, set(), {9}, set()]
