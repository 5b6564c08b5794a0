"""What a pilot study says of the spreads that a plan needs."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxdial.calibration.comparisons import rough_strengths
from jaxdial.calibration.models.crossed import spreads_in_points
from jaxdial.calibration.models.evidence import (
    Floats,
    estimate_spreads,
    integrate_out_biases,
    scale_factor,
)
from jaxdial.ratings import Preferences, Question, Ratings
from jaxdial.ratings.values import Indices

# However much prompts seem to explain in a small pilot, this share of the variance stays noise.
_LEAST_NOISE_SHARE = 0.1


class Pilot(NamedTuple):
    """Spreads in the units of a result: points, shares of yes, or logits of strength.

    `interaction` is None where the ratings cannot tell it from the noise, which then includes it.
    """

    noise: float
    bias: float = 0.0
    interaction: float | None = None


def repeats(question: Question) -> int:
    """How many of the ratings show the noise, once the others have fixed what is estimated."""
    if isinstance(question, Preferences):
        return len(question.outcome) - len(question.system_names) + 1
    return len(question.score) - len(question.annotator_names)


def measure(question: Question) -> Pilot:
    """Estimate the spreads of scores, flags or preferences, with items if they have them."""
    if isinstance(question, Preferences):
        return _of_preferences(question)
    if question.item is not None:
        return _of_scores_with_items(question)
    noise, bias = estimate_spreads(integrate_out_biases(question))
    return Pilot(scale_factor(question.scale) * noise, scale_factor(question.scale) * bias)


def without_interaction(variance: float, of_prompts: float) -> float:
    """The noise that is left of one rating's `variance` once that `of_prompts` is taken out."""
    return float(np.sqrt(max(variance - of_prompts, _LEAST_NOISE_SHARE * variance)))


def _of_scores_with_items(ratings: Ratings) -> Pilot:
    spreads = spreads_in_points(ratings)
    return Pilot(spreads["noise"], spreads.get("bias", 0.0), spreads.get("interaction"))


def _of_preferences(choices: Preferences) -> Pilot:
    """By the moments of the residuals of a plain Bradley–Terry fit."""
    strengths = rough_strengths(choices)
    share = expit(strengths[choices.left] - strengths[choices.right])
    residuals, slopes = choices.outcome - share, share * (1 - share)
    variance = float(residuals @ residuals / repeats(choices) / slopes.mean() ** 2)
    interaction = _interaction(choices, residuals, slopes)
    noise = without_interaction(variance, 2 * (interaction or 0) ** 2)
    return Pilot(noise, interaction=interaction)


def _interaction(choices: Preferences, residuals: Floats, slopes: Floats) -> float | None:
    """Two choices covary by slope × slope × interaction² for each reply that they share."""
    if choices.item is None:
        return None
    sides = np.stack([choices.left, choices.right])
    system, signed, both_slopes = (
        sides.ravel(),
        np.append(residuals, -residuals),
        np.tile(slopes, 2),
    )
    reply = _numbered(system, np.tile(choices.item, 2))
    pair = _numbered(*np.sort(sides, axis=0), choices.item)
    expected = _products(both_slopes, reply) + 2 * _products(slopes, pair)
    if reply.max() + 1 == len(reply) or choices.item.max() == 0:
        return None
    # A system's fitted strength took up this share of what each of its replies deviates by.
    leverage = np.bincount(reply, both_slopes / np.bincount(system, both_slopes)[system])
    free = leverage < 1 - 1e-9
    squares = np.bincount(reply, signed)[free] ** 2 / (1 - leverage[free])
    found = squares.sum() - np.bincount(reply, signed**2)[free].sum()
    return float(np.sqrt(max(found, 0) / expected))


def _numbered(*keys: Indices) -> Indices:
    return np.unique(np.stack(keys), axis=1, return_inverse=True)[1]


def _products(values: Floats, group: Indices) -> float:
    """The sum of the products of any two different `values` in the same group."""
    return float(np.sum(np.bincount(group, values) ** 2) - values @ values)
