"""Bradley–Terry strengths at the posterior's mode, with a tie as half a win:

P(left wins) = sigmoid(M[left] − M[right] + side),   M and side normal around 0.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from jaxdial.calibration.judged.fits import (
    LEAST_ERROR_IN_STEPS,
    Fit,
    Folds,
    Matrix,
    chunks,
    one_hot,
)
from jaxdial.calibration.models.evidence import Floats
from jaxdial.ratings.judged_values import CaseAnswers
from jaxdial.ratings.values import Indices

_PRIOR_SD = 2.0
_MOST_STEPS, _LONGEST_STEP, _SETTLED = 100, 1.0, 1e-5


class Pairings(NamedTuple):
    """The different pairs and orders. `design` [pairings, systems + 1] gives their log-odds."""

    of_answer: Indices  # [N]
    design: Matrix

    @classmethod
    def of(cls, answers: CaseAnswers, systems: int, with_side: bool) -> "Pairings":
        """The last column is for the side. It is 0 throughout unless `with_side`."""
        keys = (answers.system * systems + answers.rival) * 2 + (answers.side > 0)
        _, first, of_answer = np.unique(keys, return_index=True, return_inverse=True)
        leads = one_hot(answers.system[first], systems) - one_hot(answers.rival[first], systems)
        sides = Matrix(answers.side[first, None] * float(with_side))
        return cls(of_answer, sparse.hstack([leads, sides], format="csr"))


@dataclass(frozen=True, kw_only=True)
class PreferenceFit(Fit):
    """With the log-odds of the left `side` [1 + folds], and the `shares` [1 + folds, pairings]."""

    side: Floats
    least_error_of_side: float
    shares: Floats


def fit_preferences(
    answers: CaseAnswers,
    values: Floats,
    folds: Folds,
    pairings: Pairings,
    prior_sd: float = _PRIOR_SD,
) -> PreferenceFit:
    """Fit `values` [N], which stand in for the shares of the wins in `answers`."""
    design, weights = pairings.design, answers.weights

    def sums(terms: Floats) -> Floats:
        return folds.sums(answers.item, pairings.of_answer, weights * terms, design.shape[0])

    met, won = sums(np.ones(answers.size)), sums(values)
    products = _outer_products(design)
    start, _ = _mode(design, products, met[:1], won[:1], np.zeros(design.shape[1]), prior_sd)
    parts = [
        _mode(design, products, met[part], won[part], start[0], prior_sd)
        for part in chunks(len(met), design.shape[1])
    ]
    modes, inverses = (np.concatenate(column) for column in zip(*parts, strict=True))
    inverse = inverses[0, :-1]
    weighted = design[pairings.of_answer] * weights[:, None]
    shares = expit(modes @ design.T)
    return PreferenceFit(
        resampled=modes[:, :-1],
        residuals=values - shares[0, pairings.of_answer],
        moved=lambda changes: np.einsum("ksp,kp->ks", inverses[:, :-1], sums(changes) @ design),
        moved_by_each=lambda changes: inverse @ (weighted.T @ changes),
        unseen=_centred(inverse @ inverse.T / prior_sd**2),  # what the choices leave to the prior
        least_error=_least_error(np.diag(_centred(inverse[:, :-1]))),
        side=modes[:, -1],
        least_error_of_side=float(_least_error(inverses[0, -1, -1])),
        shares=shares,
    )


def _mode(
    design: Matrix, products: Matrix, met: Floats, won: Floats, start: Floats, prior_sd: float
) -> tuple[Floats, Floats]:
    """Newton's method for several fits at once, with `met` and `won` as [fits, pairings].

    Returns:
        The modes [fits, P], and the inverses of the Hessians there [fits, P, P].
    """
    size = len(start)
    modes = np.tile(start, (len(met), 1))
    for _ in range(_MOST_STEPS):
        shares = expit(modes @ design.T)
        hessians = ((met * shares * (1 - shares)) @ products).reshape(-1, size, size)
        inverses = np.linalg.inv(hessians + np.eye(size) / prior_sd**2)
        gradients = (won - met * shares) @ design - modes / prior_sd**2
        steps = np.einsum("kpq,kq->kp", inverses, gradients)
        longest = np.abs(steps).max(axis=1, keepdims=True)
        modes += steps / np.maximum(longest / _LONGEST_STEP, 1)
        if longest.max() < _SETTLED:
            break
    return modes, inverses


def _outer_products(design: Matrix) -> Matrix:
    """[pairings, P²] each row's outer product with itself."""
    size = design.shape[1]
    rows = np.repeat(np.arange(design.shape[0]), np.diff(design.indptr))
    partners = design[rows].tocoo()
    columns = design.indices[partners.row] * size + partners.col
    values = design.data[partners.row] * partners.data
    return Matrix((values, (rows[partners.row], columns)), (design.shape[0], size**2))


def _centred(covariance: Floats) -> Floats:
    """That of strengths which sum to 0."""
    centring = np.eye(len(covariance)) - 1 / len(covariance)
    return centring @ covariance @ centring


def _least_error(variances: Floats) -> Floats:
    """One more win moves a strength by about its variance in the model."""
    return np.minimum(LEAST_ERROR_IN_STEPS * variances, np.sqrt(variances))
