"""Drawing each hypothesis's next token. Shapes: I samples, V tokens in the vocabulary."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search.beams import Kept, Live
from jaxdial.search.choice import Options
from jaxdial.search.rules import Rules
from jaxdial.search.top_k import top_k


def draw(live: Live, options: Options, rows: Array, chances: Array, rules: Rules) -> Kept:
    """Each sample takes the token at which the running total passes its chance, from [0, 1)."""
    logits, normalizers = options.allowed_logits(rows[:, 0]), options.normalizers[rows[:, 0]]
    weights = _weights(logits, rules)
    totals = jnp.where(weights > 0, jnp.cumsum(weights, axis=-1), -1)
    tokens = (totals >= chances[:, None] * totals.max(axis=-1, keepdims=True)).argmax(axis=-1)
    chosen = logits[jnp.arange(len(tokens)), tokens]
    log_probs = live.log_probs[:, 0] + jnp.where(
        jnp.isfinite(normalizers), chosen - normalizers, -jnp.inf
    )
    return Kept(jnp.zeros_like(rows), tokens[:, None].astype(jnp.int32), log_probs[:, None])


def chances_of(rules: Rules, seed: Array, length: Array) -> Array:
    """[I]. They depend on the two seeds and the step, and so on nothing else in the batch."""
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(rules.seed), seed), length)
    return jax.random.uniform(key, (rules.iterations,), jnp.float32)


def _weights(logits: Array, rules: Rules) -> Array:
    """Temperature, top-k, top-p, then min-p. A token that ties with the last one kept is kept."""
    if 0 < rules.top_k < logits.shape[-1]:
        logits = jnp.where(logits >= top_k(logits, rules.top_k)[0][:, -1:], logits, -jnp.inf)
    weights = jnp.exp((logits - logits.max(axis=-1, keepdims=True)) / rules.temperature)
    weights = jnp.where(logits > -jnp.inf, weights, 0)
    if rules.top_p < 1:
        weights = _nucleus(weights, rules.top_p)
    # The likeliest token weighs 1.
    return jnp.where(weights >= rules.min_p, weights, 0)


def _nucleus(weights: Array, share: float) -> Array:
    """The fewest heaviest tokens that hold `share` of the weight, found without sorting.

    Positive floats are ordered as their bits are, so the lightest one kept is built bit by bit.
    """
    bits, wanted = weights.view(jnp.int32), share * weights.sum(axis=-1, keepdims=True)

    def refine(step: Array, least: Array) -> Array:
        raised = least | (jnp.int32(1 << 29) >> step.astype(jnp.int32))
        held = jnp.where(bits >= raised, weights, 0).sum(axis=-1, keepdims=True)
        return jnp.where(held >= wanted, raised, least)

    least = jax.lax.fori_loop(0, 30, refine, jnp.zeros(wanted.shape, jnp.int32))
    return jnp.where(bits >= least, weights, 0)
