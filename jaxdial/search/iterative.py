"""The rule of iterative beam search (Kulikov et al. 2019).

Shapes: I iterations of K hypotheses, L tokens at most in each.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search.batched import if_any
from jaxdial.search.beams import Beams, Kept, Live
from jaxdial.search.choice import Rule, choose_freely, likeliest
from jaxdial.search.constraints import NO_TOKEN, bar
from jaxdial.search.options import Options


@dataclass(frozen=True)
class KeepApart(Rule):
    """The order of the iterations matters for ε steps only.

    Before those, all iterations are the same. After them, their parents are far enough apart.
    """

    min_distance: int
    shared_prefix: int

    def choose(
        self, state: Any, beams: Beams, options: Options, position: Array
    ) -> tuple[Kept, Any]:
        # The paper's ε for extensions of `position` + 1 tokens, eased while they are short.
        need = jnp.minimum(self.min_distance, position + 1 - self.shared_prefix)
        is_live = (beams.live.log_probs > -jnp.inf).any()
        kept = if_any(
            is_live & (need > 0) & ~self.settled(state, beams, position),
            lambda: _choose_in_order(beams.live, options, need),
            lambda: choose_freely(beams.live.log_probs, options),
        )
        return kept, state

    def settled(self, state: Any, beams: Beams, position: Array) -> Array:
        return position >= self.shared_prefix + self.min_distance


def _choose_in_order(live: Live, options: Options, need: Array) -> Kept:
    """Eq. 6: the iterations choose in turn, each barred from near what the earlier ones kept."""

    def choose_one(earlier: tuple[Array, Array], i: Array) -> tuple[tuple[Array, Array], Kept]:
        parents, tokens = earlier
        flat_parents = parents.reshape(-1, parents.shape[-1])
        barred = _too_close_tokens(live.tokens[i], flat_parents, tokens.ravel(), need)
        own = options.of_iteration(i)
        own = own._replace(logits=bar(own.logits, barred))
        kept = likeliest(live.log_probs[i], *own.shortlist())
        parents = parents.at[i].set(live.tokens[i][kept.parents])
        return (parents, tokens.at[i].set(kept.tokens)), kept

    none_yet = live.tokens, jnp.full(live.log_probs.shape, NO_TOKEN, jnp.int32)
    return jax.lax.scan(choose_one, none_yet, jnp.arange(len(live.tokens)))[1]


def _too_close_tokens(tokens: Array, kept_parents: Array, kept_tokens: Array, need: Array) -> Array:
    """Eq. 7: for a beam [K, L], list the tokens [K, M] that come too near an earlier iteration.

    The earlier iterations kept `kept_parents` [M, L] extended by `kept_tokens` [M]. The step
    before left all parents at least `need` - 1 apart, so only the very same token falls short.
    """
    hamming = (tokens[:, None] != kept_parents[None]).sum(axis=-1)
    return jnp.where(hamming < need, kept_tokens, NO_TOKEN)
