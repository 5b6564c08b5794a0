"""The paper's models against their definition, and the truth behind simulated ratings."""

import jax
import numpy as np
import pytest
from numpyro.handlers import seed, substitute
from numpyro.infer.util import potential_energy
from scipy.stats import multivariate_normal, norm

from jaxdial.calibration.methods import fit
from jaxdial.calibration.models.effects import normal_effects
from jaxdial.calibration.models.evidence import Spreads, estimate_spreads, integrate_out_biases
from tests.calibration import simulated_scores as simulate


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


@pytest.mark.slow
@pytest.mark.parametrize("flags", [False, True])
def test_intervals_of_differences_cover_the_truth(flags):
    rng = np.random.default_rng(0)
    design = simulate.some_of_each(rng, 8, 40, 4)
    studies = (simulate.from_the_paper(design, flags, rng) for _ in range(25))
    shares = [simulate.covered(fit(one, "paper", 200).scores, truth) for one, truth in studies]
    assert 0.92 <= np.mean(shares) <= 0.98


def test_the_spreads_are_estimated_without_sampling():
    ratings, _ = simulate.Study("points", 8, 400, 4).simulate(0)
    assert estimate_spreads(integrate_out_biases(ratings)) == pytest.approx((0.27, 0.24), rel=0.08)
