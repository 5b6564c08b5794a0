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
from jaxdial.search.constraints import NO_TOKEN, SpecialTokens
from jaxdial.search.phrases import choose_new_phrases
from jaxdial.search.rules import Rules
from jaxdial.search.steering import Steering, end_at_no_cost, normalizers_of

# Each size is compiled, and below some 16 rows a product's time hardly falls.
USUAL_SIZES, _SMALLEST_SIZE = 4, 16


class Model(Protocol):
    """A pytree of arrays with two methods, written for one context and one hypothesis."""

    def start(self, context: Any, max_length: int, /) -> tuple[Any, Any]:
        """Return (memory, state). All hypotheses share the memory; each has its own state."""

    def step(self, memory: Any, state: Any, token: Array, position: Array, /) -> tuple[Array, Any]:
        """Return (logits, state). The first call gets `bos` at position 0."""


class Setup(NamedTuple):
    """What is the same for every context and step."""

    model: Model
    rules: Rules
    special: SpecialTokens
    steering: Steering


class Given(NamedTuple):
    """What is the same for every step of one context."""

    memory: Any  # the model's
    seed: Array
    prompt: Array  # [S] its tokens as far as they are known, padded with NO_TOKEN
    longest: Array  # the length at which its replies are cut off


class Progress(NamedTuple):
    """One context's share of the loop's state."""

    beams: Beams
    states: Any  # the model's, with a leading axis [I × K], in the order of the last step's rows
    cache: Array | None  # see `cache.py`
    parent_rows: Array  # [I, K] each hypothesis's place in `states`
    last_tokens: Array  # [I, K]
    offsets: Array  # [I, K] see `steering.py`
    saw_nan: Array


class _Variant(NamedTuple):
    size: int
    in_order: bool


class _Outcome(NamedTuple):
    kept: Kept
    offsets: Array
    states: Any
    entries: Array | None
    saw_nan: Array


def begin(
    setup: Setup, window: int | None, context: Any, seed: Array, prompt: Array
) -> tuple[Given, Progress]:
    """What is given for one context, and its progress before the first step."""
    model, rules, special, _ = setup
    memory, state = model.start(context, rules.max_length)
    state, blank = cache.first_state(model, state, rules.hypotheses)
    states = jax.tree.map(lambda x: jnp.broadcast_to(x, (rules.hypotheses, *jnp.shape(x))), state)
    shape = rules.iterations, rules.beam_size
    progress = Progress(
        initial_beams(rules, special),
        states,
        blank,
        parent_rows=jnp.zeros(shape, jnp.int32),
        last_tokens=jnp.full(shape, special.bos, jnp.int32),
        offsets=jnp.zeros(shape, jnp.float32),
        saw_nan=jnp.bool(False),
    )
    longest = jnp.int32(rules.max_length)
    if window is not None:
        longest = jnp.minimum(longest, window - (prompt != NO_TOKEN).sum(dtype=jnp.int32))
    return Given(memory, seed, prompt, longest), progress


def advance(setup: Setup, given: Given, progress: Progress, length: Array, sizes: int) -> Progress:
    """Extend the hypotheses of a batch of contexts by one token, in one of `sizes` sizes."""
    _, rules, special, _ = setup
    needed, rows = jax.vmap(partial(_assign_rows, rules, length))(progress.beams.live.log_probs)
    variants = _variants(rules, sizes)
    in_order = (length >= rules.shared_prefix) & ~constraints.far_enough_apart(length, rules)
    most_rows = needed.sum(axis=-1).max(initial=0)
    fits = jnp.array([(most_rows <= v.size) & (in_order == v.in_order) for v in variants])
    branches = [jax.vmap(partial(_run, setup, length, variant)) for variant in variants]
    outcome = jax.lax.switch(fits.argmax(), branches, given, progress, needed, rows)
    kept = outcome.kept
    extend_each = jax.vmap(partial(extend, length=length, rules=rules, special=special))
    return Progress(
        extend_each(progress.beams, kept),
        outcome.states,
        cache.write_entries(progress.cache, outcome.entries, length),
        jax.vmap(gather)(rows, kept.parents),
        jnp.where(kept.log_probs > -jnp.inf, kept.tokens, special.bos),
        outcome.offsets,
        progress.saw_nan | outcome.saw_nan,
    )


