"""Expectation propagation for ordered levels: the search for its fixed point.

`thresholds` replaces the ratings by Gaussian observations. Those are improved together with the
thresholds and the spreads, until all agree. s is the spread of one system's hidden scores.

Shapes: N ratings, F fixed effects, of which the last C are thresholds.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from jaxdial.calibration.models import thresholds
from jaxdial.calibration.models.crossed import CrossedEffects
from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.models.fixed_point import Accelerator
from jaxdial.calibration.models.mixed import Marginals, Moments
from jaxdial.calibration.models.spreads import SpreadStep, first_spreads, newton_step
from jaxdial.ratings.values import Indices
from jaxdial.support.progress import ProgressBar

_MOST_STEPS = 200
_SETTLED = 0.01  # the length of the last step, roughly in posterior standard deviations


class FixedPoint(NamedTuple):
    """The model solved with the last observations, at the spreads' mode if it `settled`."""

    fit: Marginals
    step: SpreadStep
    slope_in_s: float  # that of the log posterior in log s, through the fixed effects' prior
    settled: bool


class _Guess(NamedTuple):
    """What one step starts from."""

    spreads: dict[str, float]
    cuts: Floats  # [C]
    predicted: Moments  # [N] each hidden score without its noise, by the other ratings


def propagate(
    effects: CrossedEffects, level: Indices, prior: Floats, bar: ProgressBar
) -> FixedPoint:
    """Iterate until nothing moves.

    Args:
        effects: Those of the ratings, with room for C thresholds.
        level: [N] each rating's level, from 0 to C.
        prior: [F, F] the precision of the fixed effects' prior, in units of s.
        bar: Is told of each step.
    """
    spreads, count = first_spreads(effects.layout), len(level)
    spread = effects.hidden_spread(spreads)
    cuts = spread * thresholds.first_thresholds(level, len(prior) - effects.design.shape[1])
    guess = _Guess(spreads, cuts, Moments(np.zeros(count), np.full(count, spread**2 - 1)))
    # Each spread counts as much as all thresholds together, or as all predictions.
    weights = np.repeat([1, 1 / len(cuts), 1 / count], [len(spreads), len(cuts), 2 * count])
    accelerator = Accelerator(np.sqrt(weights))
    for _ in range(_MOST_STEPS):
        found, improved = _step(effects, level, prior, guess)
        if found.settled:
            break
        spread = effects.hidden_spread(guess.spreads)
        point = accelerator.next_point(_packed(guess, spread), _packed(improved, spread))
        guess = _unpacked(effects, point, like=guess)
        bar.update()
    return found


def _step(
    effects: CrossedEffects, level: Indices, prior: Floats, guess: _Guess
) -> tuple[FixedPoint, _Guess]:
    """Solve the model with the observations that `guess` implies, and improve on it."""
    spreads, cuts, predicted = guess
    own, first_cut = thresholds.observe(level, cuts, predicted), effects.design.shape[1]
    variance = effects.hidden_spread(spreads) ** 2
    seen = own._replace(
        design=sparse.hstack([effects.design, own.design], "csr"),
        precision=prior / variance + np.pad(own.precision, (first_cut, 0)),
        shift=np.pad(own.shift, (first_cut, 0)),
    )
    fit = Marginals(effects.layout, seen, spreads)
    fixed, factor = fit.fixed
    squares = np.outer(fixed, fixed) + linalg.cho_solve((factor, True), np.eye(len(fixed)))
    slope_in_s = float(np.sum(prior * squares) / variance - len(fixed))
    shares = np.array([*effects.variances(spreads).values()]) / variance
    step, left_out = newton_step(fit, slope_in_s * shares), fit.left_out()
    improved = _Guess(
        step.taken_from(spreads),
        thresholds.step_towards(cuts, fixed[first_cut:]),
        Moments(left_out.mean - own.design @ fixed[first_cut:], left_out.variance),
    )
    moved = _distance(guess, improved, variance, len(level) / len(fixed))
    return FixedPoint(fit, step, slope_in_s, max(step.length, moved) < _SETTLED), improved


def _distance(old: _Guess, new: _Guess, variance: float, ratings_per_effect: float) -> float:
    """How far the thresholds and the predictions moved, where `variance` is s²."""
    squares = np.mean((new.predicted.mean - old.predicted.mean) ** 2)
    squares += np.sum((new.cuts - old.cuts) ** 2)
    of_variances = np.mean((new.predicted.variance - old.predicted.variance) ** 2) / variance**2
    return float(np.sqrt(max(squares / variance * ratings_per_effect, of_variances)))


def _packed(guess: _Guess, spread: float) -> Floats:
    """Free of constraints, and in units of s, so that all else keeps up when a spread grows."""
    spreads, cuts, (mean, variance) = guess
    parts = [cuts[:1] / spread, np.log(np.diff(cuts) / spread), mean / spread]
    return np.concatenate([np.log([*spreads.values()]), *parts, np.log((1 + variance) / spread**2)])


def _unpacked(effects: CrossedEffects, point: Floats, like: _Guess) -> _Guess:
    ends = np.cumsum([len(like.spreads), 1, len(like.cuts) - 1, len(like.predicted.mean)])
    log_spreads, first_cut, log_gaps, mean, log_variance = np.split(point, ends)
    spreads = dict(zip(like.spreads, np.exp(log_spreads), strict=True))
    spread = effects.hidden_spread(spreads)
    cuts = spread * np.cumsum(np.append(first_cut, np.exp(log_gaps)))
    variance = np.maximum(spread**2 * np.exp(log_variance) - 1, 0)
    return _Guess(spreads, cuts, Moments(spread * mean, variance))
