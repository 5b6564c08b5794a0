"""From a star model's draws, in which the biases are integrated out, to the user's figures."""

from typing import NamedTuple

import numpy as np

from jaxdial.calibration.models.confounding import population_variance
from jaxdial.calibration.models.evidence import LOW, Floats, Spreads, annotator_means, scale_factor
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.sampling.diagnostics import Diagnostics
from jaxdial.ratings import Ratings

_DRAWS_FOR_BIASES = 1000


class StarDraws(NamedTuple):
    """Draws from a star model's posterior, on the paper's scale."""

    qualities: Floats  # [draws, systems] M
    confounding: Floats  # [draws, systems] γ
    spreads: Spreads  # [draws] each


def star_posterior(ratings: Ratings, draws: StarDraws, diagnostics: Diagnostics) -> Posterior:
    """Recover the annotators' biases, and map everything back to the ratings' scale.

    Args:
        ratings: The ratings that were fitted.
        draws: The draws of either star model.
        diagnostics: The diagnostics of those draws.

    Returns:
        The posterior, with scores, biases and spreads in points of the ratings' scale.
    """
    factor = scale_factor(ratings.scale)
    moments, bias_spread = _biases(ratings, draws)
    return Posterior(
        "star",
        ratings.scale[0] + (draws.qualities - LOW) * factor,
        moments * [[factor], [factor**2]],
        {"noise": float(draws.spreads.noise.mean() * factor), "bias": bias_spread * factor},
        diagnostics,
    )


def _biases(ratings: Ratings, draws: StarDraws) -> tuple[Floats, float]:
    """The biases' means and mean squares [2, annotators], and their spread in the population.

    Given a draw of the rest, a bias is Gaussian, between x · γ and its annotator's mean residual.
    """
    means, counts = annotator_means(ratings), np.bincount(ratings.annotator)
    chosen = range(0, len(draws.qualities), max(1, len(draws.qualities) // _DRAWS_FOR_BIASES))
    moments, spreads = np.zeros((2, len(counts))), []
    for draw in chosen:
        variance = draws.spreads.bias[draw] ** 2
        weight = variance / (variance + draws.spreads.noise[draw] ** 2 / counts)
        expected = means @ np.append(draws.confounding[draw], 0)
        residual = means @ np.append(-draws.qualities[draw], 1)
        bias = expected + weight * (residual - expected)
        moments += bias, bias**2 + variance * (1 - weight)
        spreads.append(np.sqrt(population_variance(variance, expected, bias)))
    return moments / len(chosen), float(np.mean(spreads))
