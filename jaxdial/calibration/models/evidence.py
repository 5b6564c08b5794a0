"""All that star ratings say of the systems and the two spreads, with the biases integrated out.

Given the qualities M, an annotator's n residuals have a mean with variance bias² + noise² / n,
and scatter around it with variance noise². Both sums of squares are quadratic forms in
x = [M, −1], and annotators with the same n share one. So nothing here grows with the ratings.

Scores are on the paper's scale. Shapes: I systems, G different counts of ratings per annotator.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from jaxdial.ratings import Ratings

LOW, HIGH = 1.0, 4.0
# The moments of the paper's prior of M.
PRIOR_MEAN, PRIOR_VARIANCE = (LOW + HIGH) / 2, 1 + (HIGH - LOW) ** 2 / 12
# Without a floor, ratings that fit perfectly would have no proper posterior.
LEAST_NOISE = 0.01

Floats = NDArray[Any]


class Spreads(NamedTuple):
    """The standard deviations of a rating's noise and of the annotators' biases."""

    noise: Any
    bias: Any


PAPER_SPREADS = Spreads(1.0, 1.0)


class Evidence(NamedTuple):
    """The sufficient statistics: the sums of squares within and between annotators, as forms."""

    within: Floats  # [I + 1, I + 1]
    between: Floats  # [G, I + 1, I + 1]
    counts: Floats  # [G] ratings per annotator
    annotators: Floats  # [G] how many gave that many

    def variances(self, spreads: Spreads) -> Floats:
        """[G] the variance of an annotator's mean residual, for each count of ratings."""
        return spreads.bias**2 + spreads.noise**2 / self.counts

    @property
    def repeats(self) -> Any:
        """The ratings beyond each annotator's first, which tell the noise from the bias."""
        return self.annotators @ (self.counts - 1)

    def form(self, spreads: Spreads) -> Floats:
        """[I + 1, I + 1] Q, where the log-likelihood is −xᵀQx / 2 and a term without M."""
        return self.within / spreads.noise**2 + self.between_form(spreads)

    def between_form(self, spreads: Spreads) -> Floats:
        """[I + 1, I + 1] the part of Q that comes from the annotators' mean scores."""
        return np.tensordot(1 / self.variances(spreads), self.between, 1)

    def gaussian(self, spreads: Spreads) -> tuple[Floats, Floats]:
        """The mean [I] and precision [I, I] of M's posterior, were its prior Gaussian."""
        form = self.form(spreads)
        precision = form[:-1, :-1] + np.eye(len(form) - 1) / PRIOR_VARIANCE
        return np.linalg.solve(precision, form[:-1, -1] + PRIOR_MEAN / PRIOR_VARIANCE), precision


def scale_factor(scale: tuple[float, float]) -> float:
    """One point of the paper's scale, in points of the user's."""
    return (scale[1] - scale[0]) / (HIGH - LOW)


def paper_scores(ratings: Ratings) -> Floats:
    """[ratings] the scores, mapped linearly to the paper's scale of 1 to 4."""
    return LOW + (ratings.score - ratings.scale[0]) / scale_factor(ratings.scale)


def annotator_means(ratings: Ratings) -> sparse.csr_array:
    """[annotators, I + 1]: each one's share of ratings per system, then mean score."""
    rows = np.arange(len(ratings.score))
    weights = 1 / np.bincount(ratings.annotator)[ratings.annotator]
    return sparse.csr_array((weights, (ratings.annotator, rows))) @ _design(ratings)


def _design(ratings: Ratings) -> sparse.csr_array:
    """[ratings, I + 1]: a 1 in the column of the rating's system, then its score."""
    rows = np.arange(len(ratings.score))
    chosen = sparse.csr_array((np.ones(len(rows)), (rows, ratings.system)))
    return sparse.hstack([chosen, sparse.csr_array(paper_scores(ratings)[:, None])], format="csr")


def integrate_out_biases(ratings: Ratings) -> Evidence:
    """Reduce ratings on any scale to their sufficient statistics, on the paper's scale."""
    design, means = _design(ratings), annotator_means(ratings)
    given = np.bincount(ratings.annotator)
    counts, annotators = np.unique(given, return_counts=True)
    groups = (means[given == count] for count in counts)
    between = np.stack([(group.T @ group).toarray() for group in groups])
    within = (design.T @ design).toarray() - np.tensordot(counts, between, 1)
    return Evidence(within, between, counts.astype(float), annotators.astype(float))


def estimate_spreads(evidence: Evidence) -> Spreads:
    """Estimate the two spreads without sampling.

    Args:
        evidence: The ratings' sufficient statistics.

    Returns:
        The posterior mode of their logarithms under half-normal priors, on the paper's scale.
    """

    def spreads_at(logs: Floats) -> Spreads:
        return Spreads(LEAST_NOISE + float(np.exp(logs[0])), float(np.exp(logs[1])))

    def negative_log_posterior(logs: Floats) -> float:
        spreads = spreads_at(logs)
        mean, precision = evidence.gaussian(spreads)
        x = np.append(mean, -1)
        misfit = x @ evidence.form(spreads) @ x + np.sum((mean - PRIOR_MEAN) ** 2) / PRIOR_VARIANCE
        log_determinant = (
            np.linalg.slogdet(precision)[1]
            + 2 * evidence.repeats * np.log(spreads.noise)
            + evidence.annotators @ np.log(evidence.variances(spreads))
        )
        log_prior = logs.sum() - np.exp(2 * logs).sum() / 2
        return float((misfit + log_determinant) / 2 - log_prior)

    found = optimize.minimize(negative_log_posterior, np.log([0.6, 0.5]), method="Nelder-Mead")
    return spreads_at(found.x)
