"""One step of the search: one model call, on as few rows as will do.

Dead hypotheses need no row, and while the iterations are still identical they share the first
one's rows. Compiled shapes are fixed, so the step comes in a few sizes and the smallest that
holds every context's rows is run.

Shapes, for one context: I iterations of K hypotheses, M rows computed, V tokens.
"""

import math
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxdial.search import cache, constraints, sampling
from jaxdial.search.beams import Beams, Kept, extend, gather, initial_beams
from jaxdial.search.choice import (
    Options,
    choose_diversely,
    choose_freely,
    choose_in_order,
    options_for,
)
from jaxdial.search.constraints import SpecialTokens
from jaxdial.search.rules import Rules

# Each size is compiled, and below some 16 rows a product's time hardly falls.
_MOST_SIZES, _SMALLEST_SIZE = 4, 16


class Model(Protocol):
    """A pytree of arrays with two methods, written for one context and one hypothesis."""

    def start(self, context: Any, max_length: int, /) -> tuple[Any, Any]:
        """Return (memory, state). All hypotheses share the memory; each has its own state."""

    def step(self, memory: Any, state: Any, token: Array, position: Array, /) -> tuple[Array, Any]:
        """Return (logits, state). The first call gets `bos` at position 0."""


class Progress(NamedTuple):
    """One context's share of the loop's state."""

    beams: Beams
    states: Any  # the model's, with a leading axis [I × K], in the order of the last step's rows
    cache: Any  # see `cache.py`; empty for most models
    parent_rows: Array  # [I, K] each hypothesis's place in `states`
    last_tokens: Array  # [I, K]
    saw_nan: Array
    seed: Array


class _Variant(NamedTuple):
    size: int
    in_order: bool


def begin(
    model: Model, rules: Rules, special: SpecialTokens, context: Any, seed: Array
) -> tuple[Any, Progress]:
    """One context's memory, and its progress before the first step."""
    memory, state = model.start(context, rules.max_length)
    state, blank = cache.first_state(model, state, rules.max_length, rules.hypotheses)
    states = jax.tree.map(lambda x: jnp.broadcast_to(x, (rules.hypotheses, *jnp.shape(x))), state)
    zeros = jnp.zeros((rules.iterations, rules.beam_size), jnp.int32)
    beams = initial_beams(rules, special)
    return memory, Progress(beams, states, blank, zeros, zeros + special.bos, jnp.bool(False), seed)


def advance(
    model: Model,
    rules: Rules,
    special: SpecialTokens,
    memory: Any,
    progress: Progress,
    length: Array,
) -> Progress:
    """Extend the hypotheses of a batch of contexts by one token."""
    needed, rows = jax.vmap(partial(_assign_rows, rules, length))(progress.beams.live.log_probs)
    variants = _variants(rules)
    in_order = (length >= rules.shared_prefix) & ~constraints.far_enough_apart(length, rules)
    most_rows = needed.sum(axis=-1).max(initial=0)
    fits = jnp.array([(most_rows <= v.size) & (in_order == v.in_order) for v in variants])
    branches = [jax.vmap(partial(_run, model, rules, special, length, v)) for v in variants]
    kept, states, entries, broken = jax.lax.switch(
        fits.argmax(), branches, memory, progress, needed, rows
    )
    return Progress(
        jax.vmap(partial(extend, length=length, rules=rules, special=special))(
            progress.beams, kept
        ),
        states,
        cache.write_entries(progress.cache, entries, length),
        jax.vmap(gather)(rows, kept.parents),
        jnp.where(kept.log_probs > -jnp.inf, kept.tokens, special.bos),
        progress.saw_nan | broken,
        progress.seed,
    )


def _variants(rules: Rules) -> list[_Variant]:
    """Every kind of step that these rules can call for, smaller ones first."""
    count = min(_MOST_SIZES, max(1, rules.hypotheses // _SMALLEST_SIZE))
    free = [math.ceil(rules.hypotheses * part / count) for part in range(1, count + 1)]
    # The order matters for ε steps. In the first of them the iterations still share their rows.
    ordered = [rules.beam_size, rules.hypotheses][: rules.min_distance]
    return [_Variant(size, False) for size in free] + [_Variant(size, True) for size in ordered]


def _assign_rows(rules: Rules, length: Array, log_probs: Array) -> tuple[Array, Array]:
    """Which hypotheses [I × K] need a row of their own, and the row [I, K] that each reads."""
    repeats = (length <= rules.shared_prefix) & (jnp.arange(rules.iterations) > 0)[:, None]
    needed = ((log_probs > -jnp.inf) & ~repeats).ravel()
    rows = jnp.maximum(jnp.cumsum(needed, dtype=jnp.int32) - 1, 0).reshape(log_probs.shape)
    return needed, jnp.where(repeats, rows[0], rows)


def _run(
    model: Model,
    rules: Rules,
    special: SpecialTokens,
    length: Array,
    variant: _Variant,
    memory: Any,
    progress: Progress,
    needed: Array,
    rows: Array,
) -> tuple[Kept, Any, Any, Array]:
    """One context's kept extensions, new states and entries, and whether a row held NaN or +inf."""
    live = progress.beams.live
    owners = jnp.argsort(~needed, stable=True)[: variant.size]
    parent_rows = progress.parent_rows.ravel()[owners]
    logits, states, entries = cache.step_rows(
        model,
        memory,
        progress.cache,
        jax.tree.map(lambda leaf: leaf[parent_rows], progress.states),
        progress.last_tokens.ravel()[owners],
        length,
    )
    _check_vocabulary(logits, special)
    tokens = live.tokens.reshape(-1, rules.max_length)[owners]
    options = options_for(tokens, logits.astype(jnp.float32), length, rules, special)
    kept = _choose(rules, variant, progress, options, rows, length)
    states = jax.tree.map(lambda old, new: old.at[: variant.size].set(new), progress.states, states)
    return kept, states, entries, (needed[owners] & ~(options.normalizers < jnp.inf)).any()


def _choose(
    rules: Rules,
    variant: _Variant,
    progress: Progress,
    options: Options,
    rows: Array,
    length: Array,
) -> Kept:
    live = progress.beams.live
    if rules.sampling:
        chances = sampling.chances_of(rules, progress.seed, length)
        return sampling.draw(live, options, rows, chances, rules)
    if rules.diversity_penalty:
        return choose_diversely(live, options, rows, rules.diversity_penalty)
    if variant.in_order:
        return choose_in_order(live, options, rows, constraints.required_distance(length, rules))
    return choose_freely(live, options, rows)


def _check_vocabulary(logits: Array, special: SpecialTokens) -> None:
    if logits.ndim != 2:
        raise ValueError(f"step must return one vector of logits, not shape {logits.shape[1:]}")
    highest = max(special.bos, *special.eos, *special.banned)
    if highest >= logits.shape[-1]:
        raise ValueError(f"token id {highest} is outside the model's {logits.shape[-1]} tokens")
