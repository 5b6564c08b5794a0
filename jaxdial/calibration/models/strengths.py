"""From a draw of the pairwise model to strengths that do not depend on its inner scale.

M is what one annotator of average care perceives on one prompt, so its scale grows with every term
that the model has. Users ask something plainer: the share p_il of the wins that system i would take
against l, from this crowd, on either side, on a new prompt and with new tastes, with a tie as half
a win. A strength is

    s_i = mean over all systems l, itself included, of logit(p_il)

Strengths sum to 0. Where p_il = sigmoid(s_i − s_l) holds, they are Bradley and Terry's own, on the
scale of the usual maximum-likelihood fit.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import sigmoid
from jax.scipy.special import logit
from jax.typing import ArrayLike
from scipy.special import softmax

from jaxdial.calibration.sampling.diagnostics import Diagnostics
from jaxdial.ratings.judged_values import Floats

# The crowd's log-odds are nearly linear in M_l − M_r, so they are interpolated between these leads.
_LEADS = np.sinh(np.linspace(-5, 5, 51))
_NORMAL_POINTS = np.linspace(-4.5, 4.5, 37)
_NORMAL_WEIGHTS = softmax(-(_NORMAL_POINTS**2) / 2)
_SUREST = 1e-12


class PairwisePosterior(NamedTuple):
    """Strengths as they are defined above, and the log-odds of the left side between equals."""

    strengths: Floats  # [draws, systems]
    side: Floats | None  # [draws], or None where it cannot be told from strength
    traits: Floats  # [2, 2, annotators] the mean and the mean square, of care and side
    spreads: dict[str, float]
    diagnostics: Diagnostics


class Traits(NamedTuple):
    """One draw of what sets annotators apart."""

    care: Array  # [annotators]
    side: Array  # [annotators]
    tie_odds: Array  # [annotators] exp(tie)


def crowd_figures(
    quality: Array, traits: Traits, weights: ArrayLike, unseen: Array | None
) -> tuple[Array, Array]:
    """Average one draw over the annotators, both sides, and new prompts and tastes.

    Args:
        quality: [systems] M.
        traits: Those of each annotator.
        weights: [annotators] their shares of all choices.
        unseen: The spread of U + T, or None in a model with neither.

    Returns:
        The strengths [systems], and the log-odds of the left side between equal systems.
    """
    odds = jnp.exp((_LEADS[:, None] * traits.care + traits.side) / 2)
    on_the_left = (odds + traits.tie_odds / 2) / (odds + 1 / odds + traits.tie_odds) @ weights
    if unseen is not None:
        on_a_prompt = _LEADS[:, None] + 2**0.5 * unseen * _NORMAL_POINTS
        on_the_left = sigmoid(_log_odds_at(on_a_prompt, on_the_left)) @ _NORMAL_WEIGHTS
    on_either_side = (on_the_left + 1 - on_the_left[::-1]) / 2
    strengths = _log_odds_at(quality[:, None] - quality, on_either_side).mean(axis=1)
    return strengths, logit(on_the_left[len(_LEADS) // 2])


def _log_odds_at(leads: ArrayLike, shares: Array) -> Array:
    """The log-odds at any `leads`, from the `shares` of wins at `_LEADS`."""
    return jnp.interp(leads, _LEADS, logit(shares.clip(_SUREST, 1 - _SUREST)))
