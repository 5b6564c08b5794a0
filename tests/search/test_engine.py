from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdial.search import (
    Beam,
    DiverseBeam,
    Greedy,
    IdeaBeam,
    IterativeBeam,
    PhraseBeam,
    Sample,
    search,
)
from tests.search.sequential import sequential_search
from tests.search.table_model import TableModel, assert_candidates

BOS, EOS = 0, 1


def random_table(seed, vocabulary):
    # So many rows that two hypotheses hardly ever add up the same numbers, and tie by rounding.
    rows = 20_011 if vocabulary < 100 else 1009
    return np.random.default_rng(seed).normal(0, 2, (rows, vocabulary)).astype(np.float32)


def random_strategies(rng, count):
    """Of one kind and shape, so that they share a program, and with all else drawn for each."""
    kind = rng.choice([Beam, IterativeBeam], p=[0.25, 0.75])
    max_length = int(rng.integers(1, 10))
    shape = {"beam_size": int(rng.integers(1, 6)), "max_length": max_length}
    shape["n_best" if kind is Beam else "iterations"] = int(rng.integers(1, 8))
    for _ in range(count):
        settings = {
            "n_best": int(rng.integers(1, 9)),
            "length_penalty": float(rng.choice([0, 0.65, 2])),
            "no_repeat_ngram_size": int(rng.integers(0, 5)),
            "min_length": int(rng.integers(0, min(max_length, 3) + 1)),
        }
        if kind is IterativeBeam:
            settings |= {name: int(rng.integers(4)) for name in ("min_distance", "shared_prefix")}
        yield kind(**settings | shape)


def assert_like_sequential(table, strategy, bos=BOS, eos=(EOS,), banned=(), contexts=range(6)):
    model = TableModel(jnp.asarray(table))
    result = search(model, jnp.array(contexts), strategy, bos=bos, eos=eos, banned=banned)
    for row, context in enumerate(contexts):
        expected = sequential_search(model.plain(context, bos), strategy, eos, banned)
        assert_candidates(result, row, expected, eos[0])
    assert not result.saw_nan.any()
    return result


@pytest.mark.parametrize("seed", range(8))
def test_random_settings_agree_with_the_sequential_search(seed):
    rng = np.random.default_rng(seed)
    table = random_table(seed, rng.choice([4, 5, 9, 30]))
    table[rng.random(table.shape) < rng.choice([0, 0.3])] = -np.inf
    eos = (1, 3) if rng.random() < 0.3 else (1,)
    bos, banned = (1, ()) if rng.random() < 0.3 else (0, (0,))
    for strategy in random_strategies(rng, 8):
        assert_like_sequential(table, strategy, bos, eos, banned)


@pytest.mark.parametrize(
    "strategy", [Beam(max_length=5), IterativeBeam(3, 4, max_length=5, iterations=5)]
)
def test_a_large_vocabulary_agrees_with_the_sequential_search(strategy):
    table = random_table(0, 1501)
    table[:, EOS] += 5
    assert_like_sequential(table, strategy, banned=(0, 1500), contexts=range(2))


@pytest.mark.parametrize(
    "strategy", [Beam(max_length=4), IterativeBeam(3, max_length=4, iterations=4)]
)
def test_ties_go_to_the_earlier_parent_then_the_lower_token(strategy):
    assert_like_sequential(np.zeros((1, 7), np.float32), strategy, contexts=[0])


@pytest.mark.parametrize(("distance", "prefix"), [(1, 1), (3, 0), (2, 3)])
def test_every_size_of_step_agrees_with_the_sequential_search(distance, prefix):
    # One context at a time, so that the rows computed shrink as its iterations stop.
    strategy = IterativeBeam(
        4, 6, max_length=12, iterations=17, min_distance=distance, shared_prefix=prefix
    )
    table = random_table(distance, 20)
    table[:, EOS] += 1.5
    for context in range(5):
        assert_like_sequential(table, strategy, contexts=[context])


def test_dead_and_repeated_rows_are_not_computed():
    rows_run = []

    class Counted(TableModel):
        def step(self, memory, state, token, position):
            jax.debug.callback(lambda _, position: rows_run.append(int(position)), token, position)
            return super().step(memory, state, token, position)

    table = random_table(0, 90)
    table[:, EOS] += 4
    search(Counted(table), jnp.arange(1), IterativeBeam(), bos=BOS, eos=EOS)
    jax.effects_barrier()
    per_step = np.bincount(rows_run).tolist()
    assert per_step[:3] == [5, 5, 75]
    assert per_step[-1] <= 19


def test_a_fully_blocked_search_returns_nothing():
    strategy = IterativeBeam(2, no_repeat_ngram_size=1, min_length=3, max_length=6, iterations=3)
    result = assert_like_sequential(random_table(0, 4), strategy, banned=(0,))
    assert not result.valid.any()


def test_nan_is_reported_for_its_own_context_alone():
    table = np.zeros((11, 4), np.float32)
    table[:, EOS] = 9
    table[7] = np.nan  # the first row that context 0 reads
    result = search(TableModel(table), jnp.array([0, 1]), Greedy(4), bos=BOS, eos=EOS)
    assert result.saw_nan.tolist() == [True, False]
    assert result.valid.tolist() == [[False], [True]]


