"""Intervals from resamples that leave out one conversation each.

Unlike a bootstrap, this never draws a reply twice, which would lower every distinct-n. It has no
seed, and its cost suits the thousand pairs of fifty systems.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_Z = 1.959964


class Sample(NamedTuple):
    """Some of the items, in the groups that are left out together.

    Attributes:
        chosen: [items], whether each is in the sample.
        groups: [items], each chosen item's group, from 0.
        size: The number of groups.
    """

    chosen: Mask
    groups: NDArray[np.intp]
    size: int

    @classmethod
    def of(cls, chosen: Mask, conversations: NDArray[np.intp]) -> "Sample":
        """The `chosen` items, grouped by the number that `conversations` gives each."""
        present = np.bincount(conversations, chosen) > 0
        return cls(chosen, (np.cumsum(present) - 1)[conversations], int(present.sum()))

    def sums(self, values: NDArray[np.number]) -> Floats:
        """[1 + groups]: the sum of `values` [items], and then that without each group."""
        own = np.bincount(self.groups[self.chosen], values[self.chosen], self.size)
        return own.sum() - np.append(0.0, own)


class Scale(NamedTuple):
    """The values that a figure can take.

    Attributes:
        counts_events: Whether it is a mean of values from 0 to 1 that are mostly at an end, so
            that the items may hold none of the events that it counts.
    """

    lowest: float = -math.inf
    highest: float = math.inf
    counts_events: bool = False

    def less(self, other: "Scale") -> "Scale":
        """The scale of such a figure less one on the `other` scale."""
        both = self.counts_events and other.counts_events
        return Scale(self.lowest - other.highest, self.highest - other.lowest, both)


class Figure(Protocol):
    """One figure of one system. `known` [items] marks the items that it covers."""

    known: Mask
    scale: Scale

    def resampled(self, sample: Sample) -> Floats:
        """[1 + groups]: its value on the sample, and then without each group."""


@dataclass
class FromSums:
    """A `Figure` that is a function of sums over the items, as a mean and BLEU are.

    Attributes:
        statistics: [statistics, items], what each item adds to each sum.
        formula: Takes sums [statistics, resamples], and returns the figure [resamples].
    """

    statistics: NDArray[np.number]
    formula: Callable[[Floats], Floats]
    known: Mask
    scale: Scale

    def resampled(self, sample: Sample) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.formula(np.array([sample.sums(row) for row in self.statistics]))


def mean_of(values: Floats, scale: Scale) -> FromSums:
    """The mean of `values` [items]. Those that are NaN are not known."""
    statistics = np.array([values, np.ones_like(values)])
    return FromSums(statistics, lambda sums: sums[0] / sums[1], ~np.isnan(values), scale)


def interval(resampled: Floats, scale: Scale) -> list[float] | None:
    """A 95% interval from what `Figure.resampled` returns, or None if there can be none.

    It is Student's t interval with the jackknife's standard error. Where the groups' influences
    are skewed, as lengths are, the side of the long tail grows by the first Cornish–Fisher term
    of a studentized mean, γ (2t² + 1) / (6 √n).
    """
    value, others = resampled[0], resampled[1:]
    n = len(others)
    if n < 2 or not np.isfinite(resampled).all():
        return None
    influences = (n - 1) * (others.mean() - others)
    spread = np.sqrt(np.mean(influences**2))
    standardized = influences / (spread or 1)
    skewness = np.mean(standardized * standardized * standardized)
    t, error = stdtrit(n - 1, 0.975), spread / math.sqrt(n - 1)
    shift = skewness * (2 * t**2 + 1) / (6 * math.sqrt(n))
    below, above = error * (t + max(-shift, 0)), error * (t + max(shift, 0))
    if scale.counts_events:
        # With no event among n items there is no spread, yet their share may reach Wilson's bound.
        least = _Z**2 / (n + _Z**2)
        below, above = max(below, least), max(above, least)
    return [float(max(value - below, scale.lowest)), float(min(value + above, scale.highest))]
