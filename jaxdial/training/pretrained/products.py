"""Products in mixed precision: the operands are rounded, and all sums and gradients are float32."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from jaxdial.models.precision import as_numbers, as_stored

# Marks what the backward pass reads from memory. It computes the rest of a layer again.
KEPT = "kept"


def times_transposed(left: Array, right: Array, precision: str) -> Array:
    """[..., M, K] and [..., N, K] to [..., M, N]."""
    return _contract(left, right, right.ndim - 1, precision)


def times(left: Array, right: Array, precision: str) -> Array:
    """[..., M, K] and [..., K, N] to [..., M, N]."""
    return _contract(left, right, right.ndim - 2, precision)


def transposed_times(left: Array, right: Array, precision: str) -> Array:
    """[..., K, M] and [..., K, N] to [..., M, N]."""
    if left.size > right.size:  # the smaller one is quicker to transpose
        return _in_row_order(transposed_times(right, left, precision)).mT
    return times(_in_row_order(left.mT.astype(precision)), right, precision)


def _in_row_order(array: Array) -> Array:
    """XLA would fold a transpose into the product, and its CPU back end then widens bfloat16."""
    return jax.lax.optimization_barrier(array.ravel()).reshape(array.shape)


def _contract(left: Array, right: Array, axis: int, precision: str) -> Array:
    # The CPU kernel is slower when the steps before it are fused in.
    left, right = jax.lax.optimization_barrier((left.astype(precision), right.astype(precision)))
    batch = range(left.ndim - 2)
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


def rounded_and_kept(values: Array, precision: str) -> Array:
    """`values`, held for the backward pass in `precision`. This has no gradient."""
    return as_numbers(checkpoint_name(as_stored(values.astype(precision)), KEPT), "float32")


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def keep(values: Array, precision: str) -> Array:
    """As `rounded_and_kept`, with a gradient that passes through unchanged."""
    return rounded_and_kept(values, precision)


@keep.defjvp
def _keep_tangent(
    precision: str, values: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    return rounded_and_kept(values[0], precision), tangents[0]
