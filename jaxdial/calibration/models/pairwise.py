"""Bradley and Terry's model with Davidson's ties. Annotator j sees systems l and r on item k:

    η = care_j (Q_l − Q_r) + side_j      Q_i = M_i + U_ik + T_ij
    P(left) : P(tie) : P(right) = exp(η / 2) : exp(tie_j) : exp(−η / 2)

    M_i ~ N(0, spread²), with spread ~ 1 + |N(0, 1)|
    log care_j ~ N(0, 0.5²), scaled to a mean of 1
    side_j ~ N(side, ·)      side ~ N(0, 1)      tie_j ~ N(tie, ·)      tie ~ N(0, 2²)

The spreads of side_j and tie_j are ~ |N(0, 1)|. That of care is fixed, as for a discrimination in
item response theory, so that no one loses all weight or gains most of it. `vote_cells` explains U
and T, and `strengths` turns a draw into the figures that are reported.

Where choices agree within a prompt, U is large and drowns the other terms. Their priors are
therefore meant for what is left of them among new prompts and tastes, and are widened by `_blur`.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.nn import log_sigmoid, softplus
from jax.ops import segment_sum
from scipy.special import expit

from jaxdial.calibration.comparisons import bradley_terry, side_is_confounded
from jaxdial.calibration.models.effects import INFORMATION, normal_effects
from jaxdial.calibration.models.strengths import PairwisePosterior, Traits, crowd_figures
from jaxdial.calibration.models.vote_cells import SPREAD_PRIORS, cells_of, sum_by
from jaxdial.calibration.sampling.sampler import (
    BIASES,
    Guess,
    Problem,
    SamplerSettings,
    free_coordinates,
    sample,
)
from jaxdial.ratings import Preferences
from jaxdial.ratings.judged_values import Floats
from jaxdial.ratings.values import TIE, Indices

# Fewer choices say next to nothing of a person, so all who made fewer share care, side and tie.
CHOICES_FOR_OWN_TRAITS = 5
_ROWS_FOR_SINGLE_PRECISION = 1000
_CARE_SPREAD, _USUAL_SIDE_SPREAD = 0.5, 0.5
_MEAN_PRIORS = {"side": 1.0, "tie": 2.0}
# NUTS moves in the logarithm of a spread below about this size, and in the spread itself above.
_KNEE = 0.2
# A normal error of variance v flattens a logistic curve by √(1 + 0.346 v), and a lead has two.
_FLATTENING = 2 * 0.346


class CellsOfRows(NamedTuple):
    """The cells of U or of T."""

    system: Indices  # [cells] in order
    evidence: Floats  # [cells]
    of_row: Indices  # [2, rows] on the left and on the right


class Votes(NamedTuple):
    """Choices with the same sides, cells and traits make one row.

    `evidence` says how much they tell of each system, and of each annotator's traits, counted in
    the ratings of `normal_effects`. A trait that it lacks is not in the model.
    """

    sides: Indices  # [2, rows] the systems on the left and on the right
    annotator: Indices  # [rows]
    margin: Floats  # [rows] the wins of the left side less those of the right
    choices: Floats  # [rows]
    ties: Floats  # [annotators]
    weights: Floats  # [annotators] their shares of all choices
    evidence: dict[str, Floats]  # for M [systems], and for care, side and tie [annotators]
    groups: dict[str, CellsOfRows]  # by the name of their spread


def pairwise_model(votes: Votes) -> None:
    """The model above, for NumPyro."""
    systems = len(votes.evidence["M"])
    spreads = {name: _spread(name, SPREAD_PRIORS[name]) for name in votes.groups}
    blur = _blur(spreads, votes)
    effects = {name: _cell_effects(name, spreads[name], blur, votes) for name in votes.groups}
    levels = sum((level for _, level in effects.values()), jnp.zeros(systems))
    spread = 1 + _spread("_excess", 1.0)
    in_this_study = blur * normal_effects("M", spread, votes.evidence["M"], levels / blur).values
    traits = _traits(votes, blur)
    tables = [(values, votes.groups[name].of_row) for name, (values, _) in effects.items()]
    numpyro.factor(
        "choices", log_likelihood([(in_this_study, votes.sides), *tables], traits, votes)
    )
    unseen = jnp.sqrt(sum(one**2 for one in spreads.values())) if spreads else None
    strengths, advantage = crowd_figures(in_this_study - levels, traits, votes.weights, unseen)
    numpyro.deterministic("strengths", strengths)
    numpyro.deterministic(BIASES, jnp.stack([traits.care, traits.side / blur]))
    if "side" in votes.evidence:
        numpyro.deterministic("advantage", advantage)


def log_likelihood(terms: list[tuple[Array, Indices]], traits: Traits, votes: Votes) -> Array:
    """The log-probability of all choices.

    Args:
        terms: Those of Q, each as its values and their indices [2, rows] on the left and right.
        traits: Those of each annotator.
        votes: The choices.
    """
    exact = traits.care.dtype
    # Single precision halves the time. Few rows take none anyway, and may each stand for many.
    kind = jnp.float32 if len(votes.margin) > _ROWS_FOR_SINGLE_PRECISION else exact
    care, side, tie_odds = jnp.stack(traits, axis=1).astype(kind)[votes.annotator].T
    left, right = sum(values.astype(kind)[index] for values, index in terms)  # type: ignore[misc]
    half = (care * (left - right) + side) / 2
    upset = jnp.exp(-jnp.abs(half))  # which cannot overflow
    log_total = jnp.abs(half) + jnp.log(1 + upset * (upset + tie_odds))
    by_row = votes.margin.astype(kind) * half - votes.choices.astype(kind) * log_total
    of_ties = votes.ties @ jnp.log(traits.tie_odds) if "tie" in votes.evidence else 0.0
    return by_row.sum(dtype=exact) + of_ties


def _spread(name: str, scale: float) -> Array:
    """Sample a spread ~ |N(0, scale²)|.

    In the usual logarithm its upper tail is a cliff, at which transitions diverge.
    """
    free = free_coordinates(f"_free {name}", 1)[0]
    spread = _KNEE * softplus(free)
    numpyro.factor(f"prior of {name}", log_sigmoid(free) - (spread / scale) ** 2 / 2)
    return numpyro.deterministic(name, spread)


def _blur(spreads: dict[str, Array], votes: Votes) -> Array:
    """By how much U and T flatten the other terms, as far as their cells' choices are too few."""
    variance = jnp.zeros(())
    for name, spread in spreads.items():
        evidence = votes.groups[name].evidence
        unknown = jnp.average(1 / (1 + (INFORMATION * evidence) ** 2), weights=evidence)
        variance += unknown * spread**2
    return jnp.sqrt(1 + _FLATTENING * variance)


