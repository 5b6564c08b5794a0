"""Phrase-beam's choice: each iteration is pushed away from phrases that the replies already hold.

Shapes: I iterations of one hypothesis each, L tokens at most in each, V tokens in the vocabulary.
"""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search.beams import Beams, Kept
from jaxdial.search.choice import Options
from jaxdial.search.constraints import NO_TOKEN
from jaxdial.search.rules import Rules
from jaxdial.search.top_k import top_k

PHRASE_SIZES = (2, 3)
# Stands before every reply, so that an opening word is a phrase too.
_START = -1


def choose_new_phrases(
    beams: Beams, options: Options, rows: Array, length: Array, rules: Rules
) -> Kept:
    """The iterations choose in turn, each the plausible token that is best after its penalty."""
    totals = beams.live.log_probs[:, 0]
    is_live = totals > -jnp.inf

    def choose_one(said: Array, i: Array) -> tuple[Array, Kept]:
        logits, normalizer = options.allowed_logits(rows[i, 0]), options.normalizers[rows[i, 0]]
        values = _plausible(logits, rules.min_p)
        for followers in _followers(said, said[i], length):
            values = _penalize(values, followers, rules.phrase_penalty)
        token = top_k(values, 1)[1][0]
        total = jnp.where(
            jnp.isfinite(normalizer), totals[i] + (logits[token] - normalizer), -jnp.inf
        )
        # An end token joins no phrase, and so is never penalized.
        goes_on = (total > -jnp.inf) & (token != options.end_tokens).all()
        said = said.at[i, length].set(jnp.where(goes_on, token, NO_TOKEN), mode="drop")
        # An iteration with no token left gives no reply, so its phrases are free again.
        said = said.at[i].set(jnp.where(is_live[i] & (total == -jnp.inf), NO_TOKEN, said[i]))
        return said, Kept(jnp.zeros(1, jnp.int32), token[None], total[None])

    return jax.lax.scan(choose_one, _said(beams, length), jnp.arange(len(rows)))[1]


def _followers(said: Array, own: Array, length: Array) -> Iterator[Array]:
    """For each size of phrase, list the tokens [I, L] that follow `own`'s last ones in `said`."""
    same_lead = jnp.ones(said.shape, bool)
    for back in range(1, max(PHRASE_SIZES)):
        before = jnp.pad(said, ((0, 0), (back, 0)), constant_values=_START)[:, :-back]
        same_lead &= before == jnp.where(length >= back, own[length - back], _START)
        if back + 1 in PHRASE_SIZES:
            yield jnp.where(same_lead, said, NO_TOKEN)


def _penalize(values: Array, followers: Array, penalty: float) -> Array:
    """Take `penalty` × log(1 + n) off each token [V] that is listed n times."""
    uses = jnp.zeros_like(values).at[followers].add(1, mode="drop")
    return values - penalty * jnp.log1p(uses)


def _plausible(logits: Array, min_p: float) -> Array:
    """Bar tokens far less likely than the best. Where the model is sure, nothing else is left."""
    if not min_p:
        return logits
    return jnp.where(logits >= logits.max() + math.log(min_p), logits, -jnp.inf)


def _said(beams: Beams, length: Array) -> Array:
    """Each iteration's reply [I, L], live or ended, with `NO_TOKEN` past its length."""
    is_live = beams.live.log_probs > -jnp.inf
    tokens = jnp.where(is_live, beams.live.tokens[:, 0], beams.ended.tokens[:, 0])
    lengths = jnp.where(is_live, length, beams.ended.lengths)
    return jnp.where(jnp.arange(tokens.shape[-1]) < lengths, tokens, NO_TOKEN)
