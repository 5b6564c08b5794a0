"""What the fits of scores and of preferences share: weights, and a jackknife over the items.

An array of shape [1 + folds, ...] holds a value for all answers, and then without each fold.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from jaxdial.calibration.models.evidence import Floats
from jaxdial.ratings.request import Scale
from jaxdial.ratings.values import Indices

Matrix: TypeAlias = sparse.csr_array

# Each fold solves for all systems anew, so many systems get fewer folds.
_MOST_FOLDS, _MANY_SYSTEMS, _FOLDS_FOR_MANY_SYSTEMS = 400, 40, 100
_MOST_NUMBERS_AT_ONCE = 2**22
# With no event among n, their share may still be 3 / n, which is two such standard errors.
LEAST_ERROR_IN_STEPS = 1.5


class Folds(NamedTuple):
    """The groups of items that are left out in turn. `of_item` [items] numbers them from 0."""

    of_item: Indices
    size: int

    @classmethod
    def of(cls, rated: Indices, judged: Indices, systems: int) -> "Folds":
        """Each item is a fold, up to a limit. Past it, the `rated` ones are dealt out first."""
        most = _MOST_FOLDS if systems < _MANY_SYSTEMS else _FOLDS_FOR_MANY_SYSTEMS
        items = np.append(np.unique(rated), np.setdiff1d(judged, rated))
        of_item = np.zeros(items.max() + 1, np.intp)
        of_item[items] = np.arange(len(items)) % most
        return cls(of_item, min(len(items), most))

    def sums(self, item: Indices, cell: Indices, values: Floats, cells: int) -> Floats:
        """[1 + folds, cells] the sum of `values` [N] in each `cell` [N]."""
        own = np.bincount(self.of_item[item] * cells + cell, values, self.size * cells)
        return without_each(own.reshape(self.size, cells))

    def spread(self, item: Indices, design: Matrix) -> Matrix:
        """`design` [N, P] as [N, folds · P], with each row moved to the columns of its fold."""
        entries, width = design.tocoo(), design.shape[1]
        columns = self.of_item[item][entries.row] * width + entries.col
        return Matrix((entries.data, (entries.row, columns)), (len(item), self.size * width))


@dataclass
class Weighting:
    """Ω, the inverse covariance of N answers that have `weights` and an effect of their item.

    Attributes:
        weights: [N].
        item: [N].
        item_ratio: The variance of an item's effect over that of an answer's noise.
    """

    weights: Floats
    item: Indices
    item_ratio: float = 0.0

    @property
    def shrinkage(self) -> Floats:
        """[items] what turns the weighted sum of an item's residuals into its effect."""
        return self.item_ratio / (1 + self.item_ratio * np.bincount(self.item, self.weights))

    def product(self, first: Matrix, second: Matrix) -> Matrix:
        """firstᵀ Ω second, of matrices with a row for each answer."""
        weighted = second * self.weights[:, None]
        if not self.item_ratio:
            return first.T @ weighted
        by_item = one_hot(self.item).T
        sums = (by_item @ (first * self.weights[:, None])) * self.shrinkage[:, None]
        return first.T @ weighted - sums.T @ (by_item @ weighted)

    def times(self, values: Floats) -> Floats:
        """Ω `values` [N]."""
        effects = self.shrinkage * np.bincount(self.item, self.weights * values)
        return self.weights * (values - effects[self.item])


@dataclass(frozen=True, kw_only=True)
class Fit:
    """Each system's score or strength, from one value for each of people's answers.

    Attributes:
        resampled: [1 + folds, systems] the estimates.
        residuals: [N] the values less what the systems and the annotators explain.
        moved: Takes changes of the values [N], and returns those of `resampled`.
        moved_by_each: Takes changes [N, M], and returns those of the estimates [systems, M].
        unseen: [systems, systems] the covariance that leaving out items does not show.
        unseen_freedom: Its degrees of freedom.
        least_error: [systems] a floor for the standard errors, for answers that hardly vary.
    """

    resampled: Floats
    residuals: Floats
    moved: Callable[[Floats], Floats]
    moved_by_each: Callable[[Matrix], Floats]
    unseen: Floats
    unseen_freedom: float = math.inf
    least_error: Floats


def least_step(values: Floats, scale: Scale) -> float:
    """The least by which another answer could differ. Equal `values` leave that to the scale."""
    width = scale[1] - scale[0]
    return float(np.diff(np.unique(values)).min(initial=max(min(width, 1), width / 10)))


def one_hot(index: Indices, size: int | None = None) -> Matrix:
    """[N, size] with a 1 in the column `index` [N] of each row. An index past it gives no 1."""
    size = int(index.max()) + 1 if size is None else size
    rows = np.flatnonzero(index < size)
    return Matrix((np.ones(len(rows)), (rows, index[rows])), (len(index), size))


def without_each(own: Floats) -> Floats:
    """[1 + folds, ...] the total of `own` [folds, ...], and the total without each fold."""
    total = own.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - own])


def deviations(resampled: Floats) -> Floats:
    """[folds, ...] scaled so that their squares sum to the jackknife's variance."""
    others = resampled[1:]
    return (others - others.mean(axis=0)) * math.sqrt(1 - 1 / len(others))


def chunks(count: int, size: int) -> Iterator[slice]:
    """Parts of `count` matrices of `size` × `size`, which each fit into little memory."""
    step = max(_MOST_NUMBERS_AT_ONCE // size**2, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
