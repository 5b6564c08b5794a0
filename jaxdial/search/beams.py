"""All the hypotheses of one context, and how a step changes them.

Shapes: I iterations, K hypotheses in each, L tokens at most in a hypothesis, R ended hypotheses
returned by each iteration.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdial.search.top_k import top_k


class Shape(NamedTuple):
    """The sizes that a program is compiled for."""

    iterations: int
    beam_size: int
    max_length: int
    returned_per_iteration: int

    @property
    def hypotheses(self) -> int:
        return self.iterations * self.beam_size


class Live(NamedTuple):
    """The hypotheses to extend. An empty place has log-probability -inf."""

    tokens: Array  # [I, K, L], filled with the first end token
    log_probs: Array  # [I, K] to choose by, and so after any processors
    own_log_probs: Array  # [I, K] the model's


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
    """The extensions that a rule keeps. A place stays empty if its token is not an option.

    Attributes:
        parents: [I, K] which hypothesis of the same iteration each one extends.
        tokens: [I, K] by which token. -1 will do for none.
    """

    parents: Array
    tokens: Array


class Extensions(NamedTuple):
    """What was kept, with its sums as `Live` has them. All are [I, K]."""

    parents: Array
    tokens: Array
    ends: Array
    log_probs: Array
    own_log_probs: Array


def initial_beams(shape: Shape, filler: int) -> Beams:
    """One live, empty hypothesis in each iteration."""
    live = (shape.iterations, shape.beam_size)
    ended = (shape.iterations, shape.returned_per_iteration)
    nothing = jnp.full(ended, -jnp.inf, jnp.float32)
    first_alone = jnp.full(live, -jnp.inf, jnp.float32).at[:, 0].set(0)

    def blank(places: tuple[int, int]) -> Array:
        return jnp.full((*places, shape.max_length), filler, jnp.int32)

    return Beams(
        Live(blank(live), first_alone, first_alone),
        Ended(blank(ended), jnp.zeros(ended, jnp.int32), nothing, nothing),
        jnp.zeros(shape.iterations, jnp.int32),
    )


def penalized(log_probs: Array, length: Array, alpha: Array) -> Array:
    """The score of Wu et al. (2016), where `length` counts the end token."""
    return log_probs / ((5 + length.astype(jnp.float32)) / 6) ** alpha


def extend(beams: Beams, new: Extensions, length: Array, length_penalty: Array) -> Beams:
    """Move the extensions that end into `ended`, and make the others the live ones."""
    prefixes = gather(beams.live.tokens, new.parents)
    end_log_probs = jnp.where(new.ends, new.own_log_probs, -jnp.inf)
    scores = penalized(end_log_probs, length + 1, length_penalty)
    ended = Ended(prefixes, jnp.full(new.ends.shape, length, jnp.int32), end_log_probs, scores)
    live = Live(written(prefixes, length, new.tokens), new.log_probs, new.own_log_probs)
    count = beams.ended_count + new.ends.sum(axis=-1, dtype=jnp.int32)
    return stopped(Beams(live, _best_of(beams.ended, ended), count), new.ends)


def stopped(beams: Beams, which: Array) -> Beams:
    """Without the live hypotheses for which `which` [I, K] holds."""
    tokens, *sums = beams.live
    return beams._replace(live=Live(tokens, *(jnp.where(which, -jnp.inf, one) for one in sums)))


def cannot_improve(beams: Beams, longest: Array, length_penalty: Array) -> Array:
    """Which iterations [I] have their result.

    Log-probabilities only fall, so no score can beat today's at the longest length's penalty.
    """
    best_possible = penalized(beams.live.own_log_probs.max(axis=-1), longest + 1, length_penalty)
    return best_possible < beams.ended.scores[:, -1]


def _best_of(old: Ended, new: Ended) -> Ended:
    both = [jnp.concatenate(pair, axis=1) for pair in zip(old, new, strict=True)]
    _, order = top_k(Ended(*both).scores, old.scores.shape[1])
    return Ended(*(gather(field, order) for field in both))


def gather(rows: Array, chosen: Array) -> Array:
    """From each iteration's rows [I, K, ...], take those at `chosen` [I, N]."""
    if rows.shape[1] == chosen.shape[1] == 1:  # a small model's step would notice the copies
        return rows
    return rows[jnp.arange(len(rows))[:, None], chosen]


def written(rows: Array, place: Array, values: Array) -> Array:
    """Rows [..., L] with `values` [...] at `place`, if they reach so far."""
    return jnp.where(jnp.arange(rows.shape[-1]) == place, values[..., None], rows)
