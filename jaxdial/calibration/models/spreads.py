"""The unknown spreads of a mixed model: their prior, their mode, and draws that allow for them.

Shapes: G spreads, F fixed effects.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats
from scipy.special import softmax

from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.models.mixed import Marginals, Solution
from jaxdial.support.progress import ProgressBar

_LONGEST_STEP = 0.7  # in the logarithm of a spread
_PROPOSAL_FREEDOM, _PROPOSAL_WIDTH = 4, 1.1


class SpreadPrior(NamedTuple):
    """p(s) ∝ exp(−s / mean − least² / 2s²): an exponential, which `least` may keep away from 0."""

    mean: float
    least: float = 0.0


class SpreadStep(NamedTuple):
    """A step of Newton's method towards the mode of the spreads' logarithms."""

    change: Floats  # [G]
    precision: Floats  # [G, G] roughly that of their posterior

    @property
    def length(self) -> float:
        """In posterior standard deviations."""
        return float(np.sqrt(self.change @ self.precision @ self.change))


class MixedDraws(NamedTuple):
    """Independent draws of the fixed effects and the spreads."""

    fixed: Floats  # [draws, F]
    spreads: dict[str, Floats]  # [draws] each


def newton_step(fit: Marginals, priors: Mapping[str, SpreadPrior]) -> SpreadStep:
    """From the spreads of `fit`."""
    spreads, slopes = np.array([*fit.spreads.values()]), fit.slopes()
    means, leasts = np.reshape([priors[name] for name in fit.spreads], (-1, 2)).T
    prior_slopes = 1 - spreads / means + (leasts / spreads) ** 2
    prior_curvatures = spreads / means + 2 * (leasts / spreads) ** 2
    # The information is that of the variances. The last term is the logarithm's own curvature.
    precision = fit.information() + np.diag(prior_curvatures + 2 * np.maximum(-slopes, 0))
    change = np.linalg.solve(precision, slopes + prior_slopes)
    longest = np.max(np.abs(change), initial=_LONGEST_STEP)
    return SpreadStep(change * _LONGEST_STEP / longest, precision)


def draw(
    mode: Marginals,
    priors: Mapping[str, SpreadPrior],
    tried: int,
    count: int,
    rng: np.random.Generator,
    bar: ProgressBar,
) -> MixedDraws:
    """Draw the spreads by importance resampling, and for each draw the fixed effects exactly.

    Args:
        mode: The solution at the spreads' mode.
        priors: Those of the spreads, by name.
        tried: How many values of the spreads to weigh. Each costs one solution.
        count: The number of draws.
        rng: The source of all that is drawn.
        bar: Is told of each solution.

    Returns:
        The draws, in random order.
    """
    names = list(mode.spreads)
    points, log_proposal = _propose(mode, priors, tried, rng)
    means, leasts = np.reshape([priors[name] for name in names], (-1, 2)).T
    log_weights = -np.sum(points / means + (leasts / points) ** 2 / 2, axis=1) - log_proposal
    posteriors = []
    for number, point in enumerate(points):
        solution = Solution(mode.layout, mode.seen, dict(zip(names, point, strict=True)))
        log_weights[number] += solution.log_evidence
        posteriors.append(solution.fixed)
        bar.update()
    counts, fixed = rng.multinomial(count, softmax(log_weights)), []
    for (mean, factor), here in zip(posteriors, counts, strict=True):
        normal = rng.normal(size=(len(mean), here))
        fixed.append(mean + linalg.solve_triangular(factor, normal, trans="T", lower=True).T)
    order = rng.permutation(count)
    spreads = np.repeat(points, counts, axis=0)[order]
    return MixedDraws(np.vstack(fixed)[order], dict(zip(names, spreads.T, strict=True)))


def _propose(
    mode: Marginals, priors: Mapping[str, SpreadPrior], count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Evenly spread points [count, G] of a t distribution around the mode, and their log density.

    It is over the spreads and not their logarithms, which have a long tail where 0 is plausible.
    """
    centre = np.array([*mode.spreads.values()])
    if not len(centre):
        return np.zeros((1, 0)), np.zeros(1)
    precision = newton_step(mode, priors).precision + np.eye(len(centre))
    root = _PROPOSAL_WIDTH * np.linalg.cholesky(np.linalg.inv(precision))
    uniform = stats.qmc.Halton(len(centre) + 1, seed=rng).random(8 * count)
    stretch = np.sqrt(_PROPOSAL_FREEDOM / stats.chi2.ppf(uniform[:, -1:], _PROPOSAL_FREEDOM))
    standard = stats.norm.ppf(uniform[:, :-1]) * stretch
    points = centre * (1 + standard @ root.T)
    kept = np.flatnonzero((points > 0).all(axis=1))[:count]
    squares = np.sum(standard[kept] ** 2, axis=1)
    return points[kept], -(_PROPOSAL_FREEDOM + len(centre)) / 2 * np.log1p(
        squares / _PROPOSAL_FREEDOM
    )
