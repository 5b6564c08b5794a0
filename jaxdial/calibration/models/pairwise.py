"""Bradley and Terry's model with Davidson's ties, for annotator j who sees systems l and r:

    η = care_j (M_l − M_r) + side_j
    P(left) : P(tie) : P(right) = exp(η / 2) : exp(tie_j) : exp(−η / 2)

    M_i ~ N(0, spread²), with spread ~ 1 + |N(0, 1)|
    log care_j ~ N(0, 0.5²), scaled to a mean of 1
    side_j ~ N(side, ·)      side ~ N(0, 1)      tie_j ~ N(tie, ·)      tie ~ N(0, 2²)

The spreads of side_j and tie_j are ~ |N(0, 1)|. That of care is fixed, as for a discrimination in
item response theory. Whoever disagrees with the rest may be careless or have other tastes, and
choices cannot tell which, so no one should lose all weight, or gain most of it.

On item k, M_i + U_ik takes the place of M_i, as `items` explains. `strengths` turns a draw into
the figures that are reported.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy.special import expit

from jaxdial.calibration.comparisons import rough_strengths, side_is_confounded
from jaxdial.calibration.models.effects import INFORMATION, normal_effects
from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.models.items import (
    INTERACTION,
    ItemCells,
    interaction_guess,
    interactions,
    item_cells,
)
from jaxdial.calibration.models.strengths import Traits, crowd_figures
from jaxdial.calibration.sampling.diagnostics import Diagnostics
from jaxdial.calibration.sampling.sampler import (
    BIASES,
    Guess,
    Problem,
    SamplerSettings,
    free_coordinates,
    sample,
)
from jaxdial.ratings import Preferences
from jaxdial.ratings.values import TIE, Indices

# Fewer choices say next to nothing of a person, so all who made fewer are modelled as one.
CHOICES_FOR_OWN_TRAITS = 5
_ROWS_FOR_SINGLE_PRECISION = 1000
_CARE_SPREAD = 0.5
_MEAN_PRIORS = {"side": 1.0, "tie": 2.0}


class Votes(NamedTuple):
    """Choices with the same sides, annotator and item make one row.

    `evidence` says how much they tell of each system, and of each annotator's traits, counted in
    the ratings of `normal_effects`. A trait that it lacks is not in the model.
    """

    left: Any  # [rows] a system, or with `cells` a cell
    right: Any  # [rows]
    annotator: Any  # [rows]
    margin: Floats  # [rows] the wins of the left side less those of the right
    choices: Floats  # [rows]
    ties: Floats  # [annotators]
    weights: Floats  # [annotators] their shares of all choices
    evidence: dict[str, Floats]  # for M [systems], and for care, side and tie [annotators]
    cells: ItemCells | None


class PairwisePosterior(NamedTuple):
    """Strengths and the side's advantage are as `strengths` defines them."""

    strengths: Floats  # [draws, systems]
    side: Floats | None  # [draws], or None where it cannot be told from strength
    traits: Floats  # [2, 2, annotators] the mean and the mean square, of care and side
    spreads: dict[str, float]
    diagnostics: Diagnostics


def pairwise_model(votes: Votes) -> None:
    """The model above, for NumPyro."""
    spread = 1 + numpyro.sample("_excess", dist.HalfNormal())
    if votes.cells is None:
        interaction = None
        quality = shown = normal_effects("M", spread, votes.evidence["M"]).values
    else:
        interaction, deviations, levels = interactions(votes.cells)
        on_these_items = normal_effects("M", spread, votes.evidence["M"], levels).values
        quality, shown = on_these_items - levels, on_these_items[votes.cells.system] + deviations
    traits = _traits(votes)
    numpyro.factor("choices", log_likelihood(shown, traits, votes))
    strengths, advantage = crowd_figures(quality, traits, votes.weights, interaction)
    numpyro.deterministic("strengths", strengths)
    numpyro.deterministic(BIASES, jnp.stack([traits.care, traits.side]))
    if "side" in votes.evidence:
        numpyro.deterministic("advantage", advantage)


def log_likelihood(shown: Array, traits: Traits, votes: Votes) -> Array:
    """The log-probability of all choices, given the qualities that `left` and `right` index."""
    # Single precision halves the time. Few rows take none anyway, and may each stand for millions.
    kind = jnp.float32 if len(votes.left) > _ROWS_FOR_SINGLE_PRECISION else shown.dtype
    care, side, tie_odds = jnp.stack(traits, axis=1).astype(kind)[votes.annotator].T
    quality = shown.astype(kind)
    half = (care * (quality[votes.left] - quality[votes.right]) + side) / 2
    odds = jnp.exp(half)
    log_total = jnp.log(odds + 1 / odds + tie_odds)
    by_row = votes.margin.astype(kind) * half - votes.choices.astype(kind) * log_total
    of_ties = votes.ties @ jnp.log(traits.tie_odds) if "tie" in votes.evidence else 0.0
    return by_row.sum(dtype=shown.dtype) + of_ties


