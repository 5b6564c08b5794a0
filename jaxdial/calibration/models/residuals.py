"""Keep a system's mean score right where its ratings do not have the shape that the model assumes.

Ordered levels take all systems' hidden scores to be normal, with one spread. A system that is
either excellent or useless breaks that, and the model's mean can miss its true one by 0.3 stars.
So each score gains the mean of its ratings' residuals, as in a survey's regression estimator, and
is made less certain if those are larger than the model expects.

Shapes: N ratings, I systems, C thresholds.
"""

import numpy as np
from scipy.special import ndtr

from jaxdial.calibration.models.crossed import CrossedEffects
from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.models.groups import BIAS, ITEM
from jaxdial.calibration.models.mixed import Marginals, Moments
from jaxdial.ratings import Ratings

# With this many independent ratings, a system's residuals count half. Fewer say little of a shape.
_HALF_TRUST = 10
# So does a mean residual of this many standard errors. A smaller one would mostly add noise.
_HALF_BELIEVED = 0.6
_TINY = 1e-300


def corrected(
    scores: Floats, ratings: Ratings, effects: CrossedEffects, fit: Marginals, values: Floats
) -> Floats:
    """Correct the model's scores by their residuals.

    Args:
        scores: [draws, I] the model's mean scores.
        ratings: The ratings that were fitted.
        effects: Their effects.
        fit: The solution at the spreads' mode.
        values: [C + 1] the score that each level stands for.

    Returns:
        [draws, I] scores within the ratings' scale.
    """
    hidden, weights = _hidden_scores(effects, fit)
    expected = _expected_scores(hidden, fit.fixed[0][effects.design.shape[1] :], values)
    residuals = ratings.score - expected.mean
    count, total, squares, expected_squares = (
        np.bincount(ratings.system, weights * one)
        for one in (1, residuals, residuals**2, expected.variance)
    )
    trust = count / (count + _HALF_TRUST)
    believed = total**2 / np.maximum(total**2 + _HALF_BELIEVED**2 * squares, _TINY)
    excess = np.maximum(squares / np.maximum(expected_squares, _TINY) - 1, 0)
    deviations = scores - scores.mean(axis=0)
    own = deviations - deviations.mean(axis=1, keepdims=True)
    moved = scores + trust * believed * total / count + (np.sqrt(1 + trust * excess) - 1) * own
    return np.asarray(np.clip(moved, *ratings.scale))


def _hidden_scores(effects: CrossedEffects, fit: Marginals) -> tuple[Moments, Floats]:
    """[N] each hidden score, as far as its system and the effects that all systems share tell.

    Also [N] weights, which are below 1 where ratings share one of the other effects.
    """
    groups, variances = fit.layout.nested + fit.layout.dense, effects.variances(fit.spreads)
    shared = [one for one in groups if one.name in (BIAS, ITEM) and one.loading is None]
    others = [one for one in groups if one.name not in {group.name for group in shared}]
    unknown = sum(variances[group.name] for group in others)
    in_common = sum(variances[one.name] * np.bincount(one.member)[one.member] for one in others)
    weights = np.ones(len(fit.seen.values)) * (1 + unknown) / (1 + in_common)
    mean, variance = effects.design @ fit.fixed[0][: effects.design.shape[1]], 1 + unknown
    for group in shared:
        information = np.bincount(group.member, weights / (fit.seen.variances + unknown))
        mean += fit.effects(group.name).mean[group.member]
        variance += 1 / (information + 1 / variances[group.name])[group.member]
    return Moments(mean, np.broadcast_to(variance, mean.shape)), weights


def _expected_scores(hidden: Moments, cuts: Floats, values: Floats) -> Moments:
    """[N] the mean and variance of each rating."""
    above = ndtr((hidden.mean[:, None] - cuts) / np.sqrt(hidden.variance)[:, None])
    gains = values - values[0]
    mean, square = above @ np.diff(gains), above @ np.diff(gains**2)
    return Moments(values[0] + mean, square - mean**2)
