"""Normal effects, one per system, annotator or turn, in coordinates that suit NUTS."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.ops import segment_sum
from jax.typing import ArrayLike

from jaxdial.calibration.models.confounding import confounding_prior, population_variance
from jaxdial.calibration.models.contrasts import find_contrasts
from jaxdial.calibration.models.evidence import Floats, annotator_means
from jaxdial.calibration.sampling.sampler import BIASES, Guess, free_coordinates
from jaxdial.ratings import Ratings

# About what one rating tells of a logit: p(1 − p).
INFORMATION = 0.22
# The site with the spread of the biases in the whole population of annotators.
POPULATION_SPREAD = "population spread"
# About the spread of noise and bias together in logits, which converts points to logits.
_LOGIT_SPREAD = 2.5


class Effects(NamedTuple):
    """One draw of a group's effects, in logits."""

    values: Array  # [members]
    level: Array  # their common part, which ratings cannot tell from the other groups' effects


class Mixes(NamedTuple):
    """Each annotator's mix of systems x, as a sparse matrix, and the prior of γ."""

    annotator: Floats  # [entries]
    system: Floats  # [entries]
    share: Floats  # [entries]
    factor: Floats  # [systems, systems] γ = factor g, where g ~ N(0, I)


def normal_effects(
    name: str, spread: ArrayLike, counts: ArrayLike, mean: ArrayLike = 0.0
) -> Effects:
    """Sample effects with the prior N(mean, spread²), inside a NumPyro model.

    Each is drawn in units of its rough posterior width, and their common level in units of its
    prior one. The caller moves that level into another term, which removes the ridge between them.

    Args:
        name: The group's name. Its coordinates are the site `_name`.
        spread: The prior's standard deviation, a scalar.
        counts: [members] how many ratings bear on each effect.
        mean: The prior's mean, a scalar or [members].

    Returns:
        The effects and their common level.
    """
    inverse_widths = jnp.sqrt(1 / spread**2 + INFORMATION * jnp.asarray(counts))
    members, norm = len(inverse_widths), jnp.linalg.norm(inverse_widths)
    free = free_coordinates(f"_{name}", members)
    # The part of `free` that moves all effects alike is taken out, and put back at its own scale.
    common = free @ inverse_widths / norm
    level_spread = spread / members**0.5
    values = free / inverse_widths - common / norm + common * level_spread
    # An effect follows its prior mean only as far as its ratings leave it free to.
    values += mean / (spread * inverse_widths) ** 2
    log_jacobian = jnp.log(level_spread * norm) - jnp.log(inverse_widths).sum()
    log_prior = dist.Normal(mean, spread).log_prob(values).sum()
    numpyro.factor(f"prior of {name}", log_prior + log_jacobian)
    return Effects(values, common * level_spread)


def confounded_biases(spread: Array, counts: ArrayLike, mixes: Mixes) -> Effects:
    """Sample B_j ~ N(x_j · γ, spread²), and record `POPULATION_SPREAD`, inside a NumPyro model.

    Args:
        spread: The biases' standard deviation around x · γ, a scalar.
        counts: [annotators] how many ratings each gave.
        mixes: x, and the prior of γ.

    Returns:
        The biases and their common level.
    """
    confounding = mixes.factor @ numpyro.sample("_g", dist.Normal().expand([len(mixes.factor)]))
    terms = mixes.share * confounding[mixes.system]
    expected = segment_sum(terms, mixes.annotator, jnp.size(counts), indices_are_sorted=True)
    biases = normal_effects(BIASES, spread, counts, expected)
    variance = population_variance(spread**2, expected, biases.values)
    numpyro.deterministic(POPULATION_SPREAD, jnp.sqrt(variance))
    return biases


def annotator_mixes(ratings: Ratings, in_logits: bool = True) -> tuple[Mixes, Guess]:
    """Prepare the data of `confounded_biases`.

    Args:
        ratings: Scores on any scale, or flags.
        in_logits: Whether the biases are in logits, and not in points of the paper's scale.

    Returns:
        The mixes, and the entry for `Problem.guess` that goes with them.
    """
    contrasts = find_contrasts(ratings)
    factor, widths = confounding_prior(ratings, contrasts)
    # Unused coordinates fill g up, so that studies of one size share a compiled program.
    unused = len(factor) - len(widths)
    factor = np.pad(factor, [(0, 0), (0, unused)])
    if in_logits:
        factor = factor * _LOGIT_SPREAD / np.hypot(*contrasts.spreads)
    widths = np.pad(widths, (0, unused), constant_values=1)
    shares = annotator_means(ratings)[:, :-1].tocoo()
    mixes = Mixes(shares.row, shares.col, shares.data, factor)
    return mixes, {"_g": (np.zeros_like(widths), widths)}
