"""The model of star ratings, for system i and annotator j, on a scale of 1 to 4:

    μ_i ~ U(1, 4)      M_i ~ N(μ_i, 1)      B_j ~ N(0, bias²)      S_ij ~ N(M_i + B_j, noise²)

The paper fixes both spreads at 1, and the fitted model gives each a half-normal prior. B and μ
are integrated out exactly, which leaves the posterior of M as it is.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import log_ndtr

from jaxdial.calibration import evidence as stars
from jaxdial.calibration.evidence import HIGH, LEAST_NOISE, LOW, Evidence, Floats, Spreads
from jaxdial.calibration.posterior import Posterior
from jaxdial.calibration.sampler import Problem, SamplerSettings, free_coordinates, sample
from jaxdial.ratings import Ratings

_DRAWS_FOR_BIASES = 1000


class Axes(NamedTuple):
    """Where M's posterior roughly lies, and directions in which its parts hardly correlate."""

    centre: Floats  # [I]
    directions: Floats  # [I, I]
    within: Floats  # [I] the evidence's two forms along each direction
    between: Floats  # [G, I]


def paper_model(data: tuple[Floats, Floats, Floats]) -> None:
    """μ_i ~ U(1, 4), M_i ~ N(μ_i, 1), B_j ~ N(0, 1) and S_ij ~ N(M_i + B_j, 1).

    With B integrated out, the log-likelihood is a quadratic form in M, which is all that is left
    here. `data` holds that form [I + 1, I + 1], and the rough mean [I] and Cholesky factor [I, I]
    of M's posterior, in whose coordinates NUTS moves.
    """
    form, centre, directions = data
    x = _qualities(centre + directions @ free_coordinates("_M", len(centre)))
    numpyro.factor("S", -x @ form @ x / 2)


def fitted_model(data: tuple[Evidence, Axes]) -> None:
    """The paper's model, with bias ~ |N(0, 1)| and noise ~ 0.01 + |N(0, 1)|."""
    evidence, axes = data
    noise = numpyro.deterministic(
        "noise", LEAST_NOISE + numpyro.sample("_noise", dist.HalfNormal())
    )
    variances = evidence.variances(Spreads(noise, numpyro.sample("bias", dist.HalfNormal())))
    # M is drawn in units of its width given the spreads. Otherwise the two would form a funnel.
    precisions = axes.within / noise**2 + (1 / variances) @ axes.between + 1 / stars.PRIOR_VARIANCE
    numpyro.factor("Jacobian", -jnp.log(precisions).sum() / 2)
    x = _qualities(
        axes.centre + axes.directions @ (free_coordinates("_M", len(precisions)) / precisions**0.5)
    )
    within = x @ evidence.within @ x / noise**2 + 2 * evidence.repeats * jnp.log(noise)
    between = evidence.between @ x @ x / variances + evidence.annotators * jnp.log(variances)
    numpyro.factor("S", -(within + between.sum()) / 2)


def _qualities(quality: Array | Floats) -> Array:
    """Give M its prior, Φ(M − 1) − Φ(M − 4), and return [M, −1]."""
    numpyro.deterministic("M", quality)
    off_centre, half = jnp.abs(quality - (LOW + HIGH) / 2), (HIGH - LOW) / 2
    near, far = log_ndtr(half - off_centre), log_ndtr(-half - off_centre)
    numpyro.factor("mu", (near + jnp.log1p(-jnp.exp(far - near))).sum())
    return jnp.append(quality, -1.0)


def fit_stars(ratings: Ratings, fitted: bool, settings: SamplerSettings, seed: int) -> Posterior:
    """Fit a model of star ratings.

    Args:
        ratings: Scores on any scale.
        fitted: Whether to use the fitted model, and not the paper's.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores, biases and spreads on the ratings' scale.
    """
    evidence = stars.integrate_out_biases(ratings)
    problem = _fitted(evidence) if fitted else _paper(evidence)
    draws, _, diagnostics = sample(problem, settings, seed)
    ones = np.ones(len(draws["M"]))
    spreads = Spreads(draws.get("noise", ones), draws.get("bias", ones))
    factor = stars.scale_factor(ratings.scale)
    return Posterior(
        "star",
        ratings.scale[0] + (draws["M"] - LOW) * factor,
        _bias_moments(ratings, draws["M"], spreads) * [[factor], [factor**2]],
        {name: float(value.mean() * factor) for name, value in spreads._asdict().items()},
        diagnostics,
    )


def _paper(evidence: Evidence) -> Problem:
    centre, precision = evidence.gaussian(stars.PAPER_SPREADS)
    data = evidence.form(stars.PAPER_SPREADS), centre, np.linalg.cholesky(np.linalg.inv(precision))
    return Problem(paper_model, data, {"_M": (np.zeros_like(centre), 1.0)}, acceptance=0.8)


def _fitted(evidence: Evidence) -> Problem:
    spreads = stars.estimate_spreads(evidence)
    centre, precision = evidence.gaussian(spreads)
    directions = np.linalg.eigh(precision)[1]
    within, between = (
        (form[..., :-1, :-1] @ directions * directions).sum(axis=-2)
        for form in (evidence.within, evidence.between)
    )
    guess = {
        "_M": (np.zeros_like(centre), 1.0),
        "_noise": (np.log(spreads.noise - LEAST_NOISE), (2 * evidence.repeats + 2) ** -0.5),
        "bias": (np.log(spreads.bias), (evidence.annotators.sum() + 2) ** -0.5),
    }
    return Problem(fitted_model, (evidence, Axes(centre, directions, within, between)), guess)


def _bias_moments(ratings: Ratings, qualities: Floats, spreads: Spreads) -> Floats:
    """Given a draw of the rest, a bias is Gaussian around its annotator's shrunk mean residual."""
    means, counts = stars.annotator_means(ratings), np.bincount(ratings.annotator)
    chosen = range(0, len(qualities), max(1, len(qualities) // _DRAWS_FOR_BIASES))
    moments = np.zeros((2, len(counts)))
    for draw in chosen:
        prior = spreads.bias[draw] ** 2
        shrinkage = prior / (prior + spreads.noise[draw] ** 2 / counts)
        mean = shrinkage * (means @ np.append(-qualities[draw], 1))
        moments += mean, mean**2 + prior * (1 - shrinkage)
    return moments / len(chosen)
