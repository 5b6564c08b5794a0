"""The comparisons among systems, each split into what is seen within and between annotators.

A contrast is a weighted difference of systems. Ratings estimate it in two independent ways: from
the scores that one annotator gave to different systems, and from the mean scores of annotators who
met different systems. The second holds only if generosity is unrelated to what one rates, so a
disagreement between the two is evidence of confounding (Hausman, 1978).

Scores of every kind are treated as numbers on the paper's scale here. Shapes: I systems,
J annotators, K contrasts.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, stats

from jaxdial.calibration.models.evidence import (
    Floats,
    Spreads,
    estimate_spreads,
    integrate_out_biases,
    paper_scores,
)
from jaxdial.ratings import Ratings

# Each of the two tests in `Contrasts.contradict_assumption` errs this often on a random assignment.
_FALSE_ALARM_RATE = 0.005
_SHUFFLES = 19
_ROUNDING_ERROR = 1e-8


class Contrasts(NamedTuple):
    """Uncorrelated contrasts that are seen both within and between annotators.

    Attributes:
        directions: [I, K] how the systems' scores move when a contrast moves by a standard error.
        within_share: [K] the share of its precision that comes from within annotators.
        disagreement: [K] the estimate within minus that between annotators, in standard errors.
        spreads: The estimates of the noise and the biases that all of this rests on.
    """

    directions: Floats
    within_share: Floats
    disagreement: Floats
    spreads: Spreads

    @property
    def contradicted(self) -> Floats:
        """[K] whether the two estimates disagree beyond chance, by Bonferroni's rule."""
        p_values = 2 * stats.norm.sf(np.abs(self.disagreement))
        return p_values * len(p_values) < _FALSE_ALARM_RATE

    def contradict_assumption(self) -> bool:
        """Whether one contrast, or all together, show generosity to depend on what one rates."""
        if not len(self.disagreement):
            return False
        p_value = stats.chi2.sf(np.sum(self.disagreement**2), len(self.disagreement))
        return bool(self.contradicted.any() or p_value < _FALSE_ALARM_RATE)


def find_contrasts(ratings: Ratings) -> Contrasts:
    """Split the comparisons among systems, and test each.

    Args:
        ratings: Scores on any scale, or flags.

    Returns:
        The contrasts, those seen least within annotators first. There are none if every annotator
        met the same mix of systems, or only one system.
    """
    evidence = integrate_out_biases(ratings)
    spreads = estimate_spreads(evidence)
    counts = _sum_by_cell(ratings, np.ones(len(ratings.score)))
    shares, directions = linalg.eigh(*_precisions(counts, spreads))
    seen_both_ways = (shares > _ROUNDING_ERROR) & (shares < 1 - _ROUNDING_ERROR)
    shares, directions = shares[seen_both_ways], directions[:, seen_both_ways]
    if not len(shares):
        return Contrasts(directions, shares, np.zeros(0), spreads)
    form = evidence.form(spreads)
    qualities = np.linalg.solve(form[:-1, :-1], form[:-1, -1])
    residuals = paper_scores(ratings) - qualities[ratings.system]
    disagreement = _disagreement(ratings, residuals, spreads, directions, shares)
    return Contrasts(directions, shares, disagreement, spreads)


def unevenly_assigned(ratings: Ratings, contrasts: Contrasts) -> Floats:
    """Find the contrasts whose two sides met more different annotators than chance would give.

    The systems are dealt out again at random, several times. An annotator's ratings of one system
    stay together, as the turns of a conversation would.

    Args:
        ratings: The ratings, of which only who rated what counts.
        contrasts: Their contrasts.

    Returns:
        [K] whether a contrast's within share is below every one that turned up by chance.
    """
    if not len(contrasts.within_share):
        return np.zeros(0, bool)
    cells = _sum_by_cell(ratings, np.ones(len(ratings.score))).tocoo()
    rng, lowest = np.random.default_rng(0), []
    for _ in range(_SHUFFLES):
        dealt = sparse.csr_array((cells.data, (cells.row, rng.permutation(cells.col))))
        # The first eigenvalue is 0. It belongs to the common level of all systems.
        lowest.append(linalg.eigvalsh(*_precisions(dealt, contrasts.spreads))[1])
    return contrasts.within_share < min(lowest) - _ROUNDING_ERROR


def _sum_by_cell(ratings: Ratings, values: Floats) -> sparse.csr_array:
    """[J, I] the sum of `values` [ratings] for each annotator and system."""
    return sparse.csr_array((values, (ratings.annotator, ratings.system)))


def _precisions(counts: sparse.csr_array, spreads: Spreads) -> tuple[Floats, Floats]:
    """[I, I] the qualities' precision within annotators and in all, from the counts [J, I]."""
    given = counts.sum(axis=1)

    def weighted_squares(weights: Floats) -> Floats:
        return (counts.T @ sparse.diags_array(weights) @ counts).toarray()

    within = (np.diag(counts.sum(axis=0)) - weighted_squares(1 / given)) / spreads.noise**2
    between = weighted_squares(1 / (given**2 * spreads.bias**2 + given * spreads.noise**2))
    return within, within + between


def _disagreement(
    ratings: Ratings, residuals: Floats, spreads: Spreads, directions: Floats, shares: Floats
) -> Floats:
    """[K] how hard the residuals pull on each contrast within annotators, in standard errors.

    People differ in their noise, and have favourites among the systems. So the variance is also
    measured with annotators as clusters, and the larger of the two counts.
    """
    given = np.bincount(ratings.annotator)[ratings.annotator]
    mean_residuals = np.bincount(ratings.annotator, residuals)[ratings.annotator] / given
    within = _sum_by_cell(ratings, (residuals - mean_residuals) / spreads.noise**2)
    between = _sum_by_cell(ratings, mean_residuals / (given * spreads.bias**2 + spreads.noise**2))
    pulls = sparse.hstack([within, between], format="csr")  # [J, 2I]
    weights = np.vstack([(1 - shares) * directions, -shares * directions])  # [2I, K]
    clustered_variance = np.sum(weights * ((pulls.T @ pulls) @ weights), axis=0)
    variance = np.maximum(clustered_variance, shares * (1 - shares))
    return pulls.sum(axis=0) @ weights / np.sqrt(variance)
