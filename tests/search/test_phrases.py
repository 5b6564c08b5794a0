"""Phrase-beam against its plain statement, and what follows from the rule."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest

from jaxdial.search import PhraseBeam, search
from tests.search.test_engine import BOS, EOS, assert_like_sequential, random_table


@pytest.mark.parametrize("seed", range(5))
def test_random_settings_agree_with_the_sequential_search(seed):
    rng = np.random.default_rng(seed)
    strategy = PhraseBeam(
        iterations=[1, 4, 7, 15, 40][seed],
        phrase_penalty=[0.5, 3, 1, 1.5, 1][seed],
        min_p=[0.05, 0, 0.3, 0.02, 0.05][seed],
        no_repeat_ngram_size=[0, 2, 0, 1, 0][seed],
        min_length=int(rng.integers(0, 4)),
        max_length=int(rng.integers(5, 14)),
    )
    # So few tokens that phrases recur at other positions, and some replies run out of them.
    table = random_table(seed, [5, 6, 9, 7, 300][seed])
    table[rng.random(table.shape) < 0.2] = -np.inf
    assert_like_sequential(table, strategy, eos=(1, 3), banned=(0,), contexts=range(12))


class Bigrams(NamedTuple):
    log_probs: jnp.ndarray

    @classmethod
    def of(cls, following):
        table = np.full((8, 8), -np.inf, np.float32)
        table[:, EOS] = 0
        for token, chances in following.items():
            table[token] = -np.inf
            table[token, list(chances)] = np.log(list(chances.values()))
        return cls(jnp.asarray(table))

    def start(self, context, max_length):
        return (), ()

    def step(self, memory, state, token, position):
        return self.log_probs[token], state


def replies(model):
    found = search(model, jnp.zeros(1), PhraseBeam(2, 2, 0.05, max_length=6), bos=BOS, eos=EOS)
    return {tuple(t[:n].tolist()) for t, n in zip(found.tokens[0], found.lengths[0], strict=True)}


def test_a_phrase_is_avoided_at_another_position_too():
    model = Bigrams.of({BOS: {2: 0.6, 3: 0.4}, 3: {2: 1}, 2: {4: 0.7, 5: 0.3}})
    assert replies(model) == {(2, 4), (3, 2, 5)}


def test_what_the_model_is_sure_of_stays():
    model = Bigrams.of({BOS: {2: 0.6, 3: 0.4}, 3: {2: 1}, 2: {4: 0.96, 5: 0.04}})
    assert replies(model) == {(2, 4), (3, 2, 4)}


def test_the_end_token_is_never_penalized():
    model = Bigrams.of({BOS: {2: 0.6, 3: 0.4}, 3: {2: 1}, 2: {EOS: 0.55, 5: 0.45}})
    assert replies(model) == {(2,), (3, 2)}


@pytest.mark.parametrize(
    "settings", [{"phrase_penalty": -1}, {"min_p": 1.5}, {"iterations": 0}, {"stop": [""]}]
)
def test_senseless_settings_are_refused_by_name(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        PhraseBeam(**settings)
