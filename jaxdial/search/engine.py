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
from jaxdial.search.rules import Rules
from jaxdial.search.steering import Steering
from jaxdial.search.step import USUAL_SIZES, Model, Progress, Setup, advance, begin
from jaxdial.search.strategies import Processor, Strategy, checked_processors, require_strategy


class SearchResult(NamedTuple):
    """Each context's candidates, best first. Invalid rows come last, with length 0 and -inf.

    Attributes:
        tokens: [B, N, max_length] each reply, filled with the first end token past its length.
        lengths: [B, N] its number of tokens, the end token not counted.
        log_probs: [B, N] the model's own log-probability of the reply and its end token.
        scores: [B, N] the log-probability under the length penalty, by which the rows are ranked.
        valid: [B, N] whether the row holds a candidate.
        saw_nan: [B] whether a live hypothesis got NaN or +inf logits, and was dropped.
    """

    tokens: Array
    lengths: Array
    log_probs: Array
    scores: Array
    valid: Array
    saw_nan: Array


def search(
    model: Model,
    contexts: Any,
    strategy: Strategy,
    *,
    bos: int,
    eos: int | Iterable[int],
    banned: Iterable[int] = (),
    seeds: ArrayLike = 0,
    processors: Iterable[Processor] = (),
) -> SearchResult:
    """Search for replies to a batch of B contexts.

    It compiles once per strategy and shapes, and can be called inside `jax.jit`.

    Args:
        model: A pytree of arrays with two methods, written for one context and one hypothesis.
            `start(context, max_length)` returns `(memory, state)`, where all hypotheses share
            the memory. `step(memory, state, token, position)` returns `(logits [V], state)`.
        contexts: A pytree of arrays [B, ...]. `start` gets one row of it.
        strategy: Such as `IterativeBeam()`.
        bos: The token that `step` gets at position 0. It may be an end token too.
        eos: The token that ends a hypothesis, or several that each do.
        banned: Tokens that no reply may hold.
        seeds: For `Sample`, [B] whole numbers that give each context random numbers of its own.
            By default all contexts get the same.
        processors: JAX functions `(logits [V], tokens [max_length], length)` of one hypothesis,
            which return the logits [V] to choose by. `log_probs` stay the model's own.

    Returns:
        A `SearchResult` with N candidates for each context: 1 for `Greedy`, `n_best` for `Beam`,
        and otherwise one for each iteration, group or sample.

    Raises:
        ValueError: If a token id is out of range, or an end token is banned.
    """
    require_strategy(strategy)
    ends = _token_ids(eos if isinstance(eos, Iterable) else [eos])
    special = SpecialTokens(_token_ids([bos])[0], ends, _token_ids(banned))
    if not ends or set(ends) & set(special.banned):
        raise ValueError(f"there must be an end token, and none may be banned: eos={ends}")
    if strategy.stop or strategy.banned_words:
        raise ValueError("stop and banned_words need a tokenizer: use them with jaxdial.load")
    strategy.to_rules().check_lengths()
    steering = Steering((*strategy.processors, *checked_processors(processors)))
    # A GPU would wait for the host to choose among sizes.
    sizes = USUAL_SIZES if jax.default_backend() == "cpu" else 1
    result: SearchResult = run_rules(
        model, contexts, strategy.to_rules(), special, steering, jnp.uint32(seeds), step_sizes=sizes
    )
    return result


def _token_ids(tokens: Iterable[int]) -> tuple[int, ...]:
    tokens = tuple(tokens)
    if not all(isinstance(token, Integral) and 0 <= token < 2**31 for token in tokens):
        raise ValueError(f"token ids must be whole numbers from 0 up: {tokens}")
    return tuple(map(int, tokens))


@partial(jax.jit, static_argnames=("rules", "special", "window", "step_sizes"))
def run_rules(
    model: Model,
    contexts: Any,
    rules: Rules,
    special: SpecialTokens,
    steering: Steering,
    seeds: Array,
    prompts: Array | None = None,
    window: int | None = None,
    step_sizes: int = USUAL_SIZES,
) -> SearchResult:
    """The compiled search.

    `prompts` [B, S] are the contexts' tokens, padded with `NO_TOKEN`. A reply is cut off where it
    and its prompt have `window` tokens. The step is compiled in up to `step_sizes` sizes.
    """
    setup, count = Setup(model, rules, special, steering), len(jax.tree.leaves(contexts)[0])
    prompts = jnp.zeros((count, 0), jnp.int32) if prompts is None else prompts
    given, progress = jax.vmap(partial(begin, setup, window))(
        contexts, jnp.broadcast_to(seeds, count), prompts
    )

    # Only an end token may follow `max_length` others, so nothing stays live past that step.
    def any_live(loop: tuple[Array, Progress]) -> Array:
        return (loop[1].beams.live.log_probs > -jnp.inf).any()

    def step(loop: tuple[Array, Progress]) -> tuple[Array, Progress]:
        length, progress = loop
        return length + 1, advance(setup, given, progress, length, step_sizes)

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
