"""Normal effects, one per system, annotator or turn, in coordinates that suit NUTS."""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from jaxdial.calibration.sampling.sampler import free_coordinates

# About what one rating tells of a logit: p(1 − p).
INFORMATION = 0.22


class Effects(NamedTuple):
    """One draw of a group's effects, in logits."""

    values: Array  # [members]
    level: Array  # their common part, which ratings cannot tell from the other groups' effects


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
