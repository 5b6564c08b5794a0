import jax
import numpy as np
import pytest

from jaxdial.search.top_k import top_k


@pytest.mark.parametrize(("size", "k"), [(7, 7), (300, 1), (4096, 5), (5003, 9)])
def test_it_equals_a_stable_sort_even_among_ties(size, k):
    rng = np.random.default_rng(size)
    values = rng.normal(size=(5, size)).astype(np.float32)
    values[1] = np.round(values[1])
    values[2, :-3] = -np.inf
    values[3] = rng.choice([0.0, -0.0], size)
    best, places = jax.jit(top_k, static_argnums=1)(values, k)
    expected = np.argsort(-values, axis=-1, kind="stable")[:, :k]
    np.testing.assert_array_equal(places, expected)
    np.testing.assert_array_equal(best, np.take_along_axis(values, expected, -1))
