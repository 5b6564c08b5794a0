"""The model of preferences against its definition, and its audit."""

from dataclasses import replace
from itertools import permutations

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from scipy import stats
from scipy.special import logit, softmax

import jaxdial
from jaxdial.calibration.audit.agreement import agreement, alpha
from jaxdial.calibration.audit.preferences import flaws
from jaxdial.calibration.models.many_votes import fit_many_votes
from jaxdial.calibration.models.pairwise import _cell_effects, _problem, log_likelihood
from jaxdial.calibration.models.strengths import Traits, crowd_figures
from jaxdial.calibration.pairwise_analysis import analyse_preferences
from jaxdial.ratings import make_request, read_table
from tests.calibration import simulated_votes as simulate


@pytest.fixture(autouse=True)
def _in_double_precision():
    """As the sampler runs. JAX remembers the type that a module's arrays were first traced in."""
    with jax.enable_x64(True):
        yield


def table(rows, columns=("left", "right", "winner"), **flags):
    frame = pd.DataFrame([row.split() for row in rows], columns=columns)
    return read_table(frame, make_request(**flags))[0]


def test_the_likelihood_is_davidsons_choice_by_choice():
    rng = np.random.default_rng(0)
    left, right, who, _ = pairings = simulate.pair_at_random(rng, 3, 4, 1, 90)
    outcome, quality, taste = rng.integers(0, 3, 90), rng.normal(size=3), rng.normal(size=(3, 4))
    crowd, liked = simulate.DavidsonCrowd(rng, 4), quality[:, None] + taste
    half = (crowd.care[who] * (liked[left, who] - liked[right, who]) + crowd.side[who]) / 2
    expected = np.log(softmax([-half, crowd.tie[who], half], axis=0)[outcome, range(90)]).sum()
    votes = _problem(pairings.preferences(outcome / 2), who).data
    assert len(votes.margin) < 30
    traits = Traits(crowd.care, crowd.side, np.exp(crowd.tie))
    terms = [(quality, votes.sides), (taste.ravel(), votes.groups["taste"].of_row)]
    assert jax.jit(log_likelihood)(terms, traits, votes) == pytest.approx(expected, rel=1e-5)


def test_the_coordinates_of_cells_leave_their_prior_normal():
    rng = np.random.default_rng(0)
    pairings = simulate.pair_at_random(rng, 3, 4, 1, 90)
    votes = _problem(pairings.preferences(rng.integers(0, 2, 90)), pairings.annotator).data
    system = votes.groups["taste"].system

    def effects_and_density(free, spread):
        with handlers.trace() as sites, handlers.substitute(data={"_taste": free}):
            deviations, levels = _cell_effects("taste", spread, 1.3, votes)
        return deviations + levels[system], sites["prior of the cells of taste"]["fn"].log_factor

    free = rng.normal(size=len(system))
    for spread in (0.1, 2.0):
        effects, found = jax.jit(effects_and_density)(free, spread)
        jacobian, _ = jax.jit(jax.jacfwd(effects_and_density))(free, spread)
        expected = stats.norm.logpdf(effects, 0, spread).sum() + np.linalg.slogdet(jacobian)[1]
        assert found == pytest.approx(expected)


def test_many_votes_give_the_textbook_errors_where_choices_are_independent():
    rng = np.random.default_rng(0)
    pairings = simulate.pair_at_random(rng, 2, 1, 1, 20_000)
    won = rng.random(20_000) < np.where(pairings.left == 0, 0.7, 0.3)
    result = analyse_preferences(replace(pairings.preferences(won), item=None), None, 0)
    share, (pair,) = result.systems["raw_mean"][0], result.pairs.to_dict("records")
    assert pair["difference"] == pytest.approx(logit(share), abs=1e-3)
    assert pair["sd"] == pytest.approx((20_000 * share * (1 - share)) ** -0.5, rel=0.04)
    assert "approximation" in result.signature


@pytest.mark.parametrize(("interaction", "tastes"), [(0.8, 0), (0, 0.5)])
def test_many_votes_allow_for_prompts_and_for_tastes(interaction, tastes):
    rng, errors = np.random.default_rng(0), []
    pairings = simulate.pair_at_random(rng, 8, 30, 15, 6000)
    for seed in range(20):
        choices, truth = simulate.prefer(pairings, False, interaction, tastes, rng)
        strengths = fit_many_votes(choices, 500, seed).strengths
        errors.append((strengths.mean(axis=0) - truth) / strengths.std(axis=0))
    assert np.std(errors) == pytest.approx(1, abs=0.2)


