"""The doubt that annotators' favourite systems add, which leaving out items does not show.

A taste moves all of one annotator's answers on one system alike. Its variance is the one at which
such moves explain how much more the residuals add up by annotator than they would by chance.
"""

import numpy as np

from jaxdial.calibration.judged.fits import Fit, Matrix, one_hot
from jaxdial.ratings.judged_values import CaseAnswers, Floats
from jaxdial.ratings.values import Indices

_TINY = 1e-12
_CHANGES_AT_ONCE = 20_000


def covariance_of_tastes(fit: Fit, people: CaseAnswers) -> tuple[Floats, float]:
    """[systems, systems] that of the estimates, and its degrees of freedom."""
    systems, weights = fit.resampled.shape[1], np.bincount(people.annotator, people.weights)
    annotators = weights.sum() ** 2 / (weights @ weights)  # their effective number
    if len(weights) < 2 or systems < 2:
        return np.zeros((systems, systems)), np.inf
    # What an annotator said on one item is in the jackknife already.
    on_one_item = _numbered(people.annotator * (people.item.max() + 1) + people.item)

    def covariance(changes: Matrix) -> Floats:
        by_column, total = changes.tocsc(), np.zeros((systems, systems))
        for start in range(0, changes.shape[1], _CHANGES_AT_ONCE):
            moved = fit.moved_by_each(Matrix(by_column[:, start : start + _CHANGES_AT_ONCE]))
            total += moved @ moved.T
        return total

    def seen(group: Indices) -> Floats:
        return covariance(one_hot(group) * fit.residuals[:, None])

    def of_unit_tastes(group: Indices) -> Floats:
        cells = _numbered(group * systems + np.stack([people.system, people.rival]))
        own, rivals = (one_hot(cell, cells.max() + 1) for cell in cells)
        return covariance(own - rivals if people.side.any() else own)

    # The fit took up one annotator's worth of the tastes.
    found = _of_contrasts(seen(people.annotator)) * annotators / (annotators - 1)
    freedom = max((annotators - 1) * (systems - 1), 2)
    # An excess is never taken below 0, so chance would raise it on average, by about this much.
    by_chance = _of_contrasts(seen(on_one_item)) * (1 + (np.pi * freedom) ** -0.5)
    if found <= by_chance:
        return np.zeros((systems, systems)), np.inf
    shape = of_unit_tastes(people.annotator) - of_unit_tastes(on_one_item)
    variance = (found - by_chance) / max(_of_contrasts(shape), _TINY)
    sizes, directions = np.linalg.eigh(variance * shape)
    return (directions * sizes.clip(0)) @ directions.T, freedom


def _numbered(keys: Indices) -> Indices:
    return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)


def _of_contrasts(covariance: Floats) -> float:
    """The summed variance of the systems' distances from their mean."""
    return float(np.trace(covariance) - covariance.sum() / len(covariance))
