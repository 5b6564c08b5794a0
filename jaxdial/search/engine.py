"""The one compiled loop behind every strategy.

Shapes: B contexts, I iterations of K hypotheses, L = `max_length`, N candidates.
"""

from collections.abc import Iterable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxdial.search.beams import Ended
from jaxdial.search.constraints import SpecialTokens
from jaxdial.search.step import Model, Progress, advance, begin
from jaxdial.search.strategies import Rules, Strategy, require_strategy


class SearchResult(NamedTuple):
    """Each context's candidates, best first. Invalid rows come last, with length 0 and -inf."""

    tokens: Array  # [B, N, L] filled with the (first) end token past the length
    lengths: Array  # [B, N] the end token not counted
    log_probs: Array  # [B, N]
    scores: Array  # [B, N]
    valid: Array  # [B, N]
    saw_nan: Array  # [B] a live hypothesis got NaN or +inf logits, and was dropped


def search(
    model: Model,
    contexts: Any,
    strategy: Strategy,
    *,
    bos: int,
    eos: int | Iterable[int],
    banned: Iterable[int] = (),
    seeds: ArrayLike = 0,
) -> SearchResult:
    """Search for replies to `contexts`, a pytree of arrays with a leading batch axis.

    Compiles once per strategy and shapes, and can be called inside `jax.jit`. For `Sample`,
    `seeds` [B] gives each context random numbers of its own; by default all get the same.
    """
    require_strategy(strategy)
    ends = _token_ids(eos if isinstance(eos, Iterable) else [eos])
    special = SpecialTokens(_token_ids([bos])[0], ends, _token_ids(banned))
    if not ends or set(ends) & set(special.banned):
        raise ValueError(f"there must be an end token, and none may be banned: eos={ends}")
    result: SearchResult = _search(model, contexts, jnp.uint32(seeds), strategy._rules(), special)
    return result


def _token_ids(tokens: Iterable[int]) -> tuple[int, ...]:
    tokens = tuple(tokens)
    if not all(isinstance(token, Integral) and 0 <= token < 2**31 for token in tokens):
        raise ValueError(f"token ids must be whole numbers from 0 up: {tokens}")
    return tuple(map(int, tokens))


@partial(jax.jit, static_argnames=("rules", "special"))
def _search(
    model: Model, contexts: Any, seeds: Array, rules: Rules, special: SpecialTokens
) -> SearchResult:
    seeds = jnp.broadcast_to(seeds, len(jax.tree.leaves(contexts)[0]))
    memory, progress = jax.vmap(partial(begin, model, rules, special))(contexts, seeds)

    # Only an end token may follow `max_length` others, so nothing stays live past that step.
    def any_live(loop: tuple[Array, Progress]) -> Array:
        return (loop[1].beams.live.log_probs > -jnp.inf).any()

    def step(loop: tuple[Array, Progress]) -> tuple[Array, Progress]:
        length, progress = loop
        return length + 1, advance(model, rules, special, memory, progress, length)

    _, progress = jax.lax.while_loop(any_live, step, (jnp.int32(0), progress))
    return jax.vmap(partial(_rank, rules, special))(progress)


def _rank(rules: Rules, special: SpecialTokens, progress: Progress) -> SearchResult:
    """Pool the iterations' ended hypotheses, best first."""
    ended = Ended(*(field.reshape(-1, *field.shape[2:]) for field in progress.beams.ended))
    ended = _take(ended, jnp.argsort(-ended.scores, stable=True))
    valid = ended.scores > -jnp.inf
    if rules.iterations > 1:
        same = (ended.tokens[:, None] == ended.tokens[None]).all(axis=-1)
        valid &= ~jnp.tril(same, -1).any(axis=-1)
        valid_first = jnp.argsort(~valid, stable=True)
        ended, valid = _take(ended, valid_first), valid[valid_first]
    return SearchResult(
        jnp.where(valid[:, None], ended.tokens, special.eos[0]),
        jnp.where(valid, ended.lengths, 0),
        jnp.where(valid, ended.log_probs, -jnp.inf),
        jnp.where(valid, ended.scores, -jnp.inf),
        valid,
        progress.saw_nan,
    )


def _take(ended: Ended, order: Array) -> Ended:
    return Ended(*(field[order] for field in ended))
