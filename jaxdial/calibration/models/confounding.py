"""How far an annotator's bias may depend on the systems that they met (Mundlak, 1978).

With x_j the shares of annotator j's ratings that went to each system,

    B_j ~ N(x_j · γ, bias²)      γ ~ N(0, Σ)

Σ = 0 takes generosity to be unrelated to what one rates. A wide Σ compares systems within
annotators only, which is always valid but wasteful, and says nothing where each annotator met one
system. So Σ is estimated from the ratings (empirical Bayes), with a variance for each contrast. One
variance for all would not do: two crowds confound one contrast, and the others would outvote it.

A contrast's variance is given as a ratio to the sampling variance of its estimate between
annotators. That estimate then keeps 1 / (1 + ratio) of its weight.
"""

import numpy as np
from scipy import stats

from jaxdial.calibration.models.contrasts import Contrasts, unevenly_assigned
from jaxdial.calibration.models.evidence import Floats
from jaxdial.ratings import Ratings

# The median of the half-Cauchy prior on the strength of confounding, and points of equal mass.
USUAL_STRENGTH = 2.0
_STRENGTHS = stats.halfcauchy.ppf((np.arange(400) + 0.5) / 400, scale=USUAL_STRENGTH)


def confounding_prior(ratings: Ratings, contrasts: Contrasts) -> Floats:
    """Choose the prior of γ.

    A contrast is suspect if the ratings contradict its estimate between annotators, or if it was
    assigned unevenly. Suspect contrasts get a wide prior. The others share one fitted strength.

    Args:
        ratings: Scores on any scale, or flags.
        contrasts: What they say within and between annotators.

    Returns:
        [systems, K] A for K contrasts, where γ ~ N(0, A Aᵀ) on the paper's scale.
    """
    shares = contrasts.within_share
    suspect = contrasts.contradicted | unevenly_assigned(ratings, contrasts)
    strength = _common_strength(shares[~suspect], contrasts.disagreement[~suspect])
    # At this ratio, one contrast could explain all differences among the annotators' means.
    widest = len(ratings.annotator_names)
    ratios = np.where(suspect, widest, np.minimum(variance_ratio(strength, shares), widest))
    return np.asarray(contrasts.directions * np.sqrt(ratios / (1 - shares)))


def variance_ratio(strength: Floats | float, within_share: Floats | float) -> Floats:
    """The ratio for a contrast that is not suspect. It is small where ratings cannot check it."""
    return np.square(strength * within_share)


def _common_strength(shares: Floats, disagreement: Floats) -> float:
    """The posterior median of the strength, given contrasts' shares [K] and disagreements [K]."""
    variances = 1 + shares * variance_ratio(_STRENGTHS[:, None], shares)
    log_likelihood = -np.sum(disagreement**2 / variances + np.log(variances), axis=1) / 2
    mass = np.cumsum(np.exp(log_likelihood - log_likelihood.max()))
    return float(_STRENGTHS[np.searchsorted(mass, mass[-1] / 2)])
