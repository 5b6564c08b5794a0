"""What a hypothesis may not be extended by, under every rule.

Shapes: M hypotheses, L tokens at most in each, V tokens in the vocabulary. `length` is the number
of tokens that every live hypothesis of the context has so far.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

# Fills the unused places of a list of tokens. It is beyond every vocabulary.
NO_TOKEN = np.iinfo(np.int32).max


class SpecialTokens(NamedTuple):
    bos: int
    eos: tuple[int, ...]
    banned: tuple[int, ...]

    def is_end(self, tokens: Array) -> Array:
        return (tokens[..., None] == jnp.array(self.eos)).any(axis=-1)

    def require_within(self, vocabulary: int) -> None:
        highest = max(self.bos, *self.eos, *self.banned)
        if highest >= vocabulary:
            raise ValueError(f"token id {highest} is outside the model's {vocabulary} tokens")


def barred_for_all(length: Array, min_length: Array, special: SpecialTokens) -> Array:
    """List the tokens [any] that are banned, or that would end a reply too early."""
    too_early = jnp.where(length < min_length, jnp.array(special.eos, jnp.int32), NO_TOKEN)
    return jnp.concatenate([jnp.array(special.banned, jnp.int32), too_early])


def repeating_tokens(tokens: Array, overlaps: Array, length: Array, n: Array) -> Array:
    """For hypotheses [M, L], list the tokens [M, L] that would complete a repeated n-gram.

    `overlaps` [M, L] says how many tokens before each place equal the hypothesis's last ones.
    Keeping that count from step to step lets n be a number like any other, and not a shape.
    """
    repeats = (n > 0) & (overlaps >= n - 1) & (jnp.arange(tokens.shape[-1]) < length)
    return jnp.where(repeats, tokens, NO_TOKEN)


def extended_overlaps(tokens: Array, overlaps: Array, added: Array) -> Array:
    """The overlaps [..., L] of hypotheses [..., L] once each has its `added` token [...]."""
    longer = jnp.where(tokens == added[..., None], overlaps + 1, 0)
    return jnp.concatenate([jnp.zeros_like(longer[..., :1]), longer[..., :-1]], axis=-1)


def bar(logits: Array, barred: Array) -> Array:
    """Set the listed tokens [..., any] of each row of logits [..., V] to -inf."""
    rows = jnp.indices(barred.shape, sparse=True)[:-1]
    return logits.at[(*rows, barred)].set(-jnp.inf, mode="drop")
