"""One LSTM layer, as a masked scan over time-major arrays."""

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

    def __call__(self, carry: Carry, inputs: Array, mask: Array) -> tuple[Array, Carry]:
        """Read inputs [T, B, D] into outputs [T, B, H]. Where `mask` [T, B] is off, stand still."""
        return _recur(self.recurrent[...], carry, self.input(inputs), mask)


def apply_gates(gates: Array, cell: Array) -> Carry:
    """The LSTM's update of `cell` [..., H], given its four gates' inputs [..., 4H]."""
    admit, forget, proposal, emit = jnp.split(gates, 4, axis=-1)
    cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(admit) * jnp.tanh(proposal)
    return Carry(jax.nn.sigmoid(emit) * jnp.tanh(cell), cell)


def _scan(weights: Array, carry: Carry, projected: Array, mask: Array) -> tuple[Array, Carry]:
    def advance(old: Carry, step: tuple[Array, Array]) -> tuple[Carry, Array]:
        inputs, real = step
        new = apply_gates(inputs + old.hidden @ weights, old.cell)
        new = Carry(*(jnp.where(real[:, None], a, b) for a, b in zip(new, old, strict=True)))
        return new, new.hidden

    final, outputs = jax.lax.scan(advance, carry, (projected, mask))
    return outputs, final


# Plain autodiff adds to the recurrent weights' gradient once per time step. The rules below
# get the same gradient from one large product after the scan, which is faster.
_recur = jax.custom_vjp(_scan)


def _recur_forward(weights: Array, carry: Carry, projected: Array, mask: Array) -> tuple[Any, Any]:
    (outputs, final), pull_back = jax.vjp(lambda c, p: _scan(weights, c, p, mask), carry, projected)
    previous = jnp.concatenate([carry.hidden[None], outputs[:-1]])
    return (outputs, final), (pull_back, previous)


def _recur_backward(saved: Any, cotangents: Any) -> tuple[Array, Carry, Array, None]:
    pull_back, previous = saved
    d_carry, d_projected = pull_back(cotangents)
    return jnp.einsum("tbh,tbg->hg", previous, d_projected), d_carry, d_projected, None


_recur.defvjp(_recur_forward, _recur_backward)
