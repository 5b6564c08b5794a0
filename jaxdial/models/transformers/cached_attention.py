"""The attention of a decoding step: over a context's shared prompt, and along each row's path.

Shapes: B contexts, M rows for each, S prompt tokens, T reply tokens, and those of `network.py`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.models.precision import as_numbers
from jaxdial.models.transformers.attention import Attention, Block
from jaxdial.models.transformers.reading import cached_block


class Prompt(NamedTuple):
    cache: Array  # [L, 2, G, S, H]
    length: Array  # of the cached part, which is all but the last token
    last_token: Array


class Heads(NamedTuple):
    """Of the tokens that a step feeds."""

    queries: Array  # [B, M, G, Q, H], scaled
    keys: Array  # [B, M, G, H]
    values: Array  # [B, M, G, H]


def attend(
    heads: Heads,
    layer: Array,
    prompt: Prompt,
    cache: Array,
    paths: Array,
    positions: Array,
    window: Array,
) -> Array:
    """The attended values [B, M, G, Q, H] of all rows. A kernel must match this definition.

    A row sees itself, its prompt and its ancestors, as far as they are within `window` tokens.

    Args:
        heads: The rows' own, in float32.
        layer: Which layer of the caches to read. They come whole, so that nothing is copied.
        prompt: Each context's, with a leading axis B.
        cache: [B, L, 2, G, rows, T, H] the keys and values that each earlier step wrote.
        paths: [B, M, at most T] in which row of `cache` each step's ancestor is.
        positions: [B] how many steps came before.
        window: A token sees those that are fewer than so many places back.
    """

    def of_row(heads: Heads, prompt: Prompt, cache: Array, path: Array, position: Array) -> Array:
        def of_prompt(start: Array, length: int) -> Block:
            places = start + jnp.arange(length)
            visible = (places < prompt.length) & (prompt.length + position - places < window)
            return Block(*cached_block(prompt.cache, layer, start, length), visible[None])

        def of_reply(start: Array, length: int) -> Block:
            steps = start + jnp.arange(length)
            visible = (steps < position) & (position - steps < window)
            rows = path.at[steps].get(mode="clip")
            return Block(*_along_path(cache, layer, rows, steps), visible[None])

        attention = Attention.to_itself(*(part[None] for part in heads))
        attention = attention.add_span(prompt.cache.shape[-2], prompt.length, of_prompt)
        return attention.add_span(cache.shape[-2], position, of_reply).result()[0]

    of_context = jax.vmap(of_row, (0, None, None, 0, None))
    return jax.vmap(of_context)(heads, prompt, cache, paths, positions)


def _along_path(cache: Array, layer: Array, rows: Array, steps: Array) -> tuple[Array, Array]:
    """One layer's keys and values [G, N, H] at `rows` and `steps` [N] of [L, 2, G, M, T, H]."""
    # XLA gathers whole rows of a matrix at the speed of a copy, and other shapes far slower.
    _, _, heads, height, length, width = cache.shape
    flat, head = cache.reshape(-1, width), jnp.arange(heads)[:, None]
    keys, values = (
        flat.at[(((layer * 2 + part) * heads + head) * height + rows) * length + steps].get(
            mode="promise_in_bounds"
        )
        for part in (0, 1)
    )
    return as_numbers(keys, "float32"), as_numbers(values, "float32")
