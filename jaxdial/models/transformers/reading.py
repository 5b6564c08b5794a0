"""Reading known tokens: one prompt, or many texts that share their beginnings.

Shapes: S tokens, C tokens in a chunk, and those of `network.py`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import dynamic_slice_in_dim, dynamic_update_slice_in_dim

from jaxdial.models.precision import as_numbers, as_stored
from jaxdial.models.transformers.attention import Attention, Block
from jaxdial.models.transformers.network import Transformer
from jaxdial.support.tuning import tuning


class Tree(NamedTuple):
    """Texts as a tree of their tokens, listed depth first. A token sees only its ancestors."""

    tokens: Array  # [S]
    places: Array  # [S] each token's place in its text, which is its depth
    ends: Array  # [S] the tokens after it and before this index are its descendants
    size: Array  # the rest is padding

    @classmethod
    def of_one_text(cls, tokens: Array, size: Array) -> "Tree":
        places = jnp.arange(len(tokens), dtype=jnp.int32)
        return cls(tokens, places, jnp.full_like(places, size), size)


def read(network: Transformer, tree: Tree) -> tuple[Array, Array]:
    """The keys and values [L, 2, G, S, H] and last hidden states [S, D], S rounded up to chunks.

    The tokens go through a chunk at a time, which bounds the memory and spares the padding.
    """
    chunk, shape = tuning().prompt_chunk, network.shape
    tokens, places, ends = (jnp.pad(part, (0, -len(part) % chunk)) for part in tree[:3])
    within = jnp.arange(chunk)

    def read_chunk(number: Array, done: tuple[Array, Array]) -> tuple[Array, Array]:
        cache, states = done
        first = number * chunk
        own_places = dynamic_slice_in_dim(places, first, chunk)
        # Of the earlier chunks, only those that hold an ancestor are read.
        holds_ancestor = ends.reshape(-1, chunk).max(axis=-1) > first
        holds_ancestor &= jnp.arange(len(holds_ancestor)) < number
        needed = jnp.flatnonzero(holds_ancestor, size=len(holds_ancestor))

        def visible(start: Array, length: int, window: Array) -> Array:
            """Which `length` tokens from `start` on each token of this chunk sees [C, length]."""
            index = (first + within)[:, None]
            is_ancestor = (start + jnp.arange(length) < index) & (
                index < dynamic_slice_in_dim(ends, start, length)
            )
            distance = own_places[:, None] - dynamic_slice_in_dim(places, start, length)
            return is_ancestor & (distance < window)

        def attend(layer: Array, window: Array, attention: Attention, own: Array) -> Attention:
            def earlier(start: Array, length: int) -> Block:
                seen = visible(start, length, window) & (start + jnp.arange(length) < first)
                return Block(*cached_block(cache, layer, start, length), seen)

            attention = attention.add(Block(own[0], own[1], visible(first, chunk, window)))
            if not tuning().skip_padding:
                return attention.add(earlier(jnp.int32(0), len(tokens)))
            return attention.add_blocks(
                holds_ancestor.sum(), lambda index: earlier(needed[index] * chunk, chunk)
            )

        hidden, entries = network(dynamic_slice_in_dim(tokens, first, chunk), own_places, attend)
        return (
            dynamic_update_slice_in_dim(cache, as_cached(network, entries), first, 3),
            dynamic_update_slice_in_dim(states, hidden, first, 0),
        )

    cache = as_cached(
        network, jnp.zeros((shape.layers, 2, shape.key_heads, len(tokens), shape.head_size))
    )
    states = jnp.zeros((len(tokens), shape.width), jnp.float32)
    return jax.lax.fori_loop(0, -(-tree.size // chunk), read_chunk, (cache, states))


def as_cached(network: Transformer, entries: Array) -> Array:
    """Keys and values as a cache holds them. Reduced precision halves what each step reads."""
    return as_stored(entries.astype("float32" if network.precision == "float32" else "bfloat16"))


def cached_block(cache: Array, layer: Array, start: Array, size: int) -> tuple[Array, Array]:
    """One layer's keys and values [G, size, H] from `start` on, out of [L, 2, G, S, H]."""
    _, _, heads, _, width = cache.shape
    keys, values = (
        jax.lax.dynamic_slice(cache, (layer, part, 0, start, 0), (1, 1, heads, size, width))[0, 0]
        for part in (0, 1)
    )
    return as_numbers(keys, "float32"), as_numbers(values, "float32")
