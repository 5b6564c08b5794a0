"""Normal effects, one per system, annotator or turn, in coordinates that suit NUTS."""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from jaxdial.calibration.sampler import flat

# About what one rating tells of a logit: p(1 − p).
INFORMATION = 0.22


class Effects(NamedTuple):
    values: Array
    level: Array  # their common part, which ratings cannot tell from the other effects'


def normal_effects(name: str, spread: ArrayLike, counts: ArrayLike) -> Effects:
    """Values with the prior N(0, spread²), where `counts` ratings bear on each.

    Each is drawn in units of its rough posterior width, and their common level in units of its
    prior one. The caller moves that level into another term, which removes the ridge between them.
    """
    sharpness = jnp.sqrt(1 / spread**2 + INFORMATION * jnp.asarray(counts))
    free, total = flat(f"_{name}", len(sharpness)), jnp.linalg.norm(sharpness)
    common, level_spread = free @ sharpness / total, spread / len(sharpness) ** 0.5
    values = free / sharpness - common / total + common * level_spread
    jacobian = jnp.log(level_spread * total) - jnp.log(sharpness).sum()
    numpyro.factor(f"prior of {name}", dist.Normal(0, spread).log_prob(values).sum() + jacobian)
    return Effects(values, common * level_spread)