def _traits(votes: Votes) -> Traits:
    zeros = jnp.zeros_like(votes.weights)
    care = jnp.exp(normal_effects("care", _CARE_SPREAD, votes.evidence["care"]).values)
    side = _trait("side", votes.evidence["side"]) if "side" in votes.evidence else zeros
    ties = jnp.exp(_trait("tie", votes.evidence["tie"])) if "tie" in votes.evidence else zeros
    # Care has a mean of exactly 1 in these choices, which fixes the scale of M.
    return Traits(care / (care @ votes.weights), side, ties)


def _trait(name: str, evidence: Floats) -> Array:
    """[annotators] a trait with an unknown mean. NUTS moves in the mean of these annotators."""
    values = free_coordinates(f"_mean {name}", 1)
    mean = values[0]
    if len(evidence) > 1:
        effects = normal_effects(name, numpyro.sample(name, dist.HalfNormal()), evidence)
        values, mean = values + effects.values - effects.level, mean - effects.level
    numpyro.factor(f"prior of mean {name}", dist.Normal(0, _MEAN_PRIORS[name]).log_prob(mean))
    return values


def fit_pairwise(
    preferences: Preferences, settings: SamplerSettings, seed: int
) -> PairwisePosterior:
    """Fit the model of preferences.

    Args:
        preferences: The choices, with or without ties, annotators and items.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The posterior.
    """
    made = np.bincount(preferences.annotator)
    own = np.where(made >= CHOICES_FOR_OWN_TRAITS, np.arange(len(made)), -1)
    _, group_of = np.unique(own, return_inverse=True)
    problem = _problem(preferences, group_of[preferences.annotator])
    draws, traits, diagnostics = sample(problem, settings, seed)
    assert traits is not None
    names = [name for name in ("side", "tie", INTERACTION) if name in draws]
    spreads = {name: float(draws[name].mean()) for name in names}
    return PairwisePosterior(
        draws["strengths"], draws.get("advantage"), traits[..., group_of], spreads, diagnostics
    )


def _problem(preferences: Preferences, annotator: Indices) -> Problem:
    outcome, sides = preferences.outcome, np.stack([preferences.left, preferences.right])
    tie_rate = np.mean(outcome == TIE)
    decisive = max(1 - tie_rate, 0.1)
    # A rough fit sets the units that NUTS moves in. The posterior does not depend on it.
    rough = rough_strengths(preferences)
    lead = rough[preferences.left] - rough[preferences.right]
    telling = expit(lead) * expit(-lead) * decisive / INFORMATION
    evidence = {
        "M": np.bincount(sides.ravel(), np.tile(telling, 2)),
        "care": np.bincount(annotator, telling * (lead / decisive) ** 2),
    }
    if not side_is_confounded(preferences):
        evidence["side"] = np.bincount(annotator, telling)
    if tie_rate:
        evidence["tie"] = np.bincount(annotator) * tie_rate * decisive / INFORMATION
    cells = None
    if preferences.item is not None:
        found, cell = item_cells(sides.ravel(), np.tile(preferences.item, 2), np.tile(telling, 2))
        # Where no system meets an item twice, the choices are independent already.
        if len(found.counts) < sides.size:
            cells, sides = found, cell.reshape(2, -1)
    rows, row = np.unique(np.vstack([sides, annotator]), axis=1, return_inverse=True)
    counts = np.bincount(row, 2 * outcome - 1), np.bincount(row).astype(float)
    ties = np.bincount(annotator, outcome == TIE)
    left, right, who = rows.astype(np.int32)
    weights = np.bincount(annotator) / len(annotator)
    votes = Votes(left, right, who, *counts, ties, weights, evidence, cells)
    means = {"side": 0.0, "tie": np.log(2 * max(tie_rate, 1e-6) / decisive)}
    return Problem(pairwise_model, votes, _guess(votes, rough / decisive, means), acceptance=0.85)


def _guess(votes: Votes, quality: Floats, means: dict[str, float]) -> Guess:
    inverse_widths = np.sqrt(0.5 + INFORMATION * votes.evidence["M"])
    level = np.average(quality, weights=inverse_widths**2)
    guess: Guess = {"_M": ((quality - level) * inverse_widths, 1.0), "_excess": (-1.0, 0.7)}
    guess["_care"] = np.zeros_like(votes.weights), 1.0
    for name in means.keys() & votes.evidence.keys():
        evidence = votes.evidence[name]
        guess[f"_mean {name}"] = np.array([means[name]]), (1 + INFORMATION * evidence.sum()) ** -0.5
        if len(evidence) > 1:
            guess[f"_{name}"] = np.zeros_like(evidence), 1.0
            guess[name] = -1.0, 2 * (len(evidence) + 8) ** -0.5
    return guess if votes.cells is None else guess | interaction_guess(votes.cells)
