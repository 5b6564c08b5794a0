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

from jaxdial.calibration.models.evidence import HIGH, LOW, PAPER_SPREADS, Evidence, Floats, Spreads
from jaxdial.calibration.models.star_posterior import StarDraws
from jaxdial.calibration.sampling.diagnostics import Diagnostics
from jaxdial.calibration.sampling.sampler import Problem, SamplerSettings, free_coordinates, sample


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


def draw_paper(
    evidence: Evidence, settings: SamplerSettings, seed: int
) -> tuple[StarDraws, Diagnostics]:
    """Sample the paper's model with NUTS.

    Args:
        evidence: The ratings' sufficient statistics.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The draws, in which γ is 0 and both spreads are 1, and the sampler's diagnostics.
    """
    centre, precision = evidence.gaussian(PAPER_SPREADS)
    data = evidence.form(PAPER_SPREADS), centre, np.linalg.cholesky(np.linalg.inv(precision))
    problem = Problem(paper_model, data, {"_M": (np.zeros_like(centre), 1.0)}, acceptance=0.8)
    draws, _, diagnostics = sample(problem, settings, seed)
    ones = np.ones(len(draws["M"]))
    return StarDraws(draws["M"], np.zeros_like(draws["M"]), Spreads(ones, ones)), diagnostics
