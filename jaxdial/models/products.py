"""Products in mixed precision: the operands are rounded, and all sums and gradients are float32."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.support.tuning import tuning


def times_transposed(left: Array, right: Array, precision: str) -> Array:
    """[..., M, K] and [..., N, K] to [..., M, N]."""
    return _contract(left, right, right.ndim - 1, precision)


def times(left: Array, right: Array, precision: str) -> Array:
    """[..., M, K] and [..., K, N] to [..., M, N]. `right` may be one matrix for all."""
    return _contract(left, right, right.ndim - 2, precision)


def transposed_times(left: Array, right: Array, precision: str) -> Array:
    """[..., K, M] and [..., K, N] to [..., M, N]."""
    if not tuning().cpu_workarounds:
        return times(left.mT, right, precision)
    if left.size > right.size:  # the smaller one is quicker to transpose
        return _in_row_order(transposed_times(right, left, precision)).mT
    return times(_in_row_order(left.mT.astype(precision)), right, precision)


def transposed(matrix: Array) -> Array:
    """[M, N] to [N, M], for an operand of the products here."""
    return _in_row_order(matrix.T) if tuning().cpu_workarounds else matrix.T


def _in_row_order(array: Array) -> Array:
    """XLA would fold a transpose into the product, and its CPU back end then widens bfloat16."""
    return jax.lax.optimization_barrier(array.ravel()).reshape(array.shape)


def _contract(left: Array, right: Array, axis: int, precision: str) -> Array:
    left, right = left.astype(precision), right.astype(precision)
    if tuning().cpu_workarounds:  # its kernel is slower when the steps before it are fused in
        left, right = jax.lax.optimization_barrier((left, right))
    batch = range(right.ndim - 2)
    dimensions = ([left.ndim - 1], [axis]), (batch, batch)
    return jax.lax.dot_general(left, right, dimensions, preferred_element_type=jnp.float32)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def linear(rows: Array, matrix: Array, precision: str) -> Array:
    """Rows [N, inputs] times a matrix [outputs, inputs].

    JAX's own gradient would multiply by a float32 operand, at the speed of float32.
    """
    return times_transposed(rows, matrix, precision)


def _linear_forward(rows: Array, matrix: Array, precision: str) -> tuple[Array, tuple[Array, ...]]:
    return times_transposed(rows, matrix, precision), (rows, matrix)


def _linear_backward(
    precision: str, operands: tuple[Array, ...], gradient: Array
) -> tuple[Array, Array]:
    rows, matrix = operands
    return times(gradient, matrix, precision), transposed_times(gradient, rows, precision)


linear.defvjp(_linear_forward, _linear_backward)