def _variants(rules: Rules, sizes: int) -> list[_Variant]:
    """Every kind of step that these rules can call for, smaller ones first."""
    count = min(sizes, max(1, rules.hypotheses // _SMALLEST_SIZE))
    free = [math.ceil(rules.hypotheses * part / count) for part in range(1, count + 1)]
    # The order matters for ε steps. In the first of them the iterations still share their rows.
    ordered = [rules.beam_size, rules.hypotheses][: rules.min_distance][-sizes:]
    return [_Variant(size, False) for size in free] + [_Variant(size, True) for size in ordered]


def _assign_rows(rules: Rules, length: Array, log_probs: Array) -> tuple[Array, Array]:
    """Which hypotheses [I × K] need a row of their own, and the row [I, K] that each reads."""
    repeats = (length <= rules.shared_prefix) & (jnp.arange(rules.iterations) > 0)[:, None]
    needed = ((log_probs > -jnp.inf) & ~repeats).ravel()
    rows = jnp.maximum(jnp.cumsum(needed, dtype=jnp.int32) - 1, 0).reshape(log_probs.shape)
    return needed, jnp.where(repeats, rows[0], rows)


def _run(
    setup: Setup,
    length: Array,
    variant: _Variant,
    given: Given,
    progress: Progress,
    needed: Array,
    rows: Array,
) -> _Outcome:
    """Run the model on one context's rows, and choose the extensions to keep."""
    owners = jnp.argsort(~needed, stable=True)[: variant.size]
    parent_rows = progress.parent_rows.ravel()[owners]
    logits, states, entries = cache.step_rows(
        setup.model,
        given.memory,
        progress.cache,
        jax.tree.map(lambda leaf: leaf[parent_rows], progress.states),
        progress.last_tokens.ravel()[owners],
        length,
    )
    _check_vocabulary(logits, setup.special)
    tokens = progress.beams.live.tokens.reshape(-1, setup.rules.max_length)[owners]
    own, steered = _options(setup, given, tokens, logits.astype(jnp.float32), length)
    choose = partial(_choose, setup.rules, variant, given, rows, length)
    if steered is None:
        kept, offsets, steered = choose(progress.beams, own), progress.offsets, own
    else:
        live = progress.beams.live
        with_offsets = live._replace(log_probs=live.log_probs + progress.offsets)
        kept = choose(progress.beams._replace(live=with_offsets), steered)
        kept, offsets = _split_off_offsets(kept, live.log_probs, own, rows)
    states = jax.tree.map(lambda old, new: old.at[: variant.size].set(new), progress.states, states)
    broken = ~(own.normalizers < jnp.inf) | ~(steered.normalizers < jnp.inf)
    return _Outcome(kept, offsets, states, entries, (needed[owners] & broken).any())


def _options(
    setup: Setup, given: Given, tokens: Array, logits: Array, length: Array
) -> tuple[Options, Options | None]:
    """What can follow hypotheses [M, L]: by the model's own logits, and by any steered ones."""
    _, rules, special, steering = setup
    stopped = steering.stopped(tokens, length)
    if steering.stop is not None:
        logits = end_at_no_cost(logits, stopped, special)
    barred = jnp.hstack(
        [
            constraints.barred_tokens(tokens, length, rules, special),
            steering.barred_tokens(tokens, length),
        ]
    )
    must_end = length == given.longest
    own = options_for(logits, barred, special, must_end)
    if not steering.changes_logits(rules):
        return own, None
    process = partial(steering.process, length=length, prompt=given.prompt, rules=rules)
    # A reply that is over gets its end token, whatever a processor says.
    changed = jnp.where((stopped | must_end)[:, None], logits, jax.vmap(process)(logits, tokens))
    steered = options_for(changed, barred, special, must_end)
    return own, steered._replace(normalizers=normalizers_of(changed, logits))


def _split_off_offsets(kept: Kept, parents: Array, own: Options, rows: Array) -> tuple[Kept, Array]:
    """Extensions that were kept for their steered totals: (with the model's own, the offsets)."""
    row = gather(rows, kept.parents)
    totals = gather(parents, kept.parents) + (own.logits[row, kept.tokens] - own.normalizers[row])
    real = kept.log_probs > -jnp.inf
    offsets = jnp.where(real, kept.log_probs - totals, 0)
    return kept._replace(log_probs=jnp.where(real, totals, -jnp.inf)), offsets


def _choose(
    rules: Rules,
    variant: _Variant,
    given: Given,
    rows: Array,
    length: Array,
    beams: Beams,
    options: Options,
) -> Kept:
    live = beams.live
    if rules.sampling:
        chances = sampling.chances_of(rules, given.seed, length)
        return sampling.draw(live, options, rows, chances, rules)
    if rules.phrase_penalty:
        return choose_new_phrases(beams, options, rows, length, rules)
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