def _cell_effects(name: str, spread: Array, blur: Array, votes: Votes) -> tuple[Array, Array]:
    """Sample U or T, in the coordinates of `normal_effects` with a common level for each system.

    Returns:
        [cells] the effects less their system's level, and [systems] those levels.
    """
    system, evidence, _ = votes.groups[name]

    def by_system(values: Array) -> Array:
        return segment_sum(values, system, len(votes.evidence["M"]), indices_are_sorted=True)

    precisions = 1 / spread**2 + INFORMATION * evidence / blur**2
    inverse_widths, norms = jnp.sqrt(precisions), jnp.sqrt(by_system(precisions))
    free = free_coordinates(f"_{name}", len(system))
    common = by_system(free * inverse_widths) / norms
    level_spreads = spread / jnp.sqrt(by_system(jnp.ones(len(system))))
    deviations = free / inverse_widths - (common / norms)[system]
    levels = common * level_spreads
    log_jacobian = jnp.log(level_spreads * norms).sum() - jnp.log(inverse_widths).sum()
    log_prior = dist.Normal(0, spread).log_prob(deviations + levels[system]).sum()
    numpyro.factor(f"prior of the cells of {name}", log_prior + log_jacobian)
    return deviations, levels


def _traits(votes: Votes, blur: Array) -> Traits:
    care = jnp.exp(normal_effects("care", _CARE_SPREAD, votes.evidence["care"]).values)
    side = tie_odds = jnp.zeros_like(votes.weights)
    if "side" in votes.evidence:
        side = blur * _trait("side", votes.evidence["side"])
    if "tie" in votes.evidence:
        # This is exp(tie) without blur, and with it keeps the share of ties about the same.
        tie_odds = jnp.expm1(blur * softplus(_trait("tie", votes.evidence["tie"])))
    # Care has a mean of exactly 1 in these choices, which fixes the scale of M.
    return Traits(care / (care @ votes.weights), side, tie_odds)


