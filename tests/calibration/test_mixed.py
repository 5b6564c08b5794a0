"""The algebra of mixed models and of thresholds, against dense matrices and quadrature."""

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.special import ndtr
from scipy.stats import multivariate_normal, norm

from jaxdial.calibration.models import mixed, thresholds
from jaxdial.calibration.models.fixed_point import Accelerator
from jaxdial.calibration.models.mixed import Group, Layout, Marginals, Moments, Observations

COUNT, FIXED = 60, 3
SPREADS = {"noise": 0.6, "chat": 0.5, "bias": 1.1, "crowd": 0.4, "item": 0.8}


@pytest.fixture(scope="module")
def problem():
    rng, rows = np.random.default_rng(0), np.arange(COUNT)
    groups = {
        "chat": Group("chat", rows // 3),
        "bias": Group("bias", rows // 9, sparse.csr_array(rng.normal(size=(7, FIXED)))),
        "crowd": Group("crowd", rows // 27),
        "item": Group("item", rows % 7, loading=rng.uniform(0.5, 1, COUNT)),
    }
    design = sparse.csr_array(rng.normal(size=(COUNT, FIXED)))
    prior = np.eye(FIXED) + 0.3, np.zeros(FIXED)
    return groups, Observations(rng.normal(size=COUNT), rng.random(COUNT), design, *prior)


def solved(problem, nested, spreads=SPREADS):
    groups, seen = problem
    dense = [group for name, group in groups.items() if name not in nested]
    return Marginals(Layout([groups[name] for name in nested], dense, FIXED), seen, spreads)


def joint(problem, spreads):
    """The ratings' covariance, and each effect as a map from independent unit normals."""
    groups, seen = problem
    roots = [np.linalg.cholesky(np.linalg.inv(seen.precision))]
    roots += [spreads[name] * np.eye(group.size) for name, group in groups.items()]
    parts = np.split(linalg.block_diag(*roots), np.cumsum([len(root) for root in roots])[:-1])
    effects = dict(zip(["fixed", *groups], parts, strict=True))
    effects["bias"] = effects["bias"] + groups["bias"].means @ effects["fixed"]
    hidden = seen.design @ effects["fixed"]
    for name, group in groups.items():
        hidden += mixed.indicators(group.member, group.size, group.loading) @ effects[name]
    return hidden @ hidden.T + np.diag(seen.variances + spreads["noise"] ** 2), hidden, effects


def log_evidence(problem, spreads):
    return multivariate_normal(cov=joint(problem, spreads)[0]).logpdf(problem[1].values)


@pytest.mark.parametrize("nested", [(), ("chat",), ("chat", "bias"), ("chat", "bias", "crowd")])
def test_every_layout_gives_the_posterior_of_the_full_gaussian(problem, nested):
    fit, seen = solved(problem, nested), problem[1]
    covariance, hidden, effects = joint(problem, SPREADS)
    precision = np.linalg.inv(covariance)
    mean, spread = (
        hidden.T @ precision @ seen.values,
        np.eye(hidden.shape[1]) - hidden.T @ precision @ hidden,
    )
    for name in ("chat", "bias", "item"):
        expected = effects[name] @ mean, np.diag(effects[name] @ spread @ effects[name].T)
        np.testing.assert_allclose(fit.effects(name), expected, atol=1e-10)
    fixed, factor = fit.fixed
    np.testing.assert_allclose(fixed, effects["fixed"] @ mean)
    expected = effects["fixed"] @ spread @ effects["fixed"].T
    np.testing.assert_allclose(np.linalg.inv(factor @ factor.T), expected)
    noise = seen.variances + SPREADS["noise"] ** 2
    left_out = seen.values - precision @ seen.values / precision.diagonal()
    np.testing.assert_allclose(fit.left_out(), [left_out, 1 / precision.diagonal() - noise])


@pytest.mark.parametrize("nested", [(), ("chat", "bias", "crowd")])
def test_the_evidence_and_its_slopes_are_those_of_the_full_gaussian(problem, nested):
    fit, base = solved(problem, nested), log_evidence(problem, SPREADS)
    for (name, spread), slope in zip(SPREADS.items(), fit.slopes(), strict=True):
        near, far = (SPREADS | {name: spread * factor} for factor in (np.exp(1e-6), 2))
        assert slope == pytest.approx((log_evidence(problem, near) - base) / 1e-6, abs=1e-3)
        gain = solved(problem, nested, far).log_evidence - fit.log_evidence
        assert gain == pytest.approx(log_evidence(problem, far) - base)


def test_random_probes_stand_in_for_a_large_dense_system(problem, monkeypatch):
    exact = solved(problem, ()).left_out()
    monkeypatch.setattr(mixed, "_PROBED_VALUES", 0)
    probed = solved(problem, ()).left_out()
    assert 0 < np.median(np.abs(probed.variance / exact.variance - 1)) < 0.25


@pytest.mark.parametrize("level", [0, 1, 2, 3])
def test_a_stand_in_moves_the_prediction_as_the_rating_does(level):
    cuts, mean, variance = np.array([-1.0, 0.2, 2.5]), 0.7, 1.8
    seen = thresholds.observe(
        np.array([level]), cuts, Moments(np.array([mean]), np.array([variance]))
    )
    hidden, bounds = np.linspace(-15, 15, 30_001), [-np.inf, *cuts, np.inf]

    def moments(likelihood):
        weights = likelihood * norm.pdf(hidden, mean, variance**0.5)
        return np.average([hidden, hidden**2], axis=1, weights=weights)

    exact = ndtr(bounds[level + 1] - hidden) - ndtr(bounds[level] - hidden)
    stand_in = norm.pdf(hidden + seen.design @ cuts, seen.values, seen.variances**0.5)
    np.testing.assert_allclose(moments(stand_in), moments(exact), rtol=1e-6)


def test_the_stand_ins_have_the_ratings_slope_in_the_thresholds():
    rng, cuts = np.random.default_rng(0), np.array([-1.0, 0.2, 2.5])
    level, predicted = rng.integers(0, 4, 30), Moments(rng.normal(size=30), rng.random(30))

    def log_likelihood(cuts):
        bounds, spread = np.array([-np.inf, *cuts, np.inf]), np.sqrt(1 + predicted.variance)
        low, high = (ndtr((bounds[end] - predicted.mean) / spread) for end in (level, level + 1))
        return np.log(high - low).sum()

    seen = thresholds.observe(level, cuts, predicted)
    pulls = (seen.values - predicted.mean - seen.design @ cuts) / (
        seen.variances + predicted.variance
    )
    expected = [
        (log_likelihood(cuts + step) - log_likelihood(cuts)) / 1e-7 for step in 1e-7 * np.eye(3)
    ]
    np.testing.assert_allclose(
        seen.design.T @ pulls + seen.shift - seen.precision @ cuts, expected, rtol=1e-4
    )


def test_acceleration_solves_an_iteration_that_creeps_and_one_that_swings_apart():
    rates, target = np.array([0.995, -3.0, 0.5]), np.array([1.0, 0.1, -1.0])
    accelerator, point = Accelerator(np.ones(3)), np.zeros(3)
    for _ in range(25):
        point = accelerator.next_point(point, target + rates * (point - target))
    np.testing.assert_allclose(point, target, atol=1e-3)
