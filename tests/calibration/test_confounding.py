"""Calibration where an annotator's generosity goes with the systems that they rate."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from examples import simulate_ratings as example
from jaxdial.calibration.methods import fit
from jaxdial.calibration.models.confounding import confounding_prior
from jaxdial.calibration.models.contrasts import find_contrasts, unevenly_assigned
from jaxdial.ratings import Request, read_ratings
from tests.calibration import simulated_scores as simulate
from tests.helpers import ROOT


def points(design, biases, rng):
    """Scores of that design from annotators with these biases, and the systems' qualities."""
    quality = rng.uniform(35, 65, design.system.max() + 1)
    scores = rng.normal(quality[design.system] + biases[design.annotator], simulate.NOISE)
    return design.ratings(scores, (0, 100)), quality


def alarm_rate(confounded, count):
    studies = (simulate.Study("points", 10, 300, 4, confounded).simulate(n) for n in range(count))
    return np.mean([find_contrasts(ratings).contradict_assumption() for ratings, _ in studies])


def crowds_gap(scores):
    """The mean of the systems that only generous annotators met, minus that of the harsh's."""
    each = round(0.4 * scores.shape[-1])
    return scores[..., -each:].mean(axis=-1) - scores[..., :each].mean(axis=-1)


@pytest.mark.parametrize("kind", simulate.KINDS)
def test_no_bias_is_left_in_a_study_of_two_crowds(kind):
    ratings, truth = simulate.Study(kind, 10, 1000, 4, confounded=True).simulate(0)
    raw = np.bincount(ratings.system, ratings.score) / np.bincount(ratings.system)
    errors = crowds_gap(fit(ratings, draws=200).scores - truth)
    assert abs(errors.mean()) < 2.5 * errors.std() < crowds_gap(raw - truth) / 3


def test_a_random_assignment_costs_little_precision():
    for ratings, _ in map(simulate.Study("flags", 50, 300, 4).simulate, range(3)):
        contrasts = find_contrasts(ratings)
        shares, factor = contrasts.within_share, confounding_prior(ratings, contrasts)
        variances = (np.linalg.pinv(contrasts.directions) @ factor).diagonal() ** 2
        precisions = shares + 1 / (1 / (1 - shares) + variances)
        assert np.mean(precisions**-0.5) < 1.04


def test_annotators_who_meet_one_system_give_the_intervals_of_a_two_sample_test():
    rng = np.random.default_rng(0)
    annotator = np.repeat(np.arange(200), 3)
    design = simulate.Design(annotator % 2, annotator)
    ratings, _ = points(design, rng.normal(0, 8, 200), rng)
    means = ratings.score.reshape(100, 2, 3).mean(axis=2)
    difference = simulate.differences(fit(ratings, "fitted", 200, 0).scores)
    assert difference.std() == pytest.approx(np.sqrt(means.var(axis=0).sum() / 100), rel=0.1)


def test_two_crowds_that_hardly_overlap_get_an_interval_as_wide_as_the_doubt():
    rng = np.random.default_rng(0)
    biases, (system, annotator, *_) = rng.normal(0, 8, 300), simulate.some_of_each(rng, 5, 300, 4)
    second_half = np.where(annotator < 2, system % 2, biases[annotator] > 0)
    design = simulate.Design(system + 5 * second_half, annotator)
    ratings, truth = points(design, biases, rng)
    errors = crowds_gap(fit(ratings, "fitted", 200, 0).scores - truth)
    assert errors.std() > 4  # under 1 if the crowds are taken to be equally generous
    assert abs(errors.mean()) < 2.5 * errors.std()


def test_the_disagreement_is_hausmans_statistic():
    rng = np.random.default_rng(0)
    annotator, system = np.repeat(np.arange(2000), 2), rng.integers(0, 2, 4000)
    mix = system.reshape(-1, 2).mean(axis=1)
    scores = rng.normal(2.5 + rng.normal(0.3 * mix, 0.5)[annotator], 0.5)
    first, second = scores.reshape(-1, 2).T
    within = ((second - first) * (system[1::2] - system[::2]))[mix == 0.5]
    (between, _), covariance = np.polyfit(mix, (first + second) / 2, 1, cov=True)
    expected = (between - within.mean()) / np.sqrt(covariance[0, 0] + within.var() / len(within))
    (found,) = find_contrasts(simulate.Design(system, annotator).ratings(scores)).disagreement
    assert abs(found) == pytest.approx(expected, rel=0.05)


def test_the_alarm_sounds_for_two_crowds_and_seldom_by_chance():
    assert alarm_rate(confounded=True, count=10) == 1
    assert alarm_rate(confounded=False, count=40) <= 0.05


@pytest.mark.parametrize("confounded", [False, True])
def test_two_crowds_show_in_the_assignment_alone(confounded):
    ratings, _ = simulate.Study("flags", 10, 300, 4, confounded).simulate(0)
    assert unevenly_assigned(ratings, find_contrasts(ratings)).sum() == int(confounded)


def test_studies_like_the_readmes_example_are_calibrated_to_their_truth():
    shipped = pd.read_csv(ROOT / "examples/simulated_ratings.csv")
    assert shipped.to_numpy().tolist() == example.simulate(0).to_numpy().tolist()
    # The truth is each system's mean stars over all annotators.
    quality, spread = np.array([*example.QUALITY.values()]), np.hypot(example.BIAS, example.NOISE)
    truth = 1 + ndtr((quality[:, None] - [1.5, 2.5, 3.5]) / spread).sum(axis=1)
    errors = []
    for seed in range(12):
        (ratings,) = read_ratings(example.simulate(seed), Request())
        scores = fit(ratings, None, 200, seed).scores.mean(axis=0)
        assert scores[0] < scores[1] < scores[2]
        errors.append(simulate.differences(scores - truth))
    np.testing.assert_allclose(np.mean(errors, axis=0), 0, atol=0.07)  # the paper's model: 0.21
