"""The unknown spreads of a mixed model: their prior, their mode, and draws that allow for them.

Shapes: G spreads, F fixed effects.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats
from scipy.special import softmax

from jaxdial.calibration.models import groups
from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.models.mixed import NOISE, Layout, Marginals, Solution
from jaxdial.support.progress import ProgressBar

_LONGEST_STEP = 0.7  # in the logarithm of a spread
_PROPOSAL_FREEDOM, _PROPOSAL_WIDTH = 4, 1.1
_FEWEST_TRIES, _MOST_TRIES, _DRAWS_PER_TRY = 32, 256, 30
_WORK_FOR_TRIES, _DENSE_ENTRIES_PER_RATING = 1e6, 30


class SpreadPrior(NamedTuple):
    """p(s) ∝ exp(−s / mean − least² / 2s²): an exponential, which `least` may keep away from 0."""

    mean: float
    least: float = 0.0


# In units of the noise, or for points of a guess at it. Without its floor, the noise of ratings
# that fit perfectly would be 0.
PRIORS = {
    NOISE: SpreadPrior(1.5, least=0.25),
    groups.BIAS: SpreadPrior(1.0),
    groups.ITEM: SpreadPrior(0.7),
    groups.INTERACTION: SpreadPrior(0.5),
    groups.CONVERSATION: SpreadPrior(0.7),
    groups.TASTE: SpreadPrior(0.3),
    groups.IMPRESSION: SpreadPrior(0.5),
}


class SpreadStep(NamedTuple):
    """A step of Newton's method towards the mode of the spreads' logarithms."""

    change: Floats  # [G]
    precision: Floats  # [G, G] roughly that of their posterior

    @property
    def length(self) -> float:
        """In posterior standard deviations."""
        return float(np.sqrt(self.change @ self.precision @ self.change))

    def taken_from(self, spreads: Mapping[str, float], share: float = 1.0) -> dict[str, float]:
        """`spreads` after that `share` of the step."""
        moved = np.array([*spreads.values()]) * np.exp(share * self.change)
        return dict(zip(spreads, moved, strict=True))


class MixedDraws(NamedTuple):
    """Independent draws of the fixed effects and the spreads."""

    fixed: Floats  # [draws, F]
    spreads: dict[str, Floats]  # [draws] each


def first_spreads(layout: Layout) -> dict[str, float]:
    """The prior median of each group's spread."""
    present = {group.name for group in layout.nested + layout.dense}
    return {name: prior.mean * np.log(2) for name, prior in PRIORS.items() if name in present}


def newton_step(fit: Marginals, further_slopes: Floats | float = 0.0) -> SpreadStep:
    """From the spreads of `fit`, where `further_slopes` [G] add to those of its log evidence."""
    spreads, slopes = np.array([*fit.spreads.values()]), fit.slopes() + further_slopes
    means, leasts = np.reshape([PRIORS[name] for name in fit.spreads], (-1, 2)).T
    prior_slopes = 1 - spreads / means + (leasts / spreads) ** 2
    prior_curvatures = spreads / means + 2 * (leasts / spreads) ** 2
    # The information is that of the variances. The last term is the logarithm's own curvature.
    precision = fit.information() + np.diag(prior_curvatures + 2 * np.maximum(-slopes, 0))
    change = np.linalg.solve(precision, slopes + prior_slopes)
    longest = np.max(np.abs(change), initial=_LONGEST_STEP)
    return SpreadStep(change * _LONGEST_STEP / longest, precision)


def draw(
    mode: Marginals,
    step: SpreadStep,
    count: int,
    rng: np.random.Generator,
    bar: ProgressBar,
    further: Callable[[Mapping[str, float]], float] = lambda _: 0.0,
) -> MixedDraws:
    """Draw the spreads by importance resampling, and for each draw the fixed effects exactly.

    Args:
        mode: The solution at the spreads' mode.
        step: Newton's step from there, for its precision.
        count: The number of draws.
        rng: The source of all that is drawn.
        bar: Is told of each value of the spreads that is tried.
        further: What adds to the log evidence of some spreads.

    Returns:
        The draws, in random order.
    """
    centre = np.array([*mode.spreads.values()])
    points, log_proposal = _propose(centre, step.precision, _tries(mode, count), rng)
    log_weights, posteriors = -log_proposal, []
    for number, point in enumerate(points):
        spreads = dict(zip(mode.spreads, point, strict=True))
        solution = Solution(mode.layout, mode.seen, spreads)
        log_weights[number] += solution.log_evidence + further(spreads) + _log_prior(spreads)
        posteriors.append(solution.fixed)
        bar.update()
    counts, fixed = rng.multinomial(count, softmax(log_weights)), []
    for (mean, factor), here in zip(posteriors, counts, strict=True):
        normal = rng.normal(size=(len(mean), here))
        fixed.append(mean + linalg.solve_triangular(factor, normal, trans="T", lower=True).T)
    order = rng.permutation(count)
    drawn = np.repeat(points, counts, axis=0)[order]
    return MixedDraws(np.vstack(fixed)[order], dict(zip(mode.spreads, drawn.T, strict=True)))


def _log_prior(spreads: Mapping[str, float]) -> float:
    priors = ((spread, PRIORS[name]) for name, spread in spreads.items())
    return -sum(spread / prior.mean + (prior.least / spread) ** 2 / 2 for spread, prior in priors)


def _tries(mode: Marginals, count: int) -> int:
    """Small studies leave the spreads vague, and their solutions are cheap, so they get more."""
    work = len(mode.seen.values) + mode.layout.width**2 / _DENSE_ENTRIES_PER_RATING
    wanted = min(_WORK_FOR_TRIES / work, count / _DRAWS_PER_TRY)
    return int(np.clip(wanted, _FEWEST_TRIES, _MOST_TRIES))


def _propose(
    centre: Floats, precision: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Evenly spread points [count, G] of a t distribution around the mode, and their log density.

    It is over the spreads and not their logarithms, which have a long tail where 0 is plausible.
    """
    if not len(centre):
        return np.zeros((1, 0)), np.zeros(1)
    root = _PROPOSAL_WIDTH * np.linalg.cholesky(np.linalg.inv(precision + np.eye(len(centre))))
    uniform = stats.qmc.Halton(len(centre) + 1, seed=rng).random(8 * count)
    stretch = np.sqrt(_PROPOSAL_FREEDOM / stats.chi2.ppf(uniform[:, -1:], _PROPOSAL_FREEDOM))
    standard = stats.norm.ppf(uniform[:, :-1]) * stretch
    points = centre * (1 + standard @ root.T)
    kept = np.flatnonzero((points > 0).all(axis=1))[:count]
    squares = np.sum(standard[kept] ** 2, axis=1)
    return points[kept], -(_PROPOSAL_FREEDOM + len(centre)) / 2 * np.log1p(
        squares / _PROPOSAL_FREEDOM
    )
