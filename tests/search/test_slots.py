"""Contexts that join and leave a running batch get what `search` gives each of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdial.decoding.decoder import load_decoder
from jaxdial.models.batching import pad
from jaxdial.search import (
    Beam,
    Greedy,
    IterativeBeam,
    PhraseBeam,
    Sample,
    advance,
    begin,
    done,
    drop,
    put,
    rank,
    search,
)
from tests.models.transformers.tiny import write_model
from tests.search.table_model import TableModel
from tests.search.test_engine import BOS, EOS, random_table

MODEL = TableModel(jnp.asarray(random_table(2, 9)))
TOKENS = {"bos": BOS, "eos": EOS}


def serve(model, contexts, strategies, tokens, longest_turn):
    """Three places, each refilled once it is done, after turns of a random number of steps."""

    def opened(number):
        return begin(model, contexts[number, None], strategies[number], **tokens, seeds=number)

    slots = begin(model, contexts[:3], strategies[0], **tokens)
    for place in range(3):
        slots = drop(slots, place)
    rng, waiting = np.random.default_rng(0), list(range(len(contexts)))
    running, found, spread = {}, {}, 0
    while waiting or running:
        free = [place for place in range(3) if place not in running]
        if waiting and free:
            running[free[0]] = waiting.pop(0)
            slots = put(slots, free[0], opened(running[free[0]]))
        spread = max(spread, len(set(slots.progress.position[np.int32([*running])].tolist())))
        slots = advance(model, slots, int(rng.integers(1, longest_turn + 1)))
        ranked = jax.device_get(rank(slots))
        for place in set(np.flatnonzero(done(slots))) & running.keys():
            found[running.pop(place)] = [field[place] for field in ranked]
    assert spread == 3, "three contexts ran together, each at another position"
    return found


def assert_like_search(model, contexts, strategies, tokens, longest_turn=2):
    for number, found in serve(model, contexts, strategies, tokens, longest_turn).items():
        alone = search(model, contexts[number, None], strategies[number], **tokens, seeds=number)
        assert alone.valid.any()
        for field, expected in zip(found, jax.device_get(alone), strict=True):
            np.testing.assert_allclose(field, expected[0], atol=1e-3)


def apart(rng):
    own = {name: int(rng.integers(3)) for name in ("min_distance", "shared_prefix")}
    return IterativeBeam(2, int(rng.integers(2, 9)), iterations=4, **own, **limits(rng))


def sampled(rng):
    top_k, top_p = int(rng.choice([0, 4, 70])), float(rng.choice([0.9, 1]))
    return Sample(4, rng.uniform(1, 2), top_k, top_p, int(rng.integers(9)), **limits(rng))


def phrases(rng):
    return PhraseBeam(4, rng.uniform(0, 3), rng.uniform(0, 0.2), **limits(rng))


def limits(rng):
    return {
        "max_length": 9,
        "min_length": int(rng.integers(2, 6)),
        "no_repeat_ngram_size": int(rng.choice([0, 2, 3])),
        "length_penalty": rng.uniform(0, 2),
        "repetition_penalty": float(rng.choice([1, 1.5])),
    }


@pytest.mark.parametrize("kind", [apart, sampled, phrases])
def test_each_context_has_its_own_position_and_settings(kind):
    rng = np.random.default_rng(1)
    assert_like_search(MODEL, np.arange(12), [kind(rng) for _ in range(12)], TOKENS)


def test_a_transformers_cache_follows_each_contexts_position(tmp_path):
    decoder, rng = load_decoder(write_model(tmp_path), "float32"), np.random.default_rng(0)
    prompts = pad([rng.integers(3, 90, size).tolist() for size in (1, 40, 9, 30, 5)], 5, 64, -1)
    # Past 64 tokens, attention reads a second block of the cache for some contexts only.
    strategies = [Beam(2, 2, min_length=66, max_length=70, no_repeat_ngram_size=0)] * 5
    assert_like_search(decoder.stepper, prompts, strategies, decoder.model.special._asdict(), 20)


def test_what_does_not_fit_is_refused():
    def opened(count, strategy, **more):
        return begin(MODEL, np.arange(count), strategy, **TOKENS, **more)

    slots = opened(2, Greedy(5))
    put(slots, 1, opened(1, Greedy(3), room=5))
    for joining in (slots, opened(1, Greedy(3))):
        with pytest.raises(ValueError, match="must be one context, with the same shapes"):
            put(slots, 0, joining)
    with pytest.raises(ValueError, match="index must be from 0 to 1"):
        drop(slots, 2)
    with pytest.raises(ValueError, match="room"):
        opened(1, Greedy(6), room=5)