def test_one_busy_fan_does_not_decide_among_many_votes():
    rng = np.random.default_rng(0)
    annotator = np.append(np.zeros(3000, int), 1 + np.arange(6000) // 20)
    pairings = simulate.pair_at_random(rng, 2, 1, 1, 9000)._replace(annotator=annotator)
    first_wins = (annotator == 0) | (rng.random(9000) < 0.4)
    choices = replace(pairings.preferences(first_wins == (pairings.left == 0)), item=None)
    result = analyse_preferences(choices, None, 0)
    assert result.systems["raw_mean"][0] < 0.5
    assert result.pairs[["a", "clear"]].to_numpy().tolist() == [["s001", True]]


@pytest.mark.slow
def test_real_votes_that_agree_within_each_prompt_converge(reference_data):
    result = jaxdial.calibrate(reference_data / "cases/consistent_votes.csv")
    assert (result.diagnostics["divergences"], result.warnings) == (0, result.guesses)


@pytest.mark.slow
def test_a_small_lopsided_study_converges_and_has_a_winner():
    number = np.arange(36)
    pairings = simulate.Pairings(number % 2, 1 - number % 2, number // 12, number % 12)
    choices = pairings.preferences((number > 1) == (pairings.left == 0))
    result = analyse_preferences(choices, None, 0)
    assert (result.warnings, list(result.pairs["clear"])) == ([], [True])


def test_strengths_are_bradley_and_terrys_where_their_model_holds():
    quality, plain = np.array([2.0, 0.5, -0.4]), Traits(np.ones(1), np.zeros(1), np.zeros(1))
    strengths, side = jax.jit(crowd_figures)(quality, plain, np.ones(1), None)
    np.testing.assert_allclose([*strengths, side], [*(quality - quality.mean()), 0], atol=1e-4)


def test_strengths_are_those_of_the_crowds_wins_on_new_prompts():
    rng = np.random.default_rng(0)
    pairings, crowd = simulate.pair_at_random(rng, 4, 9, 1, 99), simulate.DavidsonCrowd(rng, 9)
    quality, weights = rng.normal(0, 1.5, 4), np.bincount(pairings.annotator) / 99
    replies = rng.normal(quality[:, None], 1.2, (4, 50_000))
    traits = Traits(crowd.care, crowd.side, np.exp(crowd.tie))
    found, _ = jax.jit(crowd_figures)(quality, traits, weights, 1.2)
    np.testing.assert_allclose(found, simulate.true_strengths(pairings, crowd, replies), atol=0.01)


def both_ways(*pairs):
    """Each system of each pair wins five times on either side."""
    orders = [order for pair in pairs for order in permutations(pair)]
    return [f"{a} {b} {side}" for a, b in orders for side in ("left", "right")] * 5


@pytest.mark.parametrize(
    ("rows", "finding"),
    [
        (both_ways("xy", "uv"), "2 groups that never met: ('u', 'v'), ('x', 'y')"),
        (both_ways("xy") + ["z x left", "y z right"] * 5, "won every choice: 'z'"),
        (both_ways("xy") + ["z x right", "y z left"] * 5, "lost every choice: 'z'"),
        ([*both_ways("xy", "uv"), "u x left"], "against all but each other: 'u', 'v'"),
        (["x y left", "x y right", "x z left", "x z right"] * 5, "never change sides"),
        (["x y left", "y x left"] * 5, "sorted by winner"),
        (
            [*both_ways("xy"), "x z tie"],
            "few ratings, under 10, whose scores lean on the prior: 'z'",
        ),
    ],
)
def test_each_flaw_is_found_alone(rows, finding):
    (found,) = flaws(table(rows))
    assert finding in found


def test_a_sound_study_has_no_flaws():
    assert flaws(table(both_ways("xy", "yz"))) == []


def test_alpha_is_that_of_krippendorffs_worked_example():
    """Four observers and twelve units, from "Computing Krippendorff's Alpha-Reliability" (2011)."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    rows = [
        (int(value), unit, observer)
        for observer, values in enumerate(observers)
        for unit, value in enumerate(values)
        if value != "."
    ]
    values, unit, observer = np.array(rows).T
    assert alpha(values[:, None], unit, observer) == pytest.approx(0.849, abs=5e-4)
    assert alpha(np.eye(6)[values], unit, observer) == pytest.approx(0.743, abs=5e-4)


def test_agreement_is_on_the_system_and_between_different_annotators():
    columns = ("left", "right", "winner", "rater", "item")
    same_system = ["x y left u p", "y x right v p", "x y right u q", "y x left v q"]
    assert agreement(table(same_system, columns)) == 1
    same_side = ["x y left u p", "y x left v p", "x y right u q", "y x right v q"]
    assert agreement(table(same_side, columns)) < 0
    assert agreement(table([row.replace("v", "u") for row in same_system], columns)) is None
