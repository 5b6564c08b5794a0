"""A layer's large products in training, which on a CPU skip the padding.

A sixth of a batch's context tokens and half of its reply tokens are padding. The real ones go
through in blocks that fit the cache, and their number sets how many blocks run. Accelerators
prefer one product, and several devices would have to trade rows, so those multiply everything.

Shapes: T steps of B rows, `mask` [T, B].
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.models.products import times, transposed_times
from jaxdial.support.tuning import tuning

Total = TypeVar("Total")

_BLOCK = 256


def product(values: Array, matrix: Array, mask: Array, precision: str) -> Array:
    """`values` [T, B, D] @ `matrix` [D, G]. What stands where `mask` is off means nothing."""
    if not _skips_padding():
        return times(values, matrix, precision)
    matrix = matrix.astype(precision)

    def fill(result: Array, rows: Array) -> Array:
        block = times(_take(values, rows), matrix, precision)
        return result.at[rows].set(block, mode="drop", unique_indices=True)

    empty = jnp.zeros((mask.size, matrix.shape[1]), values.dtype)
    return _over_blocks(fill, empty, mask).reshape(*mask.shape, -1)


def weight_gradients(
    inputs: list[Array], d_outputs: Array, mask: Array, precision: str
) -> list[Array]:
    """The gradients of one matrix per input [T, B, any], then of the bias, of a sum of products.

    `d_outputs` [T, B, G] must be zero where `mask` is off.
    """
    if not _skips_padding():
        rounded = d_outputs.astype(precision)
        over_rows = partial(jnp.einsum, "tbd,tbg->dg", preferred_element_type=jnp.float32)
        return [*(over_rows(x.astype(precision), rounded) for x in inputs), d_outputs.sum((0, 1))]

    def add(totals: list[Array], rows: Array) -> list[Array]:
        block = _take(d_outputs, rows)
        products = [transposed_times(_take(x, rows), block, precision) for x in inputs]
        parts = [*products, block.sum(axis=0)]
        return jax.tree.map(jnp.add, totals, parts)

    width = d_outputs.shape[-1]
    shapes = [*((x.shape[-1], width) for x in inputs), (width,)]
    return _over_blocks(add, [jnp.zeros(shape, d_outputs.dtype) for shape in shapes], mask)


def _skips_padding() -> bool:
    return tuning().skip_padding and jax.device_count() == 1


def _over_blocks(visit: Callable[[Total, Array], Total], initial: Total, mask: Array) -> Total:
    """Fold `visit` over blocks of the real rows' numbers. The last runs out of range."""
    places = jnp.arange(mask.size + -mask.size % _BLOCK)
    real = jnp.flatnonzero(mask, size=len(places))
    blocks = jnp.where(places < mask.sum(), real, mask.size + places).reshape(-1, _BLOCK)
    count = -(-mask.sum() // _BLOCK)
    return jax.lax.fori_loop(0, count, lambda index, total: visit(total, blocks[index]), initial)


def _take(values: Array, rows: Array) -> Array:
    return values.reshape(-1, values.shape[-1]).at[rows].get(mode="fill", fill_value=0)
