"""The loss of the output layer. Logits are made only for targets, a chunk at a time.

A chunk's gradient is computed while its logits are at hand, so they are made only once.

Shapes: T places for targets, D units, V tokens in the vocabulary.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.models.products import times, times_transposed, transposed_times
from jaxdial.training.pretrained.packing import NO_TARGET

_CHUNK = 256


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def cross_entropy(precision: str, hidden: Array, table: Array, targets: Array) -> Array:
    """The summed loss of `targets` [T], padding last, for `hidden` [T, D] and `table` [V, D]."""
    return _forward(precision, hidden, table, targets)[0]


def _forward(precision: str, hidden: Array, table: Array, targets: Array) -> tuple[Array, Any]:
    places, chunk = len(targets), min(_CHUNK, len(targets))
    targets = jnp.pad(targets, (0, -places % chunk), constant_values=NO_TARGET).reshape(-1, chunk)
    hidden = jnp.pad(hidden, ((0, -places % chunk), (0, 0))).reshape(len(targets), chunk, -1)
    rounded = table.astype(precision)

    def add(number: Array, sums: tuple[Array, ...]) -> tuple[Array, ...]:
        loss, to_hidden, to_table = sums
        own, real = targets[number], targets[number] != NO_TARGET
        logits = times_transposed(hidden[number], rounded, precision)
        top = logits.max(axis=-1)
        # Without the barrier, XLA's CPU back end gives this sum to a slow kernel.
        weights = jax.lax.optimization_barrier(jnp.exp(logits - top[:, None]))
        totals = weights.sum(axis=-1)
        losses = top + jnp.log(totals) - logits[jnp.arange(chunk), own]
        errors = weights / totals[:, None] - jax.nn.one_hot(own, len(table))
        to_logits = jnp.where(real[:, None], errors, 0).astype(precision)
        return (
            loss + losses.sum(where=real),
            to_hidden.at[number].set(times(to_logits, rounded, precision)),
            to_table + transposed_times(hidden[number], to_logits, precision),
        )

    # XLA drops the gradients that nobody asks for: both in validation, and the table's in LoRA.
    blank = jnp.float32(0), jnp.zeros_like(hidden), jnp.zeros_like(table.T)
    filled = (targets[:, 0] != NO_TARGET).sum()
    loss, to_hidden, to_table = jax.lax.fori_loop(0, filled, add, blank)
    return loss, (to_hidden.reshape(-1, table.shape[1])[:places], to_table.T)


def _backward(precision: str, gradients: Any, scale: Array) -> tuple[Array, Array, None]:
    to_hidden, to_table = gradients
    return scale * to_hidden, scale * to_table, None


cross_entropy.defvjp(_forward, _backward)
