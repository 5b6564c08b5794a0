"""Diverse beam search and sampling."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdial.search import DiverseBeam, Sample, search
from tests.search.sequential import sequential_samples
from tests.search.table_model import TableModel, assert_candidates
from tests.search.test_engine import BOS, EOS, assert_like_sequential, random_table


@pytest.mark.parametrize(
    "strategy",
    [
        DiverseBeam(3, 4, max_length=8, groups=5),
        DiverseBeam(1, 1, 0, 0, 0, 5, groups=4, diversity_penalty=30),
        DiverseBeam(3, 3, no_repeat_ngram_size=1, max_length=8, groups=5, diversity_penalty=0),
    ],
)
def test_diverse_beam_agrees_with_the_sequential_search(strategy):
    table = random_table(0, 9)
    table[np.random.default_rng(0).random(table.shape) < 0.2] = -np.inf
    assert_like_sequential(table, strategy, eos=(1, 3), banned=(0,))


@pytest.mark.parametrize(
    "strategy",
    [
        Sample(6, max_length=7),
        Sample(6, temperature=1.5, top_p=0.95, min_p=0.3, max_length=7),
        Sample(6, temperature=0.6, top_p=0.8, seed=3, min_length=2, max_length=7),
        Sample(6, temperature=2, top_k=4, top_p=0.9, no_repeat_ngram_size=1, max_length=7),
        Sample(6, temperature=9, top_k=64, max_length=7),
        Sample(6, temperature=9, top_k=65, top_p=0.9, max_length=7),
        Sample(6, temperature=9, top_k=5000, max_length=7),
    ],
)
def test_sampling_agrees_with_the_sequential_one_whatever_the_batch(strategy):
    table, seeds = random_table(1, 130), [7, 0, 7, 2**32 - 1]
    table[:, 1] += 4
    table[np.random.default_rng(0).random(table.shape) < 0.2] = -np.inf
    model = TableModel(jnp.asarray(table))
    found = search(model, jnp.arange(4), strategy, bos=BOS, eos=(1, 3), banned=(0,), seeds=seeds)
    for context, seed in enumerate(np.uint32(seeds)):
        key = jax.random.fold_in(jax.random.key(strategy.seed), seed)
        keys = (jax.random.fold_in(key, step) for step in range(8))
        chances = [jax.random.uniform(key, [strategy.samples]).tolist() for key in keys]
        expected = sequential_samples(model.plain(context, BOS), strategy, (1, 3), (0,), chances)
        assert_candidates(found, context, expected, 1)


def test_samples_follow_the_models_distribution():
    model, count = TableModel(np.log([[0.1, 0.4, 0.3, 0.2]]).astype("f")), 4000
    strategy = Sample(1, min_length=0, max_length=2)
    found = search(model, np.zeros(count, int), strategy, bos=BOS, eos=EOS, seeds=np.arange(count))
    seen = Counter(map(tuple, np.asarray(found.tokens[:, 0]).tolist()))
    for tokens, chance in {(1, 1): 0.4, (2, 1): 0.12, (2, 2): 0.09, (3, 0): 0.02}.items():
        assert seen[tokens] / count == pytest.approx(chance, abs=4 * (chance / count) ** 0.5)
