"""The model of `crossed` for scores that are taken as they are.

Given the spreads it is a linear mixed model, whose posterior is exact.
"""

import numpy as np

from jaxdial.calibration.models.crossed import CrossedEffects, split_variance
from jaxdial.calibration.models.evidence import scale_factor
from jaxdial.calibration.models.mixed import NOISE, Marginals, Observations
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.models.spreads import SpreadStep, draw, first_spreads, newton_step
from jaxdial.ratings import Ratings
from jaxdial.support.progress import ProgressBar, progress_bar

_QUALITY_PRIOR = 4.0
_MOST_STEPS, _DAMPING = 100, 0.8
_SETTLED = 0.02  # the length of the last step, in posterior standard deviations


def fit_points(ratings: Ratings, count: int, seed: int) -> Posterior:
    """Fit the model.

    Args:
        ratings: Scores on any scale.
        count: The number of draws.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores, biases and spreads in points of the ratings' scale.
    """
    effects, centre, unit = CrossedEffects(ratings, 0), ratings.score.mean(), _unit(ratings)
    values = (ratings.score - centre) / unit
    spread = np.sqrt(split_variance(ratings, values)[1] + 1 / len(values))
    precision = effects.precision(_QUALITY_PRIOR / spread) / spread**2
    seen = Observations(values, 0 * values, effects.design, precision, np.zeros(len(precision)))
    with progress_bar("fitting", None, "steps", delay=3) as bar:
        mode, step = _mode(effects, seen, bar)
        drawn = draw(mode, step, count, np.random.default_rng(seed), bar)
    scores = centre + unit * effects.qualities(drawn.fixed)
    spreads = effects.population_spreads(mode, drawn.spreads)
    return effects.posterior("star", mode, scores, spreads, unit)


def spreads_in_points(ratings: Ratings) -> dict[str, float]:
    """The noise and the other spreads that the ratings can show, with any score taken as points."""
    return fit_points(ratings, 4000, 0).spreads


def _unit(ratings: Ratings) -> float:
    """A guess at the noise, in which the priors are given: the root of half the scores' variance.

    One more rating, a third of the scale from their mean, keeps it above 0.
    """
    count = len(ratings.score)
    squares = count * ratings.score.var() + scale_factor(ratings.scale) ** 2
    return float(np.sqrt(squares / (count + 1) / 2))


def _mode(
    effects: CrossedEffects, seen: Observations, bar: ProgressBar
) -> tuple[Marginals, SpreadStep]:
    """The solution at the spreads' mode. It only centres `draw`, so it need not be exact."""
    spreads = {NOISE: 1.0} | first_spreads(effects.layout)
    for _ in range(_MOST_STEPS):
        fit = Marginals(effects.layout, seen, spreads)
        step = newton_step(fit)
        if step.length < _SETTLED:
            break
        spreads = step.taken_from(spreads, _DAMPING)
        bar.update()
    return fit, step
