"""What changes the choice of tokens besides the strategy: processors, penalties and strings.

A hypothesis keeps the model's own log-probability. What steering adds or takes off is summed
apart, as its offset, and counts only in the choice of extensions.

Shapes: M rows, L tokens at most in each, V tokens in the vocabulary, S tokens in a prompt.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search.constraints import NO_TOKEN, SpecialTokens
from jaxdial.search.patterns import Patterns
from jaxdial.search.rules import Rules
from jaxdial.search.strategies import Processor


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Steering:
    """Users' `processors`, strings that end a reply, and words that it may not hold."""

    processors: tuple[Processor, ...] = field(default=(), metadata={"static": True})
    stop: Patterns | None = None
    banned_words: Patterns | None = None

    def changes_logits(self, rules: Rules) -> bool:
        return bool(self.processors) or rules.repetition_penalty != 1

    def stopped(self, tokens: Array, length: Array) -> Array:
        """Which hypotheses [M, L] have just completed a stop string."""
        if self.stop is None:
            return jnp.zeros(len(tokens), bool)
        return jax.vmap(self.stop.just_completed, (0, None))(tokens, length)

    def barred_tokens(self, tokens: Array, length: Array) -> Array:
        """For hypotheses [M, L], list the tokens [M, any] that would complete a banned word."""
        if self.banned_words is None:
            return jnp.zeros((len(tokens), 0), jnp.int32)
        return jax.vmap(self.banned_words.completing, (0, None))(tokens, length)

    def process(
        self, logits: Array, tokens: Array, length: Array, prompt: Array, rules: Rules
    ) -> Array:
        """One hypothesis's logits [V] after the repetition penalty and each processor."""
        changed = logits
        if rules.repetition_penalty != 1:
            own = jnp.where(jnp.arange(len(tokens)) < length, tokens, NO_TOKEN)
            changed = _penalize_repeats(
                changed, jnp.concatenate([prompt, own]), rules.repetition_penalty
            )
        for processor in self.processors:
            changed = _checked(processor, processor(changed, tokens, length), logits.shape)
        return jnp.where(logits == -jnp.inf, -jnp.inf, changed)


def end_at_no_cost(logits: Array, stopped: Array, special: SpecialTokens) -> Array:
    """A stop string takes the end token's place, so in `stopped` rows that follows for certain."""
    only_the_end = jnp.where(jnp.arange(logits.shape[-1]) == special.eos[0], 0, -jnp.inf)
    return jnp.where(stopped[:, None], only_the_end, logits)


def normalizers_of(changed: Array, logits: Array) -> Array:
    """[M]. Changed logits are normalised again, but a barred token keeps its share.

    So a processor that only bars tokens acts as the rules that bar them do.
    """
    return jax.nn.logsumexp(jnp.where(changed == -jnp.inf, logits, changed), axis=-1)


def _penalize_repeats(logits: Array, seen: Array, penalty: float) -> Array:
    """Keskar et al. (2019): a seen token's logit is divided, or if it is negative multiplied."""
    is_seen = jnp.zeros(len(logits), bool).at[seen].set(True, mode="drop")
    return jnp.where(is_seen, jnp.where(logits < 0, logits * penalty, logits / penalty), logits)


def _checked(processor: Processor, logits: Array, shape: tuple[int, ...]) -> Array:
    if getattr(logits, "shape", None) != shape:
        name = getattr(processor, "__name__", repr(processor))
        raise ValueError(f"the processor {name} must return logits of the shape {shape}")
    return logits.astype(jnp.float32)
