"""The paper's model of star ratings, for system i and annotator j, on a scale of 1 to 4:

    μ_i ~ U(1, 4)      M_i ~ N(μ_i, 1)      B_j ~ N(0, 1)      S_ij ~ N(M_i + B_j, 1)

B and μ are integrated out exactly, which leaves the posterior of M as it is. The log-likelihood is
then a quadratic form in M, whose cost does not grow with the ratings. Shapes: I systems.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jax.scipy.special import log_ndtr

from jaxdial.calibration.models.evidence import (
    HIGH,
    LOW,
    PAPER_SPREADS,
    Floats,
    annotator_means,
    integrate_out_biases,
    scale_factor,
)
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.sampling.sampler import Problem, SamplerSettings, free_coordinates, sample
from jaxdial.ratings import Ratings


def paper_model(data: tuple[Floats, Floats, Floats]) -> None:
    """The model above, for NumPyro.

    Args:
        data: The likelihood's form [I + 1, I + 1]; and the rough mean [I] and Cholesky factor
            [I, I] of M's posterior, in whose coordinates NUTS moves.
    """
    form, centre, directions = data
    quality = numpyro.deterministic("M", centre + directions @ free_coordinates("_M", len(centre)))
    numpyro.factor("mu", _log_prior(quality).sum())
    x = jnp.append(quality, -1.0)
    numpyro.factor("S", -x @ form @ x / 2)


def _log_prior(quality: Array) -> Array:
    """log(Φ(M − 1) − Φ(M − 4)), mirrored about the middle so that it loses no digits."""
    off_centre, half = jnp.abs(quality - (LOW + HIGH) / 2), (HIGH - LOW) / 2
    near, far = log_ndtr(half - off_centre), log_ndtr(-half - off_centre)
    return near + jnp.log1p(-jnp.exp(far - near))


def fit_paper_star(ratings: Ratings, settings: SamplerSettings, seed: int) -> Posterior:
    """Sample the paper's model of stars with NUTS.

    Args:
        ratings: Scores on any scale, which is mapped linearly to the paper's and back.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores, biases and spreads in points of the ratings' scale.
    """
    evidence, factor = integrate_out_biases(ratings), scale_factor(ratings.scale)
    centre, precision = evidence.gaussian(PAPER_SPREADS)
    data = evidence.form(PAPER_SPREADS), centre, np.linalg.cholesky(np.linalg.inv(precision))
    problem = Problem(paper_model, data, {"_M": (np.zeros_like(centre), 1.0)}, acceptance=0.8)
    draws, _, diagnostics = sample(problem, settings, seed)
    return Posterior(
        "star",
        ratings.scale[0] + (draws["M"] - LOW) * factor,
        _bias_moments(ratings, draws["M"]) * [[factor], [factor**2]],
        {"noise": factor, "bias": factor},
        diagnostics,
        {"nuts": f"{settings.chains}x{len(draws['M']) // settings.chains}"},
    )


def _bias_moments(ratings: Ratings, qualities: Floats) -> Floats:
    """[2, annotators] the biases' means and mean squares, from `qualities` [draws, I].

    Given M, a bias is normal, around n / (n + 1) of the mean of its annotator's n residuals.
    """
    means, counts = annotator_means(ratings), np.bincount(ratings.annotator)
    shares, weight = means[:, :-1], counts / (counts + 1)
    mean = weight * (means @ np.append(-qualities.mean(axis=0), 1))
    of_qualities = (shares * (shares @ np.atleast_2d(np.cov(qualities.T)))).sum(axis=1)
    return np.stack([mean, mean**2 + 1 - weight + weight**2 * of_qualities])
