"""Systems' mean scores by generalised least squares, in the model

    score = M[system] + B[annotator] + U[item] + noise,   B and U normal around 0.

The variances only set the weights. Standard errors come from leaving out items, and so hold where
the model does not, as for flags or for systems that differ in spread.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxdial.calibration.judged.fits import (
    LEAST_ERROR_IN_STEPS,
    Fit,
    Folds,
    Matrix,
    Weighting,
    chunks,
    deviations,
    least_step,
    one_hot,
    without_each,
)
from jaxdial.calibration.models.evidence import Floats
from jaxdial.ratings.judged_values import CaseAnswers
from jaxdial.ratings.request import Scale
from jaxdial.ratings.values import Indices

# Each fold solves for all biases anew. Those of any further annotators count as noise.
MOST_ANNOTATORS = 300
_ROUNDS, _SETTLED, _RATIOS = 30, 0.01, (1e-3, 1e3)
_TINY = 1e-12


class Variances(NamedTuple):
    """That of the `noise`, and as ratios to it those of annotators' biases and items' effects."""

    noise: float
    bias_ratio: float
    item_ratio: float


@dataclass(frozen=True, kw_only=True)
class ScoreFit(Fit):
    """With each annotator's bias as a mean and a mean square [2, annotators], in points."""

    bias_moments: Floats


def fit_scores(people: CaseAnswers, values: Floats, folds: Folds, scale: Scale) -> ScoreFit:
    """Fit `values` [N], which stand in for the scores of `people` on that `scale`."""
    systems = int(people.system.max()) + 1
    place = _places_by_ratings(people.annotator)
    annotators = min(len(place), MOST_ANNOTATORS) if len(place) > 1 else 0
    parts = [one_hot(people.system), one_hot(place[people.annotator], annotators)]
    design = sparse.hstack(parts, format="csr")
    variances = _variances(design, systems, people, values)
    weighting = Weighting(people.weights, people.item, variances.item_ratio)
    normal = _normal_matrices(design, systems, people)(variances)
    by_fold = folds.spread(people.item, design)
    inverses = _inverses(normal, weighting.product(by_fold, design).tocsr(), systems)

    def moved(changes: Floats) -> Floats:
        own = (by_fold.T @ weighting.times(changes)).reshape(folds.size, -1)
        return np.einsum("ksp,kp->ks", inverses, without_each(own))

    inverse = np.linalg.inv(normal)
    solution = inverse @ (design.T @ weighting.times(values))
    biases = solution[systems:]
    step = least_step(people.value, scale)
    moments = np.repeat([[0.0], [variances.noise * variances.bias_ratio]], len(place), axis=1)
    moments[:, :annotators] = biases, biases**2 + variances.noise * np.diag(inverse)[systems:]
    least = LEAST_ERROR_IN_STEPS * step / np.bincount(place[people.annotator], people.weights)
    moments[1] = np.maximum(moments[1], moments[0] ** 2 + least**2)
    return ScoreFit(
        resampled=moved(values),
        residuals=values - design @ solution,
        moved=moved,
        moved_by_each=lambda changes: inverses[0] @ weighting.product(design, changes),
        unseen=_of_new_annotators(inverses[:, :, systems:], variances),
        unseen_freedom=max(annotators - 1, 2),
        least_error=LEAST_ERROR_IN_STEPS * step / np.bincount(people.system, people.weights),
        bias_moments=moments[:, place],
    )


def _places_by_ratings(annotator: Indices) -> Indices:
    """[annotators] 0 for the busiest, 1 for the next, and so on."""
    return np.argsort(-np.bincount(annotator), kind="stable").argsort()


def _normal_matrices(
    design: Matrix, systems: int, people: CaseAnswers
) -> Callable[[Variances], Floats]:
    """The matrix [P, P] of the normal equations, as a function of the variances."""
    weights, is_bias = people.weights, np.arange(design.shape[1]) >= systems
    weighted = design * weights[:, None]
    plain, by_item = (design.T @ weighted).toarray(), (weighted.T @ one_hot(people.item)).tocsr()

    def normal_matrix(variances: Variances) -> Floats:
        shrinkage = Weighting(weights, people.item, variances.item_ratio).shrinkage
        of_items = (by_item * shrinkage) @ by_item.T
        return plain - of_items.toarray() + np.diag(is_bias / variances.bias_ratio)

    return normal_matrix


def _variances(design: Matrix, systems: int, people: CaseAnswers, values: Floats) -> Variances:
    """Near the restricted maximum of the likelihood, by Schall's (1991) iteration.

    Each variance is the sum of its squared effects over their effective number.
    """
    weights, item, found = people.weights, people.item, Variances(1.0, 0.5, 0.5)
    per_item, normal_matrix = np.bincount(item, weights), _normal_matrices(design, systems, people)
    if np.bincount(item).max() == 1:
        found = found._replace(item_ratio=0.0)  # an item's effect is then part of the noise
    for _ in range(_ROUNDS):
        weighting = Weighting(weights, item, found.item_ratio)
        inverse = np.linalg.inv(normal_matrix(found))
        solution = inverse @ (design.T @ weighting.times(values))
        biases, residuals = solution[systems:], values - design @ solution
        effects = weighting.shrinkage * np.bincount(item, weights * residuals)
        free_biases = len(biases) - np.diag(inverse)[systems:].sum() / found.bias_ratio
        free_effects = per_item @ weighting.shrinkage
        left = max(len(values) - systems - free_biases - free_effects, 1) / len(values)
        noise = np.average((residuals - effects[item]) ** 2, weights=weights) / left + _TINY
        squares = np.array([biases @ biases, effects @ effects])
        ratios = np.clip(squares / np.maximum([free_biases, free_effects], _TINY) / noise, *_RATIOS)
        before, found = found, Variances(noise, ratios[0], ratios[1] * bool(found.item_ratio))
        if np.allclose(before, found, rtol=_SETTLED, atol=_RATIOS[0]):
            break
    return found


def _inverses(normal: Floats, own: Matrix, systems: int) -> Floats:
    """[1 + folds, systems, P] the systems' rows of the inverse of `normal` [P, P].

    `own` [folds · P, P] is each fold's part of it.
    """
    size = len(normal)
    wanted = np.eye(size)[None, :, :systems]
    found = [np.linalg.solve(normal[None], wanted)]
    for part in chunks(own.shape[0] // size, size):
        left_out = own[part.start * size : part.stop * size].toarray().reshape(-1, size, size)
        found.append(np.linalg.solve(normal - left_out, wanted))
    return np.concatenate(found).transpose(0, 2, 1)


def _of_new_annotators(inverses: Floats, variances: Variances) -> Floats:
    """[systems, systems] the covariance from these annotators' biases, as others would have others.

    `inverses` [1 + folds, systems, annotators] says how much of each bias stays in each score.
    Some of it varies from fold to fold, and so is in the jackknife already.
    """
    seen = deviations(inverses)
    squares = inverses[0] @ inverses[0].T - np.tensordot(seen, seen, ((0, 2), (0, 2)))
    sizes, directions = np.linalg.eigh(squares * variances.noise / variances.bias_ratio)
    return (directions * sizes.clip(0)) @ directions.T
