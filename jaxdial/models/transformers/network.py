"""The Llama family and GPT-2, with the `start` and `step` that the search calls.

A prompt's keys and values are computed once and shared. A hypothesis adds only its own.

Shapes: L layers, N tokens at once, D units, G heads of keys, Q query heads for each of them,
H units in a head, S prompt tokens, T reply tokens, V tokens in the vocabulary.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.custom_batching import sequential_vmap

from jaxdial.models.precision import Matrix
from jaxdial.support.tuning import tuning

NO_TOKEN = -1  # pads a prompt

# (layer, queries [N, G, Q, H], new keys and values [2, G, N, H]) to attended values [N, G, Q, H]
Attend = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True)
class Architecture:
    family: str  # llama: RMS norm, rotary positions and a gated MLP. gpt2: none of these
    vocabulary: int
    window: int
    layers: int
    width: int
    heads: int
    shared_heads: int  # G
    head_size: int
    inner: int
    epsilon: float
    frequencies: tuple[float, ...] = ()
    exact_gelu: bool = False


class Affine(NamedTuple):
    weight: Any  # a norm's scale, or a product's Matrix
    bias: Any  # or None


class Block(NamedTuple):
    attention_norm: Affine
    attention_in: Affine  # queries, keys and values
    attention_out: Affine
    mlp_norm: Affine
    mlp_in: Affine  # in a gated MLP the gate comes first
    mlp_out: Affine


class Prompt(NamedTuple):
    cache: Array  # [L, 2, G, S, H]
    length: Array  # of the cached part, which is all but the last token
    last_token: Array


class Transformer(nnx.Module):
    def __init__(self, shape: Architecture, precision: str, **weights: Any) -> None:
        self.shape, self.precision = shape, precision
        self.blocks: Block = nnx.data(weights["blocks"])  # each with the leading axis L
        self.embedding: Array | None = nnx.data(weights["embedding"])  # None: that of `output`
        self.positions: Array | None = nnx.data(weights["positions"])
        self.final_norm: Affine = nnx.data(weights["final_norm"])
        self.output: Matrix = nnx.data(weights["output"])
        self._closing: tuple[Array, Array] | None = nnx.data(None)

    def end_after(self, closers: list[int], end: int) -> None:
        """After one of `closers` only `end` can follow, and at no cost."""
        if closers:
            tokens = np.arange(self.shape.vocabulary)
            forced = np.where(tokens == end, 0, -np.inf).astype(np.float32)
            self._closing = nnx.data((jnp.asarray(np.isin(tokens, closers)), jnp.asarray(forced)))

    def start(self, context: Array, max_length: int) -> tuple[Prompt, Array]:
        """Read a padded prompt [S]. Its last token is left for the first step."""
        length = jnp.maximum((context != NO_TOKEN).sum(dtype=jnp.int32) - 1, 0)
        # One prompt at a time, so that each costs only its own length.
        read = sequential_vmap(lambda model, *prompt: model._read(*prompt)[0])
        cache = read(self, context, length)
        blank = jnp.zeros((max_length + 1, *cache.shape[:3], self.shape.head_size), jnp.float32)
        return Prompt(cache, length, context[length]), blank

    def step(
        self, prompt: Prompt, own: Array, token: Array, position: Array
    ) -> tuple[Array, Array]:
        """With the hypothesis's own keys and values [T, L, 2, G, H] as its state."""
        path = jnp.zeros(len(own), jnp.int32)
        logits, entry = self.step_with_cache(prompt, own[:, None], path, token, position)
        return logits, own.at[position].set(entry)

    def step_with_cache(
        self, prompt: Prompt, cache: Array, path: Array, token: Array, position: Array
    ) -> tuple[Array, Array]:
        """The logits [V] and the token's entry [L, 2, G, H]; see `jaxdial.search.cache`."""
        steps, seen = jnp.arange(len(cache)), jnp.arange(prompt.cache.shape[3]) < prompt.length

        def attend(layer: Array, queries: Array, new: Array) -> Array:
            own = jnp.moveaxis(cache[steps, path, layer], 0, 2)
            own = jnp.where((steps == position)[:, None], new, own)
            return _attention(queries, (prompt.cache[layer], seen), (own, steps <= position))

        token = jnp.where(position == 0, prompt.last_token, token)
        hidden, entries = self._layers(token[None], (prompt.length + position)[None], attend)
        logits = self._logits(hidden)[0]
        if self._closing:
            closes, forced = self._closing
            logits = jnp.where(closes[token] & (position > 0), forced, logits)
        return logits, entries[:, :, :, 0]

    def log_prob(self, text: Array, reply: Array) -> Array:
        """Of a padded `reply` [T], where `text` [S] is the prompt and all but its last token."""
        length, real = (text != NO_TOKEN).sum(dtype=jnp.int32), reply != NO_TOKEN
        places = length - real.sum() + jnp.arange(len(reply))
        log_probs = jax.nn.log_softmax(self._logits(self._read(text, length)[1][places]))
        return jnp.where(real, log_probs[jnp.arange(len(reply)), reply], 0).sum()

    def _read(self, tokens: Array, length: Array) -> tuple[Array, Array]:
        """The cache [L, 2, G, S, H] and last hidden states [S, D] of the first `length` tokens.

        They go through in chunks, which bounds the memory and spares the padding.
        """
        chunk = tuning().prompt_chunk
        tokens, shape = jnp.pad(jnp.maximum(tokens, 0), (0, -len(tokens) % chunk)), self.shape
        causal = jnp.tril(jnp.ones((chunk, chunk), bool))[:, None, None]

        def read_chunk(index: Array, done: tuple[Array, Array]) -> tuple[Array, Array]:
            first, (cache, states) = index * chunk, done
            seen = jnp.arange(len(tokens)) < first

            def attend(layer: Array, queries: Array, new: Array) -> Array:
                return _attention(queries, (cache[layer], seen), (new, causal))

            part = jax.lax.dynamic_slice_in_dim(tokens, first, chunk)
            hidden, entries = self._layers(part, first + jnp.arange(chunk), attend)
            update = jax.lax.dynamic_update_slice_in_dim
            return update(cache, entries, first, 3), update(states, hidden, first, 0)

        cache = jnp.zeros((shape.layers, 2, shape.shared_heads, len(tokens), shape.head_size), "f")
        empty = cache, jnp.zeros((len(tokens), shape.width), "f")
        return jax.lax.fori_loop(0, -(-length // chunk), read_chunk, empty)

    def _layers(self, tokens: Array, places: Array, attend: Attend) -> tuple[Array, Array]:
        """Tokens [N] to hidden states [N, D], and their keys and values [L, 2, G, N, H]."""
        table = self.output.values if self.embedding is None else self.embedding
        hidden = _as_numbers(table[tokens], "float32")
        if self.positions is not None:
            hidden += self.positions[places]
        angles = places[:, None, None] * jnp.array(self.shape.frequencies, jnp.float32)
        turn = jnp.cos(angles), jnp.sin(angles)

        def layer(hidden: Array, numbered: tuple[Array, Block]) -> tuple[Array, Array]:
            number, block = numbered
            mixed = self._product(block.attention_in, self._norm(block.attention_norm, hidden))
            queries, new = self._heads(mixed, turn)
            attended = attend(number, queries, new).reshape(len(hidden), -1)
            hidden += self._product(block.attention_out, attended)
            inner = self._product(block.mlp_in, self._norm(block.mlp_norm, hidden))
            return hidden + self._product(block.mlp_out, self._activate(inner)), new

        return jax.lax.scan(layer, hidden, (jnp.arange(self.shape.layers), self.blocks))

    def _heads(self, mixed: Array, turn: tuple[Array, Array]) -> tuple[Array, Array]:
        """Split [N, any] into scaled queries [N, G, Q, H] and keys and values [2, G, N, H]."""
        shape = self.shape
        heads = mixed.reshape(len(mixed), -1, shape.head_size)
        placed, values = jnp.split(heads, [shape.heads + shape.shared_heads], axis=1)
        if shape.frequencies:
            (cos, sin), (x, y) = turn, jnp.split(placed, 2, axis=-1)
            placed = jnp.concatenate([x * cos - y * sin, y * cos + x * sin], axis=-1)
        queries, keys = jnp.split(placed, [shape.heads], axis=1)
        queries = queries.reshape(len(mixed), shape.shared_heads, -1, shape.head_size)
        return queries * shape.head_size**-0.5, jnp.stack([keys, values]).swapaxes(1, 2)

    def _logits(self, hidden: Array) -> Array:
        return self.output.apply(self._norm(self.final_norm, hidden))

    def _norm(self, norm: Affine, values: Array) -> Array:
        if self.shape.family == "gpt2":
            values -= values.mean(axis=-1, keepdims=True)
        values *= jax.lax.rsqrt((values**2).mean(axis=-1, keepdims=True) + self.shape.epsilon)
        return values * norm.weight + (0 if norm.bias is None else norm.bias)

    def _activate(self, inner: Array) -> Array:
        if self.shape.family == "gpt2":
            return jax.nn.gelu(inner, approximate=not self.shape.exact_gelu)
        gate, values = jnp.split(inner, 2, axis=-1)
        return jax.nn.silu(gate) * values

    def _product(self, layer: Affine, values: Array) -> Array:
        matrix = layer.weight._replace(values=_as_numbers(layer.weight.values, self.precision))
        # The CPU kernel is slower when the steps before it are fused in.
        return matrix.apply(jax.lax.optimization_barrier(values)) + (
            0 if layer.bias is None else layer.bias
        )


def _attention(queries: Array, *parts: tuple[Array, Array]) -> Array:
    """One softmax over several (keys and values [2, G, any, H], which of them are visible).

    The parts are never joined, as that would copy the prompt's for every hypothesis.
    """
    scores = [
        jnp.where(visible, jnp.einsum("ngqh,gsh->ngqs", queries, cache[0]), -jnp.inf)
        for cache, visible in parts
    ]
    top = reduce(jnp.maximum, (part.max(axis=-1, keepdims=True) for part in scores))
    weights = [jnp.exp(part - top) for part in scores]
    mixed = (jnp.einsum("ngqs,gsh->ngqh", w, p[0][1]) for w, p in zip(weights, parts, strict=True))
    return reduce(jnp.add, mixed) / sum(part.sum(axis=-1, keepdims=True) for part in weights)


def as_stored(weights: Array) -> Array:
    """bfloat16 as its bits. To take one layer of it, XLA's CPU back end would widen them all."""
    return weights.view(jnp.uint16) if weights.dtype == jnp.bfloat16 else weights


def _as_numbers(weights: Array, precision: str) -> Array:
    if weights.dtype == jnp.uint16:
        weights = (weights.astype(jnp.uint32) << 16).view(jnp.float32)
    return weights.astype(precision)
