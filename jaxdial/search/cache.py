"""A cheaper way to reorder a cache, for models whose state only grows.

Such a model keeps one entry per token, as a transformer does its keys and values. Copying them to
follow each hypothesis would cost as much as the model. So the entries stay where their step wrote
them, in one cache [T, M, ...] of T steps by M rows, and a hypothesis holds only its path [T]: the
row of its ancestor in each step.
"""

from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array


@runtime_checkable
class CachingModel(Protocol):
    """Its `start` gives a state of blank entries, with the leading axis T = `max_length` + 1."""

    def step_with_cache(
        self, memory: Any, cache: Any, path: Array, token: Array, position: Array, /
    ) -> tuple[Array, Any]:
        """Return (logits, this token's entry). Step t < `position` left `cache[t, path[t]]`."""


def first_state(model: Any, state: Any, max_length: int, rows: int) -> tuple[Any, Any]:
    """(each hypothesis's state, the cache). Other models keep their own state, and no cache."""
    if not isinstance(model, CachingModel):
        return state, ()
    cache = jax.tree.map(lambda x: jnp.zeros((len(x), rows, *x.shape[1:]), x.dtype), state)
    return jnp.zeros(max_length + 1, jnp.int32), cache


def step_rows(
    model: Any, memory: Any, cache: Any, states: Any, tokens: Array, position: Array
) -> tuple[Array, Any, Any]:
    """(logits, states, the cache's new entries) of one context's rows."""
    if not isinstance(model, CachingModel):
        logits, states = jax.vmap(model.step, (None, 0, 0, None))(memory, states, tokens, position)
        return logits, states, ()
    step = jax.vmap(model.step_with_cache, (None, None, 0, 0, None))
    logits, entries = step(memory, cache, states, tokens, position)
    # Every size of step must return the same shapes.
    entries = jax.tree.map(
        lambda old, new: jnp.zeros_like(old[0]).at[: len(new)].set(new), cache, entries
    )
    return logits, states.at[:, position].set(jnp.arange(len(tokens), dtype=jnp.int32)), entries


def write_entries(cache: Any, entries: Any, position: Array) -> Any:
    """Write a step's entries [B, M, ...] into the caches [B, T, M, ...] of a batch."""
    return jax.tree.map(
        lambda old, new: jax.lax.dynamic_update_index_in_dim(old, new, position, 1), cache, entries
    )
