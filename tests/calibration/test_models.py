"""Each model against its definition, and against the truth behind simulated ratings."""

import jax
import numpy as np
import pytest
from numpyro.handlers import seed, substitute
from numpyro.infer.util import potential_energy
from scipy.stats import multivariate_normal, norm

from benchmarks import simulated_ratings as simulate
from benchmarks.coverage import coverage
from jaxdial.calibration.methods import fit
from jaxdial.calibration.models.effects import normal_effects
from jaxdial.calibration.models.evidence import Spreads, estimate_spreads, integrate_out_biases


def test_integrating_out_the_biases_equals_the_full_gaussian():
    rng = np.random.default_rng(0)
    annotator = np.unique(rng.integers(0, 25, 60), return_inverse=True)[1]
    design, scores = simulate.Design(rng.permutation(60) % 4, annotator), rng.uniform(1, 4, 60)
    evidence = integrate_out_biases(design.ratings(scores))
    quality, spreads = rng.uniform(1, 4, 4), Spreads(0.4, 1.3)
    covariance = 0.4**2 * np.eye(60) + 1.3**2 * (annotator[:, None] == annotator)
    x = np.append(quality, -1)
    volume = np.linalg.slogdet(2 * np.pi * covariance)[1]
    expected = multivariate_normal(quality[design.system], covariance).logpdf(scores)
    assert -(x @ evidence.form(spreads) @ x + volume) / 2 == pytest.approx(expected)


@pytest.mark.parametrize("counts", [[7.0], [1.0, 40, 3, 900]])
def test_effects_have_their_normal_prior_in_the_samplers_coordinates(counts):
    mean = np.linspace(-1, 2, len(counts))

    def effects():
        return normal_effects("B", 1.7, np.array(counts), mean).values

    def values(free):
        return substitute(seed(effects, 0), {"_B": free})()

    free = np.random.default_rng(0).normal(size=len(counts)).astype("f")
    volume = np.linalg.slogdet(jax.jit(jax.jacfwd(values))(free))[1]
    expected = norm(mean, 1.7).logpdf(jax.jit(values)(free)).sum() + volume
    found = jax.jit(lambda free: -potential_energy(effects, (), {}, {"_B": free}))(free)
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("model", ["paper", "fitted", "binary", "ordinal"])
def test_intervals_of_differences_cover_the_truth(model):
    assert 0.92 <= coverage(model, own_model=True, studies=25).mean() <= 0.98


def test_the_fitted_model_finds_the_spreads_and_the_biases():
    rng = np.random.default_rng(0)
    design, biases = simulate.some_of_each(rng, 8, 400, 4), rng.normal(0, 20, 400)
    scores = rng.normal(50 + biases[design.annotator], 10)
    ratings = design.ratings(scores, (0, 100))
    posterior = fit(ratings, "fitted", 200, 0)
    assert posterior.spreads == pytest.approx({"noise": 10, "bias": 20}, rel=0.08)
    assert estimate_spreads(integrate_out_biases(ratings)) == pytest.approx((0.3, 0.6), rel=0.08)
    mean, square = posterior.bias_moments
    assert np.std((mean - biases) / np.sqrt(square - mean**2)) == pytest.approx(1, abs=0.1)


def test_in_a_balanced_design_the_differences_do_not_move():
    rng = np.random.default_rng(0)
    ratings, _ = simulate.rounded(simulate.some_of_each(rng, 8, 40, 8), rng)
    raw = np.bincount(ratings.system, ratings.score) / 40
    calibrated = fit(ratings, "paper", 200, 0).scores.mean(axis=0)
    np.testing.assert_allclose(*map(simulate.differences, (calibrated, raw)), atol=0.04)
