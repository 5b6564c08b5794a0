"""Which extensions a step keeps.

Shapes: I iterations of K hypotheses, M rows that the model computed, V tokens in the vocabulary.
`rows` [I, K] says which of the M rows belongs to each live hypothesis.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search import constraints
from jaxdial.search.beams import Kept, Live
from jaxdial.search.constraints import NO_TOKEN, SpecialTokens
from jaxdial.search.top_k import top_k, whole_blocks


class Options(NamedTuple):
    """A token's log-probability is its logit less the row's normalizer; -inf if it is barred."""

    logits: Array  # [M, V]
    normalizers: Array  # [M]
    end_tokens: Array  # in rising order
    must_end: Array

    def allowed_logits(self, rows: Array) -> Array:
        """The logits [..., V] of `rows` [...]. Where a reply must end, only end tokens are left."""
        may_end = jnp.zeros(self.logits.shape[-1], bool).at[self.end_tokens].set(True)
        return jnp.where(self.must_end & ~may_end, -jnp.inf, self.logits[rows])

    def shortlist(self, beam_size: int) -> tuple[Array, Array]:
        """The log-probabilities and ids [M, any] of the only tokens that can enter a beam."""
        best, tokens = top_k(self.logits, min(beam_size, self.logits.shape[-1]))
        ends = self.logits[:, self.end_tokens]
        best = jnp.hstack(
            [jnp.where(self.must_end, -jnp.inf, best), jnp.where(self.must_end, ends, -jnp.inf)]
        )
        tokens = jnp.hstack([tokens, jnp.broadcast_to(self.end_tokens, ends.shape)])
        normalizers = self.normalizers[:, None]
        return jnp.where(jnp.isfinite(normalizers), best - normalizers, -jnp.inf), tokens


def options_for(logits: Array, barred: Array, special: SpecialTokens, must_end: Array) -> Options:
    """From logits [M, V] and the tokens [M, any] that each row may not take."""
    logits = whole_blocks(logits)
    # The softmax covers the whole vocabulary, whatever is barred. The barrier has it read the
    # logits first, so that barring can then write into them and needs no copy.
    logits, normalizers = jax.lax.optimization_barrier((logits, jax.nn.logsumexp(logits, axis=-1)))
    end_tokens = jnp.array(sorted(set(special.eos)), jnp.int32)
    return Options(constraints.bar(logits, barred), normalizers, end_tokens, must_end)


def choose_freely(live: Live, options: Options, rows: Array) -> Kept:
    """Plain beam search, in all iterations at once."""
    best, tokens = options.shortlist(rows.shape[1])
    return jax.vmap(_likeliest)(live.log_probs, best[rows], tokens[rows])


def choose_in_order(live: Live, options: Options, rows: Array, need: Array) -> Kept:
    """Eq. 6: the iterations choose in turn, each barred from near what the earlier ones kept."""

    def choose_one(earlier: tuple[Array, Array], i: Array) -> tuple[tuple[Array, Array], Kept]:
        parents, tokens = earlier
        flat_parents = parents.reshape(-1, parents.shape[-1])
        barred = constraints.too_close_tokens(live.tokens[i], flat_parents, tokens.ravel(), need)
        logits = constraints.bar(options.logits[rows[i]], barred)
        own = options._replace(logits=logits, normalizers=options.normalizers[rows[i]])
        kept = _likeliest(live.log_probs[i], *own.shortlist(rows.shape[1]))
        parents = parents.at[i].set(live.tokens[i][kept.parents])
        tokens = tokens.at[i].set(jnp.where(kept.log_probs > -jnp.inf, kept.tokens, NO_TOKEN))
        return (parents, tokens), kept

    none_yet = live.tokens, jnp.full(rows.shape, NO_TOKEN, jnp.int32)
    return jax.lax.scan(choose_one, none_yet, jnp.arange(len(rows)))[1]


def choose_diversely(live: Live, options: Options, rows: Array, penalty: float) -> Kept:
    """Diverse beam search: the groups choose in turn, each penalized for earlier ones' tokens."""

    def choose_one(uses: Array, i: Array) -> tuple[Array, Kept]:
        logits, normalizers = options.logits[rows[i]], options.normalizers[rows[i]]
        lowered = options._replace(logits=logits - penalty * uses, normalizers=normalizers)
        parents, tokens, penalized = _likeliest(
            live.log_probs[i], *lowered.shortlist(rows.shape[1])
        )
        # The penalty steers this choice alone. A hypothesis keeps the model's log-probability.
        own = live.log_probs[i][parents] + (logits[parents, tokens] - normalizers[parents])
        real = penalized > -jnp.inf
        return uses.at[tokens].add(real), Kept(parents, tokens, jnp.where(real, own, -jnp.inf))

    unused = jnp.zeros(options.logits.shape[-1], jnp.float32)
    return jax.lax.scan(choose_one, unused, jnp.arange(len(rows)))[1]


def _likeliest(parents: Array, log_probs: Array, tokens: Array) -> Kept:
    """One beam's K likeliest extensions; ties go to the earlier parent, then the lower token."""
    totals, places = top_k((parents[:, None] + log_probs).ravel(), len(parents))
    return Kept(places // tokens.shape[-1], tokens.ravel()[places], totals)
