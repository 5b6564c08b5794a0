"""A transformer with the `start` and `step` that the search calls.

A prompt's keys and values are computed once and shared. A hypothesis adds only its own.

Shapes: S prompt tokens, T reply tokens, M rows of the search, and those of `network.py`.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import sequential_vmap

from jaxdial.models.precision import as_numbers
from jaxdial.models.transformers.attention import Attention, Block
from jaxdial.models.transformers.network import Transformer
from jaxdial.models.transformers.reading import Tree, as_cached, cached_block, read
from jaxdial.support.tuning import tuning

PADDING = -1


class Prompt(NamedTuple):
    cache: Array  # [L, 2, G, S, H]
    length: Array  # of the cached part, which is all but the last token
    last_token: Array


class Closing(NamedTuple):
    """Tokens that hold text and close the turn too. The end token follows them at no cost."""

    closes: Array  # [V]
    logits: Array  # [V] of what follows

    @classmethod
    def of(cls, closers: list[int], end: int, vocabulary: int) -> "Closing":
        tokens = np.arange(vocabulary)
        logits = np.where(tokens == end, 0, -np.inf).astype(np.float32)
        return cls(jnp.asarray(np.isin(tokens, closers)), jnp.asarray(logits))


class Stepper(NamedTuple):
    network: Transformer
    closing: Closing | None = None

    def start(self, context: Array, max_length: int) -> tuple[Prompt, Array]:
        """Read a padded prompt [S]. Its last token is left for the first step."""
        length = jnp.maximum((context != PADDING).sum(dtype=jnp.int32) - 1, 0)
        # One prompt at a time, so that each costs only its own length.
        cache = sequential_vmap(_read_prompt)(self.network, jnp.maximum(context, 0), length)
        block = min(max_length, tuning().prompt_chunk)
        steps = max_length + -max_length % block
        blank = jnp.zeros((*cache.shape[:3], steps, cache.shape[-1]), cache.dtype)
        return Prompt(cache, length, context[length]), blank

    def step(
        self, prompt: Prompt, own: Array, token: Array, position: Array
    ) -> tuple[Array, Array]:
        """With the hypothesis's own keys and values [L, 2, G, T, H] as its state."""
        path = jnp.zeros(own.shape[-2], jnp.int32)
        logits, entry = self.step_with_cache(prompt, own[:, :, :, None], path, token, position)
        return logits, own.at[:, :, :, position].set(entry, mode="drop")

    def step_with_cache(
        self, prompt: Prompt, cache: Array, path: Array, token: Array, position: Array
    ) -> tuple[Array, Array]:
        """The logits [V] and the token's entry [L, 2, G, H]; see `jaxdial.search.cache`."""

        def attend(layer: Array, window: Array, attention: Attention, _: Array) -> Attention:
            def of_prompt(start: Array, length: int) -> Block:
                places = start + jnp.arange(length)
                visible = (places < prompt.length) & (prompt.length + position - places < window)
                return Block(*cached_block(prompt.cache, layer, start, length), visible[None])

            def of_reply(start: Array, length: int) -> Block:
                steps = start + jnp.arange(length)
                visible = (steps < position) & (position - steps < window)
                return Block(*_along_path(cache, layer, path[steps], steps), visible[None])

            attention = attention.add_span(prompt.cache.shape[-2], prompt.length, of_prompt)
            return attention.add_span(len(path), position, of_reply)

        token = jnp.where(position == 0, prompt.last_token, token)
        hidden, entries = self.network(token[None], (prompt.length + position)[None], attend)
        logits = self.network.logits(hidden)[0]
        if self.closing:
            closed = self.closing.closes[token] & (position > 0)
            logits = jnp.where(closed, self.closing.logits, logits)
        return logits, as_cached(self.network, entries[:, :, :, 0])


def _read_prompt(network: Transformer, tokens: Array, length: Array) -> Array:
    return read(network, Tree.of_one_text(tokens, length))[0]


def _along_path(cache: Array, layer: Array, rows: Array, steps: Array) -> tuple[Array, Array]:
    """One layer's keys and values [G, B, H] at `rows` and `steps` [B] of [L, 2, G, M, T, H]."""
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
