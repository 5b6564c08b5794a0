"""The fitted model of star ratings, for system i and annotator j, on a scale of 1 to 4:

    M_i ~ N(2.5, 1.75)      B_j ~ N(x_j · γ, bias²)      S_ij ~ N(M_i + B_j, noise²)
    bias ~ |N(0, 1)|        noise ~ 0.01 + |N(0, 1)|

M's prior has the mean and variance of the paper's; `confounding` explains x and γ. Given the two
spreads everything is Gaussian, so no Markov chain is needed: the spreads are drawn from their
marginal posterior on a grid, and then M and γ from their exact conditional one.

Shapes: I systems, and P parameters θ, which are M and γ in units of their priors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from jaxdial.calibration.models.evidence import (
    LEAST_NOISE,
    PRIOR_MEAN,
    PRIOR_VARIANCE,
    Evidence,
    Floats,
    Spreads,
)
from jaxdial.calibration.models.star_posterior import StarDraws
from jaxdial.support.progress import progress_bar

# A grid starts wider than any posterior, and each pass narrows it to where the density is within
# `_NEGLIGIBLE` nats of its peak. Three passes resolve the spreads of two million ratings.
_LOG_RATIO_RANGE, _LOG_EXCESS_NOISE_RANGE = (-10.0, 7.0), (-22.0, 2.0)
_POINTS, _PASSES, _NEGLIGIBLE = 48, 3, 12.0


class _Grid(NamedTuple):
    points: Floats
    log_mass: Floats


class _Quadratic(NamedTuple):
    """noise² times −2 log-likelihood is Σ (curvatures φ² + 2 slopes φ) + constant; θ = axes φ."""

    axes: Floats  # [P, P]
    curvatures: Floats  # [P]
    slopes: Floats  # [P]
    constant: float


class _Model:
    """One eigendecomposition for each ratio of bias to noise serves every size of the noise."""

    def __init__(self, evidence: Evidence, confounding_factor: Floats) -> None:
        self.evidence = evidence
        systems, contrasts = confounding_factor.shape
        # Maps from [θ, 1] to [M, −1] and to [M + γ, −1]: only an annotator's mean score sees γ.
        self.to_within = np.zeros((systems + 1, systems + contrasts + 1))
        self.to_within[:-1, :systems] = np.sqrt(PRIOR_VARIANCE) * np.eye(systems)
        self.to_within[:-1, -1], self.to_within[-1, -1] = PRIOR_MEAN, -1
        self.to_between = self.to_within.copy()
        self.to_between[:-1, systems:-1] = confounding_factor
        self.within = self.to_within.T @ evidence.within @ self.to_within

    def quadratic(self, ratio: float) -> _Quadratic:
        between = self.evidence.between_form(Spreads(1.0, ratio))
        form = self.within + self.to_between.T @ between @ self.to_between
        curvatures, axes = np.linalg.eigh(form[:-1, :-1])
        return _Quadratic(axes, np.maximum(curvatures, 0), axes.T @ form[:-1, -1], form[-1, -1])

    def noise_grid(self, ratio: float, quadratic: _Quadratic) -> _Grid:
        """The posterior of log(noise − 0.01) at this ratio, with θ integrated out."""
        ratings = self.evidence.annotators @ self.evidence.counts
        log_variances = np.log(self.evidence.variances(Spreads(1.0, ratio)))

        def log_density(log_excess: Floats) -> Floats:
            excess = np.exp(log_excess)
            noise = LEAST_NOISE + excess
            bias, variance = ratio * noise, noise[:, None] ** 2
            explained = np.sum(quadratic.slopes**2 / (variance + quadratic.curvatures), axis=1)
            misfit = (quadratic.constant - explained) / noise**2
            log_determinant = (
                2 * ratings * np.log(noise)
                + self.evidence.annotators @ log_variances
                + np.log1p(quadratic.curvatures / variance).sum(axis=1)
            )
            log_prior = log_excess + np.log(bias) - (excess**2 + bias**2) / 2
            return log_prior - (misfit + log_determinant) / 2

        return _grid(log_density, *_LOG_EXCESS_NOISE_RANGE)

    def draw(self, ratio: float, count: int, rng: np.random.Generator) -> Floats:
        """[count, 2I + 2] draws of M, γ, the noise and the bias, at this ratio."""
        quadratic = self.quadratic(ratio)
        grid = self.noise_grid(ratio, quadratic)
        noise = LEAST_NOISE + np.exp(rng.choice(grid.points, (count, 1), p=softmax(grid.log_mass)))
        precisions = quadratic.curvatures + noise**2  # times noise²
        along_axes = rng.normal(-quadratic.slopes / precisions, noise / np.sqrt(precisions))
        parameters = np.hstack([along_axes @ quadratic.axes.T, np.ones((count, 1))])
        qualities = parameters @ self.to_within[:-1].T
        confounding = parameters @ (self.to_between - self.to_within)[:-1].T
        return np.hstack([qualities, confounding, noise, ratio * noise])


def draw_fitted(evidence: Evidence, confounding_factor: Floats, count: int, seed: int) -> StarDraws:
    """Draw independently from the fitted model's posterior.

    Args:
        evidence: The ratings' sufficient statistics.
        confounding_factor: [I, K] A, where the prior of γ is N(0, A Aᵀ).
        count: The number of draws.
        seed: The same seed gives the same draws.

    Returns:
        The draws, in random order.
    """
    model, rng = _Model(evidence, confounding_factor), np.random.default_rng(seed)
    with progress_bar("fitting", (_PASSES + 1) * _POINTS, "steps", delay=2) as bar:

        def log_density(log_ratios: Floats) -> Floats:
            densities = []
            for ratio in np.exp(log_ratios):
                densities.append(
                    logsumexp(model.noise_grid(ratio, model.quadratic(ratio)).log_mass)
                )
                bar.update()
            return np.array(densities)

        grid, rows = _grid(log_density, *_LOG_RATIO_RANGE), []
        counts = rng.multinomial(count, softmax(grid.log_mass))
        for ratio, count_here in zip(np.exp(grid.points), counts, strict=True):
            if count_here:
                rows.append(model.draw(ratio, count_here, rng))
            bar.update()
    draws = rng.permutation(np.vstack(rows))
    qualities, confounding = np.hsplit(draws[:, :-2], 2)
    return StarDraws(qualities, confounding, Spreads(noise=draws[:, -2], bias=draws[:, -1]))


def _grid(log_density: Callable[[Floats], Floats], low: float, high: float) -> _Grid:
    """Even points that hold nearly all of a density's mass, with the mass at each."""
    for _ in range(_PASSES):
        points, step = np.linspace(low, high, _POINTS, retstep=True)
        densities = log_density(points)
        kept = points[densities > densities.max() - _NEGLIGIBLE]
        low, high = kept[0] - step, kept[-1] + step
    return _Grid(points, densities + np.log(step))
