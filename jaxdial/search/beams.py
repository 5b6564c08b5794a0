"""The state of all the beam searches of one context, and how a step changes it.

Shapes: I iterations, K hypotheses in each, L tokens at most in a hypothesis, R ended hypotheses
returned by each iteration.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdial.search import constraints
from jaxdial.search.constraints import SpecialTokens
from jaxdial.search.rules import Rules
from jaxdial.search.top_k import top_k


class Live(NamedTuple):
    """The hypotheses to extend, likeliest first. An empty place has log-probability -inf."""

    tokens: Array  # [I, K, L]
    log_probs: Array  # [I, K]


class Ended(NamedTuple):
    """The best ended hypotheses so far, best first. An empty place has score -inf."""

    tokens: Array  # [I, R, L]
    lengths: Array  # [I, R]
    log_probs: Array  # [I, R]
    scores: Array  # [I, R]


class Beams(NamedTuple):
    live: Live
    ended: Ended
    ended_count: Array  # [I]


class Kept(NamedTuple):
    """The extensions that a step keeps. An empty place has log-probability -inf."""

    parents: Array  # [I, K]
    tokens: Array  # [I, K]
    log_probs: Array  # [I, K]


def initial_beams(rules: Rules, special: SpecialTokens) -> Beams:
    """One live, empty hypothesis in each iteration."""
    live = (rules.iterations, rules.beam_size)
    ended = (rules.iterations, rules.returned_per_iteration)
    nothing = jnp.full(ended, -jnp.inf, jnp.float32)

    def blank(shape: tuple[int, int]) -> Array:
        return jnp.full((*shape, rules.max_length), special.eos[0], jnp.int32)

    return Beams(
        Live(blank(live), jnp.full(live, -jnp.inf, jnp.float32).at[:, 0].set(0)),
        Ended(blank(ended), jnp.zeros(ended, jnp.int32), nothing, nothing),
        jnp.zeros(rules.iterations, jnp.int32),
    )


def penalized(log_probs: Array, length: Array, alpha: float) -> Array:
    """The score of Wu et al. (2016), where `length` counts the end token."""
    return log_probs / ((5 + length.astype(jnp.float32)) / 6) ** float(alpha)


def extend(beams: Beams, kept: Kept, length: Array, rules: Rules, special: SpecialTokens) -> Beams:
    """Move the kept extensions that end into `ended`, and make the others the live ones."""
    prefixes = gather(beams.live.tokens, kept.parents)
    ends = special.is_end(kept.tokens) & (kept.log_probs > -jnp.inf)
    end_log_probs = jnp.where(ends, kept.log_probs, -jnp.inf)
    scores = penalized(end_log_probs, length + 1, rules.length_penalty)
    new = Ended(prefixes, jnp.full(ends.shape, length, jnp.int32), end_log_probs, scores)
    count = beams.ended_count + ends.sum(axis=-1, dtype=jnp.int32)
    ended, log_probs = _best_of(beams.ended, new), jnp.where(ends, -jnp.inf, kept.log_probs)
    stopped = (count >= rules.n_best) | _settled(log_probs, ended, length + 1, rules)
    live = Live(
        jnp.where(jnp.arange(rules.max_length) == length, kept.tokens[..., None], prefixes),
        jnp.where(stopped[:, None], -jnp.inf, log_probs),
    )
    return Beams(live, ended, count)


def _settled(log_probs: Array, ended: Ended, length: Array, rules: Rules) -> Array:
    """Which iterations [I] can change neither their own result nor another's any more.

    Log-probabilities only fall, so no score can beat today's at the longest length's penalty.
    """
    if rules.diversity_penalty:  # a group steers the later ones for as long as it runs
        return jnp.zeros(len(log_probs), bool)
    longest = jnp.int32(rules.max_length + 1)
    best_possible = penalized(log_probs.max(axis=-1), longest, rules.length_penalty)
    return (best_possible < ended.scores[:, -1]) & constraints.far_enough_apart(length, rules)


def _best_of(old: Ended, new: Ended) -> Ended:
    both = [jnp.concatenate(pair, axis=1) for pair in zip(old, new, strict=True)]
    _, order = top_k(Ended(*both).scores, old.scores.shape[1])
    return Ended(*(gather(field, order) for field in both))


def gather(rows: Array, chosen: Array) -> Array:
    """From each iteration's rows [I, K, ...], take those at `chosen` [I, N]."""
    return rows[jnp.arange(len(rows))[:, None], chosen]
