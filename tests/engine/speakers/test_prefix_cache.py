import torch
from hypothesis import given
from hypothesis import strategies as st

from engine.runtimes.prefix_cache import PrefixCache

PROMPTS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=10), max_size=30)


def states(tokens):
    """Like real ones, each depends on every token before it."""
    return torch.tensor([hash(tuple(tokens[: end + 1])) for end in range(len(tokens))]).view(-1, 1)


def found(cache, tokens):
    return torch.cat([torch.empty(0, 1, dtype=torch.long), *cache.find(tokens)])


@given(PROMPTS, st.integers(0, 400))
def test_it_is_never_wrong_and_never_over_budget(prompts, budget):
    cache = PrefixCache(budget)
    for tokens in prompts:
        known = found(cache, tokens[:-1])
        assert torch.equal(known, states(tokens)[: len(known)])
        cache.store(tokens, states(tokens)[len(known) :])
        assert cache.used_bytes <= budget
        assert len(found(cache, tokens)) == len(tokens) or 8 * len(tokens) > budget


@given(PROMPTS)
def test_a_shared_beginning_is_stored_once(prompts):
    cache = PrefixCache(10**6)
    for tokens in prompts:
        cache.store(tokens, states(tokens))
    assert cache.used_bytes == 8 * len({tuple(tokens[:end]) for tokens in prompts for end in range(1, len(tokens) + 1)})


def test_the_least_recent_chat_goes_first_and_the_shared_persona_stays():
    cache = PrefixCache(8 * 6)
    for tokens in ([9, 9, 1, 1], [9, 9, 2, 2], [9, 9, 1, 1], [9, 9, 3, 3]):
        cache.store(tokens, states(tokens))
    assert [len(found(cache, [9, 9, chat, chat])) for chat in (1, 2, 3)] == [4, 2, 4]
