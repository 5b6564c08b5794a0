"""One step of all the beam searches of one context.

Shapes: I iterations, K hypotheses in each, L tokens at most in a hypothesis, V tokens in the
vocabulary, R ended hypotheses returned by each iteration.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search import constraints
from jaxdial.search.constraints import NO_TOKEN, SpecialTokens
from jaxdial.search.strategies import Rules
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


def choose(
    live: Live, logits: Array, length: Array, rules: Rules, special: SpecialTokens
) -> tuple[Kept, Array]:
    """Choose extensions by logits [I, K, V]. Also say whether a live row held NaN or +inf."""
    # The softmax covers the whole vocabulary, whatever is ruled out below.
    normalizer = jax.nn.logsumexp(logits, axis=-1)
    alive = live.log_probs > -jnp.inf
    broken = (alive & ~(normalizer < jnp.inf)).any()
    usable = alive & jnp.isfinite(normalizer)
    live = live._replace(log_probs=jnp.where(usable, live.log_probs, -jnp.inf))
    allowed = constraints.allowed_tokens(logits.shape[-1], length, rules, special)
    logits = jnp.where(allowed, logits, -jnp.inf)
    if 0 < (n := rules.no_repeat_ngram_size) <= rules.max_length:
        logits = constraints.bar(logits, constraints.repeating_tokens(live.tokens, length, n))

    def independently() -> Kept:
        return jax.vmap(_likeliest)(live.log_probs, logits, normalizer)

    def in_order() -> Kept:
        return _keep_apart(live, logits, normalizer, constraints.required_distance(length, rules))

    if rules.iterations == 1:
        return independently(), broken
    meet = constraints.iterations_can_meet(length, rules)
    return jax.lax.cond(meet, in_order, independently), broken


def _likeliest(log_probs: Array, logits: Array, normalizer: Array) -> Kept:
    """One beam's K likeliest extensions; ties go to the earlier parent, then the lower token."""
    beam_size, vocabulary_size = logits.shape
    per_parent = min(beam_size, vocabulary_size)
    best, tokens = top_k(logits, per_parent)
    totals = log_probs[:, None] + (best - normalizer[:, None])
    totals = jnp.where(log_probs[:, None] > -jnp.inf, totals, -jnp.inf)
    totals, places = top_k(totals.ravel(), beam_size)
    return Kept(places // per_parent, tokens.ravel()[places], totals)


def _keep_apart(live: Live, logits: Array, normalizer: Array, need: Array) -> Kept:
    """Eq. 6: the iterations choose in turn, each barred from near what the earlier ones kept."""

    def choose_one(earlier: tuple[Array, Array], i: Array) -> tuple[tuple[Array, Array], Kept]:
        parents, tokens = earlier
        flat_parents = parents.reshape(-1, parents.shape[-1])
        barred = constraints.too_close_tokens(live.tokens[i], flat_parents, tokens.ravel(), need)
        kept = _likeliest(live.log_probs[i], constraints.bar(logits[i], barred), normalizer[i])
        parents = parents.at[i].set(live.tokens[i][kept.parents])
        tokens = tokens.at[i].set(jnp.where(kept.log_probs > -jnp.inf, kept.tokens, NO_TOKEN))
        return (parents, tokens), kept

    none_yet = live.tokens, jnp.full(live.log_probs.shape, NO_TOKEN, jnp.int32)
    return jax.lax.scan(choose_one, none_yet, jnp.arange(len(logits)))[1]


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
    stopped = count[:, None] >= rules.n_best
    live = Live(
        jnp.where(jnp.arange(rules.max_length) == length, kept.tokens[..., None], prefixes),
        jnp.where(ends | stopped, -jnp.inf, kept.log_probs),
    )
    return Beams(live, _best_of(beams.ended, new), count)


def _best_of(old: Ended, new: Ended) -> Ended:
    both = [jnp.concatenate(pair, axis=1) for pair in zip(old, new, strict=True)]
    _, order = top_k(Ended(*both).scores, old.scores.shape[1])
    return Ended(*(gather(field, order) for field in both))


def gather(rows: Array, chosen: Array) -> Array:
    """From each iteration's rows [I, K, ...], take those at `chosen` [I, N]."""
    return rows[jnp.arange(len(rows))[:, None], chosen]
