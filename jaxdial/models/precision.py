"""Weight matrices in float32, bfloat16 or int8. Products always come out in float32."""

import math
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from jaxdial.support.tuning import tuning

Tree = TypeVar("Tree")

_INT8_MAX = 127
_FEW_ROWS = 32
# Floats in a processor's widest register. A product of 16 rows is faster than one of 15.
_VECTOR = 16


class Matrix(NamedTuple):
    values: Array  # [outputs, inputs]
    scales: Array | None  # [outputs], for int8

    @classmethod
    def of(cls, kernel: Array, precision: str) -> "Matrix":
        """From a layer's kernel [inputs, outputs]."""
        return cls.of_rows(kernel.T, precision)

    @classmethod
    def of_rows(cls, rows: Array, precision: str) -> "Matrix":
        """From [..., outputs, inputs]."""
        return cls(*_quantize(rows)) if precision == "int8" else cls(rows.astype(precision), None)

    def apply(self, rows: Array) -> Array:
        """The `product` with a single matrix, in the precision that it is held in."""
        return product(self, None, rows, self.values.dtype.name)


def product(weights: Matrix, layer: Array | None, rows: Array, precision: str) -> Array:
    """Rows [..., inputs] times one layer's matrix, as float32 [..., outputs].

    Every product of a decoding step comes through here, with all rows at once, so this is the
    definition that a kernel must match. It gets the whole stack, so that a kernel need not copy
    the layer out of it.

    Args:
        weights: A stack [layers, outputs, inputs], or one matrix if `layer` is None.
        layer: Which of the stack.
        rows: In float32.
        precision: Of the operands. Weights that are held in fewer bits are widened exactly.
    """
    if layer is not None:
        weights = of_layer(weights, layer)
    matrix = as_numbers(weights.values, precision)
    if weights.scales is None:
        return _product(matrix, rows.astype(precision))
    # Each row has its own scale, so a hypothesis does not depend on others in its batch.
    values, scales = _quantize(rows)
    return _product(matrix, values) * scales[..., None] * weights.scales


def of_layer(stacks: Tree, layer: Array) -> Tree:
    """One layer of each array [layers, ...]."""
    take = partial(jax.lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
    taken: Tree = jax.tree.map(lambda stack: take(stack, layer), stacks)
    return taken


@custom_vmap
def _product(matrix: Array, rows: Array) -> Array:
    """Rows [..., inputs] to [..., outputs], in the order of operands that suits their number."""
    dtype = jnp.int32 if matrix.dtype == jnp.int8 else jnp.float32
    count = math.prod(rows.shape[:-1])
    if count > _FEW_ROWS or not tuning().cpu_workarounds:
        return jnp.inner(rows, matrix, preferred_element_type=dtype)
    padded = jnp.pad(rows.reshape(count, -1), ((0, _fastest_count(count, matrix) - count), (0, 0)))
    if matrix.dtype == jnp.int8:  # as fast as the other order, and with no transposition
        result = jnp.inner(padded, matrix, preferred_element_type=dtype)
    else:
        # The CPU kernel repacks its right operand on every call, which for a few rows costs more
        # than the product. So the weights go on the left. The barrier keeps XLA from swapping back.
        swapped = jnp.inner(matrix, padded, preferred_element_type=dtype)
        result = jax.lax.optimization_barrier(swapped).T
    return result[:count].reshape(*rows.shape[:-1], -1)


def _fastest_count(count: int, matrix: Array) -> int:
    """The number of rows, from `count` up, that XLA's CPU kernels multiply fastest."""
    if count == 1 and matrix.dtype != jnp.float32:
        return 2  # for one row, the matrix would first be widened to 32 bits
    if count > _VECTOR // 2 and matrix.dtype != jnp.int8:
        return count + -count % _VECTOR
    return count


@_product.def_vmap
def _product_of_all_rows(
    size: int, mapped: list[bool], matrix: Array, rows: Array
) -> tuple[Array, bool]:
    """A model that wraps our `step` is mapped over its rows. So `_product` still counts them."""
    assert not mapped[0], "all rows share the weights"
    return _product(matrix, rows), True


@jax.jit
def _quantize(rows: Array) -> tuple[Array, Array]:
    rows = rows.astype(jnp.float32)
    scales = jnp.maximum(jnp.abs(rows).max(axis=-1) / _INT8_MAX, jnp.finfo(jnp.float32).tiny)
    return jnp.round(rows / scales[..., None]).astype(jnp.int8), scales


def as_stored(weights: Array) -> Array:
    """bfloat16 as its bits. To take one layer of it, XLA's CPU back end would widen them all."""
    as_bits = weights.dtype == jnp.bfloat16 and tuning().cpu_workarounds
    return weights.view(jnp.uint16) if as_bits else weights


def as_numbers(weights: Array, precision: str) -> Array:
    """What `as_stored` gave, as numbers in `precision`."""
    if weights.dtype == jnp.uint16:
        weights = (weights.astype(jnp.uint32) << 16).view(jnp.float32)
    return weights.astype(precision)
