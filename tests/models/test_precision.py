import jax
import numpy as np
import pytest

from jaxdial.models.precision import Matrix


@pytest.mark.parametrize("batch", [(1, 3), (4, 20)], ids=["few rows", "many rows"])
@pytest.mark.parametrize(
    ("precision", "error"), [("float32", 1e-6), ("bfloat16", 5e-3), ("int8", 2e-2)]
)
def test_each_row_is_as_exact_as_its_precision_whatever_its_neighbours(precision, error, batch):
    rng = np.random.default_rng(0)
    kernel = rng.normal(size=(64, 50)).astype(np.float32)
    kernel[:, 0] = 0
    rows = (rng.normal(size=(*batch, 64)) * 10 ** rng.uniform(-4, 4, (*batch, 1))).astype(
        np.float32
    )
    found = jax.jit(jax.vmap(jax.vmap(Matrix.of(kernel, precision).apply)))(rows)
    exact = rows.astype(np.float64) @ kernel
    relative = np.linalg.norm(found - exact, axis=-1) / np.linalg.norm(exact, axis=-1)
    assert found.dtype == np.float32
    assert error / 100 < relative.max() < error
