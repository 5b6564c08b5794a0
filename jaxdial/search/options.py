"""What can follow each hypothesis of one context, as a rule sees it.

Shapes: I iterations of K hypotheses, M rows that the model computed, V tokens in the vocabulary,
W that number rounded up for `top_k`.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdial.search.top_k import top_k


class Options(NamedTuple):
    """A token's log-probability is its logit less the row's normalizer; -inf if it is barred.

    `log_probs` has all of it in one array. The fields spare the built-in rules that copy.
    """

    logits: Array  # [M, W]
    normalizers: Array  # [M]
    rows: Array  # [I, K] the row of each live hypothesis
    end_tokens: Array  # in rising order
    must_end: Array
    vocabulary: int

    def log_probs(self) -> Array:
        """[I, K, V] of each hypothesis's next token, with -inf for those that it may not take."""
        logits = self.allowed_logits(self.rows)[..., : self.vocabulary]
        return _normalized(logits, self.normalizers[self.rows][..., None])

    def allowed_logits(self, rows: Array) -> Array:
        """The logits [..., W] of `rows` [...]. Where a reply must end, only end tokens are left."""
        may_end = jnp.zeros(self.logits.shape[-1], bool).at[self.end_tokens].set(True)
        return jnp.where(self.must_end & ~may_end, -jnp.inf, self.logits[rows])

    def of_iteration(self, iteration: Array) -> "Options":
        """With one iteration's K rows alone, in the order of its hypotheses."""
        rows = self.rows[iteration]
        own = jnp.arange(len(rows))[None]
        return self._replace(logits=self.logits[rows], normalizers=self.normalizers[rows], rows=own)

    def shortlist(self) -> tuple[Array, Array]:
        """The log-probabilities and ids [M, any] of the only tokens that can enter a beam."""
        best, tokens = top_k(self.logits, min(self.rows.shape[1], self.logits.shape[-1]))
        ends = self.logits[:, self.end_tokens]
        best = jnp.hstack(
            [jnp.where(self.must_end, -jnp.inf, best), jnp.where(self.must_end, ends, -jnp.inf)]
        )
        tokens = jnp.hstack([tokens, jnp.broadcast_to(self.end_tokens, ends.shape)])
        return _normalized(best, self.normalizers[:, None]), tokens


def _normalized(logits: Array, normalizers: Array) -> Array:
    """A row with NaN, with +inf or with nothing but -inf offers no token."""
    return jnp.where(jnp.isfinite(normalizers), logits - normalizers, -jnp.inf)
