"""The spreads of U and T, from the residuals of a plain Bradley–Terry fit.

A strength's variance can be had in two ways. Summing the residuals by item, or by annotator, gives
the cluster-robust one, which assumes little and is noisy. The model gives

    H⁻¹ (noise + interaction² · B_Uᵀ B_U + taste² · B_Tᵀ B_T) H⁻¹

where H is the fit's Hessian, and B [cells, systems] says how a cell's effect moves its gradient.
The spreads are those at which the two agree, on average over the systems.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from jaxdial.calibration.comparisons import PlainFit, bradley_terry, information, side_is_confounded
from jaxdial.calibration.models.vote_cells import SPREAD_PRIORS, VoteCells, sum_by
from jaxdial.ratings import Preferences
from jaxdial.ratings.judged_values import Floats

_GRID = np.linspace(0.03, 2, 100) ** 2  # finest where most spreads lie
_USUAL_SPREAD = 0.3  # only weighs the systems, and counts degrees of freedom
_MOST_LEVERAGE = 0.99
_SIGNS = np.array([[1.0], [-1.0]])  # of the left and the right system in a lead


@dataclass(frozen=True)
class Residuals:
    """What a weighted Bradley–Terry `fit` leaves of the `choices`.

    Attributes:
        weights: [choices] those of the fit.
        values: [choices] the outcome less its expected value p.
        slopes: [choices] p (1 − p).
    """

    choices: Preferences
    fit: PlainFit
    weights: Floats
    values: Floats
    slopes: Floats

    @classmethod
    def of(cls, choices: Preferences, weights: Floats | None = None) -> "Residuals":
        """Fit the strengths and the side, with `weights` [choices] or else with all alike."""
        weights = np.ones(len(choices.outcome)) if weights is None else weights
        fit = bradley_terry(choices, weights, with_side=not side_is_confounded(choices))
        share = expit(fit.strengths[choices.left] - fit.strengths[choices.right] + fit.side)
        return cls(choices, fit, weights, choices.outcome - share, share * (1 - share))

    @cached_property
    def dispersion(self) -> float:
        """An outcome's variance over its slope, which ties bring below 1."""
        free = max(1 - len(self.fit.strengths) / len(self.values), 0)
        # One made-up decisive choice keeps a table of nothing but ties from looking exact.
        return float((self.values @ self.values + 0.25) / (free * self.slopes.sum() + 0.25))

    @cached_property
    def to_strengths(self) -> Floats:
        """[systems, systems + 1] turns a change of the gradient into that of the strengths."""
        return self.fit.inverse_hessian[:-1] - self.fit.inverse_hessian[:-1].mean(axis=0)

    def of_cells(self, cells: VoteCells) -> Floats:
        """BᵀB [systems + 1, systems + 1], whose last entries are for the side."""
        number = np.broadcast_to(np.arange(len(self.values)), cells.of_choice.shape)
        moves = _SIGNS * self.weights * self.slopes
        return self._gram(
            sparse.csr_array((moves.ravel(), (cells.of_choice.ravel(), number.ravel())))
        )

    def of_clusters(self, cells: VoteCells) -> Floats:
        """The cluster-robust covariance of the gradient, over the groups behind the `cells`."""
        # A system's fitted strength took up this share of what each of its cells deviates by.
        leverage = sum_by(cells.of_choice, self.weights * self.slopes)
        leverage /= sum_by(cells.system, leverage)[cells.system]
        left_over = 1 - leverage[cells.of_choice].mean(axis=0).clip(max=_MOST_LEVERAGE)
        values = self.weights * self.values / np.sqrt(left_over)
        return self._gram(sparse.csr_array((values, (cells.group, np.arange(len(values))))))

    def variances(self, of_gradient: Floats) -> Floats:
        """[systems] those of the strengths, from a covariance of the gradient."""
        return np.sum(self.to_strengths @ of_gradient * self.to_strengths, axis=1)

    def of_single_choices(self, variances: Floats) -> Floats:
        """The covariance of the gradient from independent outcomes with these `variances`."""
        return information(self.choices, self.weights**2 * variances)

    def _gram(self, sums: sparse.csr_array) -> Floats:
        count, systems = len(self.values), len(self.fit.strengths)
        columns = np.stack([self.choices.left, self.choices.right, np.full(count, systems)], axis=1)
        entries = np.tile([1.0, -1.0, 1.0], count), columns.ravel(), 3 * np.arange(count + 1)
        gradients = sums @ sparse.csr_array(entries)
        return (gradients.T @ gradients).toarray()


class VoteSpreads(NamedTuple):
    """The posterior of the spreads with these `names`, on a grid."""

    names: list[str]
    points: Floats  # [points, names]
    log_density: Floats  # [points]

    @property
    def mode(self) -> dict[str, float]:
        """The likeliest value of each. The grid's lowest stands for 0."""
        best = self.points[self.log_density.argmax()]
        return dict(zip(self.names, (best * (best > _GRID[0])).tolist(), strict=True))

    def draws(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        """[count] for each spread."""
        widths = np.log(self.points).sum(axis=1) / 2  # of the grid's steps
        drawn = rng.choice(self.points, count, p=softmax(self.log_density + widths))
        return dict(zip(self.names, drawn.T, strict=True))


def estimate_spreads(residuals: Residuals, cells: dict[str, VoteCells]) -> VoteSpreads:
    """Compare the two variances, taking the robust one for a χ² around the model's."""
    points = np.array(list(product(_GRID, repeat=len(cells))))
    slopes = residuals.slopes
    noise, seen, own = (
        residuals.variances(residuals.of_single_choices(one))
        for one in (residuals.dispersion * slopes, residuals.values**2, 2 * slopes**2)
    )

    def from_sharing(one: VoteCells) -> Floats:
        return (residuals.variances(residuals.of_cells(one)) - own).clip(0)

    # Choices by one annotator on one item share both effects, and show in both sums.
    of_both = from_sharing(VoteCells.of_both(residuals.choices)) if len(cells) > 1 else 0 * own
    log_density = np.zeros(len(points))
    for spread, (name, one) in zip(points.T, cells.items(), strict=True):
        shared, others = from_sharing(one), np.sum(points**2, axis=1) - spread**2
        importance = 1 / (noise + _USUAL_SPREAD**2 * shared)
        found = importance @ (residuals.variances(residuals.of_clusters(one)) - seen + noise)
        expected = importance @ noise + spread**2 * (importance @ shared)
        expected += others * (importance @ of_both)
        misfit = np.log(expected) + max(found, 0) / expected
        log_density -= (_freedom(residuals, one) * misfit + (spread / SPREAD_PRIORS[name]) ** 2) / 2
    return VoteSpreads(list(cells), points, log_density)


def _freedom(residuals: Residuals, cells: VoteCells) -> float:
    """Satterthwaite's, over each system's cells. The last system's follow from the others'."""
    moves = residuals.weights * residuals.slopes
    noise = residuals.dispersion * sum_by(cells.of_choice, residuals.weights * moves)
    variances = noise + (_USUAL_SPREAD * sum_by(cells.of_choice, moves)) ** 2
    effective = sum_by(cells.system, variances) ** 2 / sum_by(cells.system, variances**2)
    return float(np.mean(effective - 1) * (len(effective) - 1))
