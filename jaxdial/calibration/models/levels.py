"""The model of `crossed` for ordered levels: stars, flags, and sliders that pile up at the ends.

    P(a rating is above level l) = Φ(its hidden score without the noise − c_l)

The priors of M, γ, R and the thresholds c are in units of s, the spread of one system's hidden
scores, so that they say the same of the ratings however that spread comes about. The posterior is
approximated by `propagation`, and the scores are corrected by their `residuals`.

Shapes: N ratings, I systems, C thresholds.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import ndtr, polygamma

from jaxdial.calibration.models.crossed import CrossedEffects, split_variance
from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.models.groups import BIAS
from jaxdial.calibration.models.mixed import Marginals
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.models.propagation import propagate
from jaxdial.calibration.models.residuals import corrected
from jaxdial.calibration.models.spreads import MixedDraws, draw
from jaxdial.ratings import Ratings
from jaxdial.ratings.values import Indices
from jaxdial.support.progress import progress_bar

# Φ(x) is within 0.01 of sigmoid(1.7 x).
_LOGITS_PER_UNIT = 1.7
_MOST_LEVELS = 22
_THRESHOLD_PRIOR, _WIDEST_QUALITY_PRIOR = 1.5, 5.0
_BIAS_QUANTILES, _LEADS = 25, np.linspace(-9, 9, 1801)


class Levels(NamedTuple):
    """Scores as ordered levels."""

    level: Indices  # [N]
    values: Floats  # [C + 1] the score that each level stands for, rising


def fit_levels(ratings: Ratings, model: str, count: int, seed: int) -> Posterior:
    """Fit the model.

    Args:
        ratings: Scores on any scale, or flags.
        model: What the result calls the model.
        count: The number of draws.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores on the ratings' scale, and biases and spreads in logits.
    """
    levels, rng = levels_of(ratings), np.random.default_rng(seed)
    effects = CrossedEffects(ratings, len(levels.values) - 1)
    prior = fixed_precision(ratings, effects, levels)
    with progress_bar("fitting", None, "steps", delay=3) as bar:
        fit, step, slope_in_s, settled = propagate(effects, levels.level, prior, bar)
        drawn = draw(
            fit, step, count, rng, bar, lambda at: slope_in_s * np.log(effects.hidden_spread(at))
        )
    scores = _mean_scores(effects, fit, drawn, levels)
    scores = corrected(scores, ratings, effects, fit, levels.values)
    scores = _with_unseen_levels(ratings, levels, scores, rng)
    spreads = effects.population_spreads(fit, drawn.spreads)
    posterior = effects.posterior(model, fit, scores, spreads, _LOGITS_PER_UNIT)
    return posterior._replace(settled=settled)


def levels_of(ratings: Ratings) -> Levels:
    """The scores that were given. If they are many, 20 equal steps lie between the scale's ends."""
    values = np.unique(ratings.score)
    if len(values) == 1:
        values = np.union1d(values, ratings.scale)
    if len(values) <= _MOST_LEVELS:
        return Levels(np.searchsorted(values, ratings.score), values)
    step = np.searchsorted(np.linspace(*ratings.scale, _MOST_LEVELS - 1), ratings.score)
    _, level = np.unique(step + (ratings.score >= ratings.scale[1]), return_inverse=True)
    return Levels(level, np.bincount(level, ratings.score) / np.bincount(level))


def fixed_precision(ratings: Ratings, effects: CrossedEffects, levels: Levels) -> Floats:
    """That of the fixed effects' prior, in units of s.

    M's spread is 1, which is flat in a system's share, and more if the systems plainly differ.
    """
    between, within = split_variance(ratings, levels.level)
    quality = min(np.sqrt(1 + 2 * between / max(within, 1e-9)), _WIDEST_QUALITY_PRIOR)
    of_thresholds = np.eye(len(levels.values) - 1) / (_THRESHOLD_PRIOR * quality) ** 2
    return np.asarray(linalg.block_diag(effects.precision(quality), of_thresholds))


def _mean_scores(
    effects: CrossedEffects, fit: Marginals, drawn: MixedDraws, levels: Levels
) -> Floats:
    """[draws, I] each system's mean score over all annotators, prompts and conversations."""
    spreads = effects.population_spreads(fit, _beyond_the_sample(fit, drawn.spreads))
    spread = np.reshape(effects.hidden_spread(spreads), (-1, 1))
    qualities, cuts = effects.qualities(drawn.fixed), drawn.fixed[:, effects.design.shape[1] :]
    above = _share_above(fit, float(spread.mean()))
    scores = np.full(qualities.shape, levels.values[0])
    for step, cut in zip(np.diff(levels.values), cuts.T, strict=True):
        scores += step * np.interp((qualities - cut[:, None]) / spread, _LEADS, above)
    return scores


def _beyond_the_sample(fit: Marginals, spreads: dict[str, Floats]) -> dict[str, Floats]:
    """Draws of the spreads, with only the doubt that would remain if all effects were known.

    The rest of it is about the hidden scale. M and c would stretch along with it and leave the
    scores as they are, but they are drawn from observations that are fixed at the mode.
    """
    narrowed = {}
    for group in fit.layout.nested + fit.layout.dense:
        deviations = np.log(spreads[group.name] / fit.spreads[group.name])
        remaining = np.sqrt(polygamma(1, max(group.size - 1, 1) / 2)) / 2  # as for a χ² variable
        share = remaining / max(remaining, deviations.std())
        narrowed[group.name] = fit.spreads[group.name] * np.exp(share * deviations)
    return narrowed


def _share_above(fit: Marginals, spread: float) -> Floats:
    """The share of hidden scores above a threshold that lies `_LEADS` times s below M.

    It would be Φ if the biases were normal. They keep the shape that they were found to have.
    """
    biases = np.zeros(1)
    if BIAS in fit.spreads:
        quantiles = (np.arange(_BIAS_QUANTILES) + 0.5) / _BIAS_QUANTILES
        biases = np.quantile(fit.effects(BIAS).mean, quantiles)
    biases = biases - biases.mean()
    rest = np.sqrt(max(spread**2 - biases.var(), 1))
    hidden = _LEADS[:, None] * np.hypot(rest, biases.std()) + biases
    return np.asarray(ndtr(hidden / rest).mean(axis=1))


def _with_unseen_levels(
    ratings: Ratings, levels: Levels, scores: Floats, rng: np.random.Generator
) -> Floats:
    """Leave a system whose ratings all agree at least the doubt of Jeffreys' interval.

    Its posterior is cut off on one side, which a Gaussian renders too narrow.
    """
    scores = scores.copy()
    for system, drawn in enumerate(scores.T):
        own = levels.level[ratings.system == system]
        if np.ptp(own) == 0:
            value, neighbours = levels.values[own[0]], own[0] + np.array([-1, 1])
            steps = levels.values.take(neighbours, mode="clip") - value
            doubt = rng.beta(0.5, len(own) + 0.5, (len(drawn), 2)) @ steps
            if np.quantile(np.abs(doubt), 0.975) > np.quantile(np.abs(drawn - value), 0.975):
                drawn[:] = value + doubt
    return scores
