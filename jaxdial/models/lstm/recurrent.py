"""One LSTM layer, as a masked scan over time-major arrays."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from jaxdial.models.lstm import real_rows
from jaxdial.models.products import times
from jaxdial.support.tuning import tuning


class Carry(NamedTuple):
    hidden: Array  # [..., H]
    cell: Array  # [..., H]


class _Weights(NamedTuple):
    input: Array  # [D, 4H]
    recurrent: Array  # [H, 4H]
    bias: Array  # [4H]


class _Mode(NamedTuple):
    reverse: bool
    precision: str  # of the products


class Lstm(nnx.Module):
    def __init__(self, input_size: int, size: int, rngs: nnx.Rngs) -> None:
        uniform = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        self.input = nnx.Linear(input_size, 4 * size, rngs=rngs)
        self.recurrent = nnx.Param(uniform(rngs.params(), (size, 4 * size)))

    def __call__(
        self,
        carry: Carry,
        inputs: Array,
        mask: Array,
        reverse: bool = False,
        precision: str = "float32",
    ) -> tuple[Array, Carry]:
        """Read inputs [T, B, D] into outputs [T, B, H]. Where `mask` [T, B] is off, stand still."""
        weights = _Weights(self.input.kernel[...], self.recurrent[...], bias_of(self.input))
        return _layer(_Mode(reverse, precision), weights, carry, inputs, mask)


def apply_gates(gates: Array, cell: Array) -> Carry:
    """The LSTM's update of `cell` [..., H], given its four gates' inputs [..., 4H]."""
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=-1)
    cell = jax.nn.sigmoid(forget_gate) * cell + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
    return Carry(jax.nn.sigmoid(output_gate) * jnp.tanh(cell), cell)


def bias_of(layer: nnx.Linear) -> Array:
    assert layer.bias is not None
    return layer.bias[...]


def _advance(gates: Array, old: Carry, real: Array) -> Carry:
    """`apply_gates` on the rows [B] that are `real`. The others keep their `old` state."""
    new = apply_gates(gates, old.cell)
    return Carry(*(jnp.where(real[:, None], a, b) for a, b in zip(new, old, strict=True)))


def _recur(
    mode: _Mode, weights: _Weights, carry: Carry, projected: Array, mask: Array
) -> tuple[tuple[Array, Carry], tuple[Array, Carry]]:
    """(outputs, final carry), and each step's (gates, carry before it)."""
    recurrent = weights.recurrent.astype(mode.precision)

    def step(old: Carry, inputs: tuple[Array, Array]) -> tuple[Carry, Any]:
        gates = inputs[0] + weights.bias + times(old.hidden, recurrent, mode.precision)
        new = _advance(gates, old, inputs[1])
        return new, (new.hidden, gates, old)

    final, (outputs, gates, before) = jax.lax.scan(
        step, carry, (projected, mask), reverse=mode.reverse, unroll=tuning().steps_per_turn
    )
    return (outputs, final), (gates, before)


def _forward(
    mode: _Mode, weights: _Weights, carry: Carry, inputs: Array, mask: Array
) -> tuple[Array, Carry]:
    projected = times(inputs, weights.input, mode.precision)
    return _recur(mode, weights, carry, projected, mask)[0]


def _forward_and_save(
    mode: _Mode, weights: _Weights, carry: Carry, inputs: Array, mask: Array
) -> tuple[tuple[Array, Carry], Any]:
    projected = real_rows.product(inputs, weights.input, mask, mode.precision)
    result, (gates, before) = _recur(mode, weights, carry, projected, mask)
    return result, (weights, inputs, gates, before, mask)


def _backward(mode: _Mode, saved: Any, cotangents: tuple[Array, Carry]) -> tuple[Any, ...]:
    """Autodiff's gradient, faster: the activations are computed again instead of stored, and the
    weights' gradient comes from large products after the scan instead of one in every step."""
    weights, inputs, all_gates, before, mask = saved
    d_outputs, d_final = cotangents
    reverse, precision = mode
    transposed = weights.recurrent.T.astype(precision)

    def step(d_new: Carry, inputs: Any) -> tuple[Carry, Array]:
        gates, old, real, d_output = inputs
        _, pull_back = jax.vjp(partial(_advance, real=real), gates, old)
        d_gates, d_old = pull_back(Carry(d_new.hidden + d_output, d_new.cell))
        return Carry(d_old.hidden + times(d_gates, transposed, precision), d_old.cell), d_gates

    steps = all_gates, before, mask, d_outputs
    d_carry, d_gates = jax.lax.scan(
        step, d_final, steps, reverse=not reverse, unroll=tuning().steps_per_turn
    )
    d_weights = real_rows.weight_gradients([inputs, before.hidden], d_gates, mask, precision)
    d_inputs = real_rows.product(d_gates, weights.input.T, mask, precision)
    return _Weights(*d_weights), d_carry, d_inputs, None


_layer = jax.custom_vjp(_forward, nondiff_argnums=(0,))
_layer.defvjp(_forward_and_save, _backward)
