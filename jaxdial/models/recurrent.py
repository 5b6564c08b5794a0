"""One LSTM layer, as a masked scan over time-major arrays."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array


class Carry(NamedTuple):
    hidden: Array  # [..., H]
    cell: Array  # [..., H]


class Lstm(nnx.Module):
    def __init__(self, input_size: int, size: int, rngs: nnx.Rngs) -> None:
        uniform = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        self.input = nnx.Linear(input_size, 4 * size, rngs=rngs)
        self.recurrent = nnx.Param(uniform(rngs.params(), (size, 4 * size)))

    def __call__(
        self, carry: Carry, inputs: Array, mask: Array, reverse: bool = False
    ) -> tuple[Array, Carry]:
        """Read inputs [T, B, D] into outputs [T, B, H]. Where `mask` [T, B] is off, stand still."""
        projected = inputs @ self.input.kernel[...]
        return _recur(reverse, self.recurrent[...], bias_of(self.input), carry, projected, mask)


def apply_gates(gates: Array, cell: Array) -> Carry:
    """The LSTM's update of `cell` [..., H], given its four gates' inputs [..., 4H]."""
    admit, forget, proposal, emit = jnp.split(gates, 4, axis=-1)
    cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(admit) * jnp.tanh(proposal)
    return Carry(jax.nn.sigmoid(emit) * jnp.tanh(cell), cell)


def bias_of(layer: nnx.Linear) -> Array:
    assert layer.bias is not None
    return layer.bias[...]


def _advance(gates: Array, old: Carry, real: Array) -> Carry:
    new = apply_gates(gates, old.cell)
    return Carry(*(jnp.where(real[:, None], a, b) for a, b in zip(new, old, strict=True)))


def _scan(
    reverse: bool, weights: Array, bias: Array, carry: Carry, projected: Array, mask: Array
) -> tuple[Array, Carry]:
    return _scan_and_save(reverse, weights, bias, carry, projected, mask)[0]


def _scan_and_save(
    reverse: bool, weights: Array, bias: Array, carry: Carry, projected: Array, mask: Array
) -> tuple[tuple[Array, Carry], Any]:
    def step(old: Carry, inputs: tuple[Array, Array]) -> tuple[Carry, Any]:
        gates = inputs[0] + bias + old.hidden @ weights
        new = _advance(gates, old, inputs[1])
        return new, (new.hidden, gates, old)

    final, (outputs, gates, before) = jax.lax.scan(step, carry, (projected, mask), reverse=reverse)
    return (outputs, final), (weights, gates, before, mask)


def _scan_back(reverse: bool, saved: Any, cotangents: tuple[Array, Carry]) -> tuple[Any, ...]:
    """Autodiff's gradient, faster: the activations are computed again instead of stored, and the
    weights' gradient is one large product after the scan instead of one in every step."""
    weights, all_gates, before, mask = saved
    d_outputs, d_final = cotangents
    transposed = weights.T

    def step(d_new: Carry, inputs: Any) -> tuple[Carry, Array]:
        gates, old, real, d_output = inputs
        _, pull_back = jax.vjp(partial(_advance, real=real), gates, old)
        d_gates, d_old = pull_back(Carry(d_new.hidden + d_output, d_new.cell))
        return Carry(d_old.hidden + d_gates @ transposed, d_old.cell), d_gates

    steps = all_gates, before, mask, d_outputs
    d_carry, d_gates = jax.lax.scan(step, d_final, steps, reverse=not reverse)
    d_weights = jnp.einsum("tbh,tbg->hg", before.hidden, d_gates)
    return d_weights, d_gates.sum(axis=(0, 1)), d_carry, d_gates, None


_recur = jax.custom_vjp(_scan, nondiff_argnums=(0,))
_recur.defvjp(_scan_and_save, _scan_back)
