"""Which differences are clear: those that hold for all of a report's claims together.

Among 20 equal systems, about 10 of the 190 pairs have a 95% interval that leaves out 0. So all the
intervals are stretched by one factor, until they hold together in 95% of the draws. A difference
is clear if its interval still leaves out 0. With a single pair, nothing is stretched.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from jaxdial.ratings.judged_values import Floats

# With equal systems, at most this share of reports calls any difference clear.
FALSE_CLAIMS = 0.05
_TINY = 1e-12


def clear_pairs(pairs: pd.DataFrame, draws: pd.DataFrame, questions: int = 1) -> NDArray[np.bool_]:
    """Tell which differences are clear.

    Args:
        pairs: `Calibration.pairs`, of which the intervals and `p_greater` are read.
        draws: `Calibration.draws`.
        questions: How many questions the report has. They share the chance of a false claim.

    Returns:
        [pairs] whether each is clear.
    """
    if pairs.empty:
        return np.zeros(0, bool)
    if len(pairs) * questions == 1:
        return ((pairs["low"] > 0) | (pairs["high"] < 0)).to_numpy()
    risk = FALSE_CLAIMS / questions
    tail = risk / len(pairs) / 2
    difference, p_greater = pairs["difference"].to_numpy(), pairs["p_greater"].to_numpy()
    near_end = np.where(difference > 0, pairs["low"], pairs["high"])
    # Draws show heavy tails, but are too few for the far ends, where Bonferroni's bound steps in.
    stretch = max(np.quantile(_stretches(draws.to_numpy()), 1 - risk), ndtri(tail) / ndtri(0.025))
    stretched_end = difference + stretch * (near_end - difference)
    return (stretched_end * difference > 0) & (np.minimum(p_greater, 1 - p_greater) < tail)


def differences_by_system(scores: Floats) -> Iterator[Floats]:
    """For each system of `scores` [draws, systems], [later systems, draws] its lead over each."""
    by_system = np.ascontiguousarray(scores.T)
    return (by_system[one] - by_system[one + 1 :] for one in range(len(by_system) - 1))


def interval(draws: Floats) -> Floats:
    """[2, ...] the ends of the 95% interval of `draws` [..., N], as `np.quantile` gives them.

    Sorting is several times as fast, which counts among the 19,900 pairs of 200 systems.
    """
    ordered, places = np.sort(draws), np.array([0.025, 0.975]) * (draws.shape[-1] - 1)
    below, above = (ordered[..., end(places).astype(int)] for end in (np.floor, np.ceil))
    return np.moveaxis(below + places % 1 * (above - below), -1, 0)


def _stretches(scores: Floats) -> Floats:
    """[draws] how far the 95% intervals of all pairs must be stretched to hold each draw."""
    needed = np.zeros(len(scores))
    for leads in differences_by_system(scores):
        leads -= leads.mean(axis=1, keepdims=True)
        low, high = interval(leads)[..., None]
        outwards = np.maximum(leads / high.clip(min=_TINY), leads / low.clip(max=-_TINY))
        needed = np.maximum(needed, outwards.max(axis=0))
    return needed