class PoisonedAfterTheEnd(NamedTuple):
    inner: TableModel

    def start(self, context, max_length):
        return self.inner.start(context, max_length)

    def step(self, memory, state, token, position):
        logits, state = self.inner.step(memory, state, token, position)
        return jnp.where(token == EOS, jnp.nan, logits), state


def test_an_ended_hypothesis_is_never_extended():
    plain = TableModel(random_table(1, 5))
    strategy = IterativeBeam(iterations=4, max_length=8)
    result = search(PoisonedAfterTheEnd(plain), jnp.arange(1), strategy, bos=BOS, eos=EOS)
    assert not result.saw_nan.any()
    expected = sequential_search(plain.plain(0, BOS), strategy, (EOS,), ())
    assert_candidates(result, 0, expected, EOS)


class Counting(NamedTuple):
    """Says token `position` + 2 until `context["stop"]`. Its memory has a telltale size."""

    weight: Any

    def start(self, context, max_length):
        return {"stop": context["stop"], "shared": jnp.full(977, context["stop"], float)}, ()

    def step(self, memory, state, token, position):
        wanted = jnp.where(position < memory["stop"], position + 2, EOS)
        offset = (jnp.full(977, token, float) @ memory["shared"]) * 0
        return self.weight * (jnp.arange(12) == wanted) + offset, state


def test_pytree_contexts_positions_and_use_inside_jit():
    run = jax.jit(lambda model, contexts: search(model, contexts, Greedy(5), bos=BOS, eos=EOS))
    result = run(Counting(jnp.float32(9)), {"stop": jnp.array([0, 3, 9])})
    assert result.tokens[:, 0].tolist() == [[1] * 5, [2, 3, 4, 1, 1], [2, 3, 4, 5, 6]]


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def test_one_program_in_which_the_memory_is_not_copied_per_hypothesis():
    traced = jax.make_jaxpr(lambda m, c: search(m, c, IterativeBeam(), bos=BOS, eos=EOS))
    program = traced(Counting(jnp.float32(9)), {"stop": jnp.array([2, 3])})
    found = list(equations(program.jaxpr))
    assert not any("callback" in equation.primitive.name for equation in found)
    products = [e for e in found if e.primitive.name == "dot_general"]
    assert products
    for product in products:
        # One operand is made of each hypothesis's token. The other is the memory of two contexts.
        assert min(operand.aval.size for operand in product.invars) == 2 * 977


@pytest.mark.parametrize(
    ("strategy", "sweep"),
    [
        (Sample(2), {"seed": 7, "temperature": 2, "top_k": 3, "top_p": 0.5, "min_p": 0.2}),
        (IdeaBeam(2), {"idea_penalty": 0, "min_p": 0, "idea_min_p": 1, "certainty": 1}),
        (PhraseBeam(2), {"phrase_penalty": 0, "min_p": 0}),
        (DiverseBeam(1, groups=2), {"diversity_penalty": 9, "n_best": 2}),
        (IterativeBeam(1, iterations=2), {"min_distance": 3, "shared_prefix": 0, "n_best": 1}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_only_a_shape_makes_a_new_program(strategy, sweep):
    traces = []

    class Traced(TableModel):
        def start(self, context, max_length):
            traces.append(max_length)
            return super().start(context, max_length)

    def trace(**changes):
        table, changed = random_table(0, 4), replace(strategy, **changes)
        jax.eval_shape(lambda: search(Traced(table), jnp.arange(1), changed, bos=0, eos=[1]))

    shared = {"length_penalty": 2, "no_repeat_ngram_size": 2, "min_length": 0}
    trace()
    for name, value in (sweep | shared | {"repetition_penalty": 1.5}).items():
        trace(**{name: value})
    trace(max_length=9)
    assert traces == [strategy.max_length, 9]


@pytest.mark.parametrize(
    "tokens",
    [
        {"eos": 4},
        {"bos": 4},
        {"banned": (4,)},
        {"bos": -1},
        {"banned": (1,)},
        {"eos": ()},
        {"eos": 1.5},
    ],
)
def test_senseless_tokens_are_refused(tokens):
    with pytest.raises(ValueError, match="token"):
        search(
            TableModel(np.zeros((3, 4))), jnp.arange(1), Greedy(), **{"bos": 0, "eos": 1} | tokens
        )


@pytest.mark.parametrize(
    "settings",
    [
        {"beam_size": 0},
        {"beam_size": 2.5},
        {"beam_size": True},
        {"n_best": 0},
        {"iterations": 0},
        {"iterations": 1000},
        {"min_length": 41, "max_length": 40},
        {"max_length": 10**6},
        {"length_penalty": float("nan")},
        {"no_repeat_ngram_size": -1},
        {"min_distance": -1},
        {"shared_prefix": -1},
    ],
)
def test_senseless_settings_are_refused_by_name(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        IterativeBeam(**settings)
