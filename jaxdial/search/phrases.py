"""Phrase-beam's choice: each iteration is pushed away from phrases that the replies already hold.

Shapes: I iterations of one hypothesis each, L tokens at most in each, V tokens in the vocabulary.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search.beams import Beams, Kept
from jaxdial.search.choice import Options
from jaxdial.search.constraints import NO_TOKEN
from jaxdial.search.rules import Rules
from jaxdial.search.top_k import top_k

_LONGEST_PHRASE = 3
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
        penalties = rules.phrase_penalty * _phrase_costs(said, said[i], length, len(logits))
        token = top_k(_plausible(logits, rules.min_p) - penalties, 1)[1][0]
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


def _phrase_costs(said: Array, own: Array, length: Array, vocabulary: int) -> Array:
    """log(1 + n₂) + log(1 + n₃) for each token [V] that could follow `own` [L].

    nₖ is how often `said` [I, L] holds the phrase of k tokens that the token would complete.
    """
    product = jnp.ones(vocabulary, jnp.float32)
    # Where `said` has the same tokens before it as the token to be chosen has.
    same_lead = jnp.ones(said.shape, bool)
    for back in range(1, _LONGEST_PHRASE):
        before = jnp.pad(said, ((0, 0), (back, 0)), constant_values=_START)[:, :-back]
        same_lead &= before == jnp.where(length >= back, own[length - back], _START)
        followers = jnp.where(same_lead, said, NO_TOKEN)
        product *= jnp.ones_like(product).at[followers].add(1, mode="drop")
    return jnp.log(product)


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