def _trait(name: str, evidence: Floats) -> Array:
    """[annotators] a trait with an unknown mean. NUTS moves in the mean of these annotators."""
    values = free_coordinates(f"_mean {name}", 1)
    mean = values[0]
    if len(evidence) > 1:
        effects = normal_effects(f"each {name}", _spread(name, 1.0), evidence)
        values, mean = values + effects.values - effects.level, mean - effects.level
    numpyro.factor(f"prior of mean {name}", dist.Normal(0, _MEAN_PRIORS[name]).log_prob(mean))
    return values


def fit_pairwise(choices: Preferences, settings: SamplerSettings, seed: int) -> PairwisePosterior:
    """Fit the model of preferences.

    Args:
        choices: The choices, with or without ties, annotators and items.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The posterior.
    """
    made = np.bincount(choices.annotator)
    own = np.where(made >= CHOICES_FOR_OWN_TRAITS, np.arange(len(made)), -1)
    _, group_of = np.unique(own, return_inverse=True)
    problem = _problem(choices, group_of[choices.annotator])
    draws, traits, diagnostics = sample(problem, settings, seed)
    assert traits is not None
    names = [name for name in ("side", "tie", *SPREAD_PRIORS) if name in draws]
    spreads = {name: float(draws[name].mean()) for name in names}
    traits = traits[..., group_of]
    # Of those who share their traits, or have no one to be compared with, only the prior is known.
    unknown = (own < 0) | (len(made) == 1)
    traits[1, 0] += unknown * _CARE_SPREAD**2
    traits[1, 1] += (own < 0) * spreads.get("side", _USUAL_SIDE_SPREAD) ** 2
    return PairwisePosterior(
        draws["strengths"], draws.get("advantage"), traits, spreads, diagnostics
    )


def _problem(choices: Preferences, annotator: Indices) -> Problem:
    outcome, sides = choices.outcome, np.stack([choices.left, choices.right])
    tie_rate = np.mean(outcome == TIE)
    decisive = max(1 - tie_rate, 0.1)
    # A rough fit sets the units that NUTS moves in.
    rough = bradley_terry(choices).strengths
    lead = rough[choices.left] - rough[choices.right]
    telling = expit(lead) * expit(-lead) * decisive / INFORMATION
    evidence = {
        "M": sum_by(sides, telling),
        "care": sum_by(annotator, telling * (lead / decisive) ** 2),
    }
    if not side_is_confounded(choices):
        evidence["side"] = sum_by(annotator, telling)
    if tie_rate:
        evidence["tie"] = np.bincount(annotator) * tie_rate * decisive / INFORMATION
    cells = cells_of(choices)
    keys = np.vstack([sides, annotator, *(one.of_choice for one in cells.values())])
    _, first, row = np.unique(keys, axis=1, return_index=True, return_inverse=True)
    groups = {
        name: CellsOfRows(system, sum_by(cell, telling), cell[:, first])
        for name, (system, cell, _) in cells.items()
    }
    votes = Votes(
        sides=sides[:, first],
        annotator=annotator[first],
        margin=sum_by(row, 2 * outcome - 1),
        choices=np.bincount(row).astype(float),
        ties=sum_by(annotator, 1.0 * (outcome == TIE)),
        weights=np.bincount(annotator) / len(annotator),
        evidence=evidence,
        groups=groups,
    )
    means = {"side": 0.0, "tie": np.log(2 * max(tie_rate, 1e-6) / decisive)}
    return Problem(pairwise_model, votes, _guess(votes, rough / decisive, means), acceptance=0.85)


def _guess(votes: Votes, quality: Floats, means: dict[str, float]) -> Guess:
    inverse_widths = np.sqrt(0.5 + INFORMATION * votes.evidence["M"])
    level = np.average(quality, weights=inverse_widths**2)
    guess: Guess = {"_M": ((quality - level) * inverse_widths, 1.0)}
    guess["_care"] = np.zeros_like(votes.weights), 1.0
    members = {"_excess": 1}
    for name in means.keys() & votes.evidence.keys():
        evidence = votes.evidence[name]
        guess[f"_mean {name}"] = np.array([means[name]]), (1 + INFORMATION * evidence.sum()) ** -0.5
        if len(evidence) > 1:
            guess[f"_each {name}"] = np.zeros_like(evidence), 1.0
            members[name] = len(evidence)
    for name, groups in votes.groups.items():
        guess[f"_{name}"] = np.zeros_like(groups.evidence), 1.0
        members[name] = len(groups.evidence)
    for name, count in members.items():
        guess[f"_free {name}"] = np.array([0.5 / _KNEE]), 6 * (count + 10) ** -0.5
    return guess
