"""What a hypothesis may not be extended by.

Shapes: K hypotheses in a beam, L tokens at most in each, V tokens in the vocabulary. `length` is
the number of tokens that every live hypothesis has so far.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdial.search.rules import Rules

# Fills the unused places of a list of barred tokens. It is beyond every vocabulary.
NO_TOKEN = np.iinfo(np.int32).max


class SpecialTokens(NamedTuple):
    bos: int
    eos: tuple[int, ...]
    banned: tuple[int, ...]

    def is_end(self, tokens: Array) -> Array:
        return (tokens[..., None] == jnp.array(self.eos)).any(axis=-1)


def barred_tokens(tokens: Array, length: Array, rules: Rules, special: SpecialTokens) -> Array:
    """For hypotheses [K, L], list the tokens [K, any] that are banned, too early or repetitive."""
    too_early = jnp.where(length < rules.min_length, jnp.array(special.eos, jnp.int32), NO_TOKEN)
    common = jnp.concatenate([jnp.array(special.banned, jnp.int32), too_early])
    barred = [jnp.broadcast_to(common, (len(tokens), len(common)))]
    if 0 < rules.no_repeat_ngram_size <= rules.max_length:
        barred.append(repeating_tokens(tokens, length, rules.no_repeat_ngram_size))
    return jnp.concatenate(barred, axis=-1)


def repeating_tokens(tokens: Array, length: Array, n: int) -> Array:
    """For hypotheses [..., L], list the tokens [..., L] that would complete a repeated n-gram."""
    places, back = jnp.arange(tokens.shape[-1]), jnp.arange(1, n)
    before_place = tokens[..., jnp.maximum(places[:, None] - back, 0)]
    before_next = tokens[..., None, jnp.maximum(length - back, 0)]
    repeats = (before_place == before_next).all(axis=-1) & (places >= n - 1) & (places < length)
    return jnp.where(repeats, tokens, NO_TOKEN)


def required_distance(length: Array, rules: Rules) -> Array:
    """The paper's ε for extensions, which have `length` + 1 tokens, eased while they are short."""
    return jnp.minimum(rules.min_distance, length + 1 - rules.shared_prefix)


def far_enough_apart(length: Array, rules: Rules) -> Array:
    """Whether iterations already differ by ε, so that no extension can come too close."""
    return length >= rules.shared_prefix + rules.min_distance


def too_close_tokens(tokens: Array, kept_parents: Array, kept_tokens: Array, need: Array) -> Array:
    """Eq. 7: for a beam [K, L], list the tokens [K, M] that come too near an earlier iteration.

    The earlier iterations kept `kept_parents` [M, L] extended by `kept_tokens` [M]. The step
    before left all parents at least `need` - 1 apart, so only the very same token falls short.
    """
    hamming = (tokens[:, None] != kept_parents[None]).sum(axis=-1)
    return jnp.where(hamming < need, kept_tokens, NO_TOKEN)


def bar(logits: Array, barred: Array) -> Array:
    """Set the listed tokens [..., M] of each row of logits [..., V] to -inf."""
    rows = jnp.indices(barred.shape, sparse=True)[:-1]
    return logits.at[(*rows, barred)].set(-jnp.inf, mode="drop")
