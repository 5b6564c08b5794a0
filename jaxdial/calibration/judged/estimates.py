"""Estimates with Student's t intervals, for the systems and for their differences."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from jaxdial.calibration.judged.fits import Fit, Folds, deviations
from jaxdial.calibration.judged.tastes import covariance_of_tastes
from jaxdial.calibration.models.evidence import Floats
from jaxdial.ratings.judged_values import CaseAnswers
from jaxdial.ratings.values import Indices


@dataclass(frozen=True)
class Estimates:
    """The systems' scores or strengths.

    Attributes:
        means: [systems].
        of_items: [systems, systems] their covariance from the draw of items.
        unseen: [systems, systems] the rest of it, with `unseen_freedom` degrees of freedom.
        ratings: [systems] how many each has.
        shares: [systems, folds] each fold's share of them.
        least_error: [systems] a floor for the standard errors.
    """

    means: Floats
    of_items: Floats
    unseen: Floats
    unseen_freedom: float
    ratings: Floats
    shares: Floats
    least_error: Floats

    @classmethod
    def of(cls, fit: Fit, resampled: Floats, people: CaseAnswers, folds: Folds) -> "Estimates":
        """From `resampled` [1 + folds, systems], which is that of `fit` or a correction of it."""
        seen = deviations(resampled)
        covariance = seen.T @ seen
        of_tastes, freedom = covariance_of_tastes(fit, people)
        unseen = fit.unseen + of_tastes, min(fit.unseen_freedom, freedom)
        lacking = fit.least_error**2 - np.diag(covariance + unseen[0])
        lacking = np.diag(lacking.clip(0))
        if people.side.any():
            # Strengths sum to 0, so what one may lack, the others have too much.
            centring = np.eye(len(lacking)) - 1 / len(lacking)
            lacking = centring @ lacking @ centring
        own = people.by_system()
        counts = folds.sums(own.item, own.system, own.weights, len(covariance))
        shares = 1 - counts[1:] / counts[0]
        return cls(
            resampled[0], covariance + lacking, *unseen, counts[0], shares.T, fit.least_error
        )

    def of_systems(self) -> pd.DataFrame:
        """A row for each system, with `mean`, `sd`, `low`, `high`, `p_greater` and `freedom`."""
        items = 1 / np.sum(self.shares**2, axis=1)
        return self._table(self.means, np.diag(self.of_items), np.diag(self.unseen), items)

    def of_differences(self, a: Indices, b: Indices) -> pd.DataFrame:
        """The same columns for each system in `a` less the one in `b`."""

        def of_pairs(matrix: Floats, sign: int = -1) -> Floats:
            return matrix[a, a] + matrix[b, b] + 2 * sign * matrix[a, b]

        parts = self.shares / self.ratings[:, None]  # each fold's part of a system's variance
        items = (1 / self.ratings[a] + 1 / self.ratings[b]) ** 2 / of_pairs(parts @ parts.T, 1)
        differences = self.means[a] - self.means[b]
        # Two systems may vary from item to item, and yet always by the same amount.
        unseen, least = of_pairs(self.unseen), np.maximum(self.least_error[a], self.least_error[b])
        seen = np.maximum(of_pairs(self.of_items), least**2 - unseen)
        return self._table(differences, seen, unseen, items)

    def draws(self, count: int, seed: int) -> Floats:
        """[count, systems] from a t distribution, for ranks and the chance of being best."""
        rng = np.random.default_rng(seed)
        freedom = np.median(self.of_systems()["freedom"])
        sizes, directions = np.linalg.eigh(self.of_items + self.unseen)
        normal = rng.standard_normal((count, len(sizes))) * np.sqrt(sizes.clip(0)) @ directions.T
        return self.means + normal / np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)

    def _table(self, means: Floats, seen: Floats, unseen: Floats, items: Floats) -> pd.DataFrame:
        """The degrees of freedom are Satterthwaite's, with the effective number of `items`."""
        variance = np.maximum(seen + unseen, np.finfo(float).tiny)
        share = (unseen / variance).clip(0, 1)
        doubt = (1 - share) ** 2 / np.maximum(items - 1, 1) + share**2 / self.unseen_freedom
        return t_table(means, np.sqrt(variance), 1 / np.maximum(doubt, 1e-6))


def t_table(means: Floats, errors: Floats, freedom: Floats) -> pd.DataFrame:
    """`mean`, `sd`, the 95% interval's `low` and `high`, `p_greater` than 0, and `freedom`."""
    margins = stdtrit(freedom, 0.975) * errors
    with np.errstate(divide="ignore", invalid="ignore"):
        greater = stdtr(freedom, means / errors)
    columns = {"mean": means, "sd": errors, "low": means - margins, "high": means + margins}
    return pd.DataFrame(columns | {"p_greater": greater, "freedom": freedom})
