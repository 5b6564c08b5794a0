"""The rule of diverse beam search (Vijayakumar et al. 2018), with the Hamming penalty."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search.beams import Beams, Kept
from jaxdial.search.choice import Rule, likeliest
from jaxdial.search.options import Options


@dataclass(frozen=True)
class PenalizeTaken(Rule):
    """The groups choose in turn, each penalized for the tokens that earlier ones have just taken.

    A group steers the later ones for as long as it runs, so with a penalty none stops early.
    """

    penalty: float

    def choose(
        self, state: Any, beams: Beams, options: Options, position: Array
    ) -> tuple[Kept, Any]:
        def choose_one(uses: Array, i: Array) -> tuple[Array, Kept]:
            own = options.of_iteration(i)
            lowered = own._replace(logits=own.logits - self.penalty * uses)
            kept = likeliest(beams.live.log_probs[i], *lowered.shortlist())
            return uses.at[kept.tokens].add(1, mode="drop"), kept

        unused = jnp.zeros(options.logits.shape[-1], jnp.float32)
        return jax.lax.scan(choose_one, unused, jnp.arange(len(options.rows)))[1], state

    def settled(self, state: Any, beams: Beams, position: Array) -> Array | bool:
        return self.penalty == 0
