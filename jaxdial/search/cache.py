"""A cheaper way to reorder the state of models whose state only grows.

Such a model keeps one entry [..., H] per token, as a transformer does its keys and values. Copying
them to follow each hypothesis would cost as much as the model. So the entries stay where their
step wrote them, in one cache [..., M, T, H] of M rows by T steps, and a hypothesis holds only its
path [T]: the row of its ancestor in each step.
"""

from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array


@runtime_checkable
class CachingModel(Protocol):
    """Its `start` gives as the state blank entries [..., T, H], with T at least `max_length`."""

    def step_with_cache(
        self, memory: Any, cache: Array, path: Array, token: Array, position: Array, /
    ) -> tuple[Array, Array]:
        """Return (logits, this token's entry). Step t < `position` is at row `path[t]`."""


def first_state(model: Any, state: Any, rows: int) -> tuple[Any, Array | None]:
    """(each hypothesis's state, the cache). Other models keep their own state, and no cache."""
    if not isinstance(model, CachingModel):
        return state, None
    *leading, steps, width = state.shape
    return jnp.zeros(steps, jnp.int32), jnp.zeros((*leading, rows, steps, width), state.dtype)


def step_rows(
    model: Any, memory: Any, cache: Array | None, states: Any, tokens: Array, position: Array
) -> tuple[Array, Any, Array | None]:
    """(logits, states, the cache's new entries [..., M, H]) of one context's rows."""
    if cache is None:
        logits, states = jax.vmap(model.step, (None, 0, 0, None))(memory, states, tokens, position)
        return logits, states, None
    step = jax.vmap(model.step_with_cache, (None, None, 0, 0, None), out_axes=(0, -2))
    logits, entries = step(memory, cache, states, tokens, position)
    # Every size of step must return the same shapes.
    entries = jnp.zeros_like(cache[..., 0, :]).at[..., : len(tokens), :].set(entries)
    own_rows = jnp.arange(len(tokens), dtype=jnp.int32)
    return logits, states.at[:, position].set(own_rows, mode="drop"), entries


def write_entries(cache: Array | None, entries: Array | None, position: Array) -> Array | None:
    """Write a step's entries in place. Nothing reads those of the step at `max_length`."""
    if cache is None or entries is None:
        return None
    return jax.lax.dynamic_update_index_in_dim(cache, entries, position, cache.ndim - 2)
