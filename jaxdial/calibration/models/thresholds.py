"""Ordered levels as Gaussian observations, by expectation propagation (Minka, 2001).

A rating has level l if its hidden score, with noise of spread 1, lies between the thresholds
c_(l−1) and c_l. Each rating is replaced by the Gaussian observation that would move the others'
prediction of it to the same mean and variance. What it says of the distance between its two
thresholds is expanded to second order.

Shapes: N ratings, C thresholds.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, ndtri

from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.models.mixed import Moments, Observations, indicators
from jaxdial.ratings.values import Indices

_BEYOND_ALL = 1e4
_LEAST_INFORMATION = 1e-9
# One step closes at most this share of a gap between thresholds, so that they stay in order.
_MOST_CLOSING = 0.7


class _Interval(NamedTuple):
    """Derivatives of log(Φ(high) − Φ(low)), each [N]."""

    slope: Floats  # as both ends fall
    curvature: Floats  # the same, twice, and negated
    lower_share: Floats  # the part of that curvature that is owed to the lower end
    gap_slope: Floats  # what is left for high − low
    gap_curvature: Floats


def first_thresholds(level: Indices, count: int) -> Floats:
    """[C] those that would give each level its share of the ratings, were there only noise."""
    counts = np.bincount(level, minlength=count + 1) + 0.5
    return np.asarray(ndtri(np.cumsum(counts)[:-1] / counts.sum()))


def step_towards(thresholds: Floats, wanted: Floats) -> Floats:
    """[C] move `thresholds` to `wanted`, or a part of the way if a gap would close."""
    closing = np.max(1 - np.diff(wanted) / np.diff(thresholds), initial=_MOST_CLOSING)
    return np.asarray(thresholds + _MOST_CLOSING / closing * (wanted - thresholds))


def observe(level: Indices, thresholds: Floats, predicted: Moments) -> Observations:
    """The Gaussian observations that stand in for ratings.

    Args:
        level: [N] each rating's level, from 0 to C.
        thresholds: [C] their present estimate, rising.
        predicted: [N] what the other ratings predict of each hidden score, without its noise.

    Returns:
        Observations of each hidden score less a point between its two thresholds. Their design,
        precision and shift are for the thresholds alone.
    """
    count, spread = len(thresholds), np.sqrt(1 + predicted.variance)
    bounds = np.concatenate([[-_BEYOND_ALL], thresholds, [_BEYOND_ALL]])
    low, high = ((bounds[end] - predicted.mean) / spread for end in (level, level + 1))
    interval = _interval(low, high)
    lower_share = np.select([level == 0, level == count], [0.0, 1.0], interval.lower_share)
    between = indicators(np.maximum(level - 1, 0), count, lower_share)
    between += indicators(np.minimum(level, count - 1), count, 1 - lower_share)
    values = predicted.mean + spread * interval.slope / interval.curvature - between @ thresholds
    variances = spread**2 / interval.curvature - predicted.variance
    slopes = np.bincount(level, interval.gap_slope / spread, count + 1)[1:-1]
    curvatures = np.bincount(level, interval.gap_curvature / spread**2, count + 1)[1:-1]
    gaps = np.diff(np.eye(count), axis=0)
    precision = gaps.T @ (curvatures[:, None] * gaps)
    shift = precision @ thresholds + gaps.T @ slopes
    return Observations(values, variances, sparse.csr_array(-between), precision, shift)


def _interval(low: Floats, high: Floats) -> _Interval:
    # Mirrored into the lower tail, where the difference loses no digits.
    near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    log_mass = near + np.log(-np.expm1(far - near)) + np.log(2 * np.pi) / 2
    at_low, at_high = (np.exp(-(end**2) / 2 - log_mass) for end in (low, high))
    slope = at_low - at_high
    curvature = np.clip(slope**2 - low * at_low + high * at_high, _LEAST_INFORMATION, 1)
    share = np.clip(at_low * (slope - low) / curvature, 0, 1)
    gap_curvature = np.maximum(at_low * (at_low - low) - share**2 * curvature, 0)
    return _Interval(slope, curvature, share, share * at_high + (1 - share) * at_low, gap_curvature)
