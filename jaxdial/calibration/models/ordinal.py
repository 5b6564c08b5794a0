"""Scores as ordered categories with learned thresholds c, for system i and annotator j:

    M_i ~ N(0, 2²)      B_j ~ N(x_j · γ, bias²)      bias ~ |N(0, 2²)|      c ~ sorted N(0, 3²)
    P(S_ij is above level k) = sigmoid(M_i + B_j − c_k)

`confounding` explains x and γ. A system's score is the mean that it would get from the whole
population of annotators, whose biases are taken to be normal. With `items`, P and U join B in the
logit, and the score is the mean over new items too.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.nn import log_sigmoid
from jax.scipy.special import logit
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit

from jaxdial.calibration.models.effects import (
    POPULATION_SPREAD,
    Mixes,
    annotator_mixes,
    confounded_biases,
    normal_effects,
)
from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.models.items import Items, item_effects, item_spreads, items_of_rows
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.sampling.sampler import BIASES, Guess, Problem, SamplerSettings, sample
from jaxdial.ratings import Ratings
from jaxdial.support.errors import JaxdialError

QUALITY_SPREAD, BIAS_PRIOR, THRESHOLD_SPREAD = 2.0, 2.0, 3.0
MAX_LEVELS = 101

_INFINITE = 60.0  # a threshold that no logit reaches
_THRESHOLD_SCALE = 1.4  # how much wider than bare logits the thresholds of varied ratings lie
_QUADRATURE_POINTS = 25


class Cells(NamedTuple):
    """Equal ratings make one cell."""

    system: Any  # [cells]
    annotator: Any  # [cells]
    level: Any  # [cells]
    repeats: Floats  # [cells]
    counts: tuple[Floats, ...]  # the ratings of each system, annotator and level
    items: Items | None = None


def ordinal_model(data: tuple[Cells, Mixes | None]) -> None:
    """P(S_ij is above level k) = sigmoid(M_i + B_j − c_k), with the priors given above."""
    cells, mixes = data
    per_system, per_annotator, per_level = cells.counts
    items = None if cells.items is None else item_effects(cells.items)
    system_levels = 0.0 if items is None else items.system_levels
    on_these_items = normal_effects("M", QUALITY_SPREAD, per_system, system_levels)
    logits, level = on_these_items.values[cells.system], on_these_items.level
    if mixes is not None:
        spread = numpyro.sample("bias", dist.HalfNormal(BIAS_PRIOR))
        bias = confounded_biases(spread, per_annotator, mixes)
        logits += numpyro.deterministic(BIASES, bias.values)[cells.annotator]
        level += bias.level
    if items is not None:
        logits, level = logits + items.offsets, level + items.level
    thresholds = _thresholds(len(per_level), level)
    bounds = jnp.concatenate([jnp.array([-_INFINITE]), thresholds, jnp.array([_INFINITE])])
    # sigmoid(a) − sigmoid(b) = sigmoid(a) sigmoid(−b) (1 − exp(b − a)), which loses no digits.
    above, below = logits - bounds[cells.level], bounds[cells.level + 1] - logits
    gaps = per_level @ jnp.log(-jnp.expm1(-jnp.diff(bounds)))
    numpyro.factor("S", cells.repeats @ (log_sigmoid(above) + log_sigmoid(below)) + gaps)
    numpyro.deterministic("M", on_these_items.values - system_levels)


def _thresholds(levels: int, shift: Any) -> Any:
    """Drawn as each level's share of the ratings, since the shares hardly correlate."""
    below = jnp.cumsum(numpyro.sample("_shares", dist.Dirichlet(jnp.ones(levels))))[:-1]
    thresholds = numpyro.deterministic("thresholds", _THRESHOLD_SCALE * logit(below) + shift)
    prior = dist.Normal(0, THRESHOLD_SPREAD).log_prob(thresholds)
    numpyro.factor("prior of c", (prior - jnp.log(below * (1 - below))).sum())
    return thresholds


def fit_ordinal(ratings: Ratings, settings: SamplerSettings, seed: int) -> Posterior:
    """Fit the ordinal model.

    Args:
        ratings: Scores with at most `MAX_LEVELS` different values.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores on the ratings' scale, and biases and spreads in logits.
    """
    levels = _levels(ratings)
    draws, biases, diagnostics = sample(_problem(ratings, levels), settings, seed)
    spreads = {"bias": draws[POPULATION_SPREAD]} if ratings.has_annotators else {}
    spreads |= item_spreads(draws)
    together = np.linalg.norm(list(spreads.values()), axis=0)
    scores = expected_scores(levels, draws["M"], draws["thresholds"], together)
    means = {name: float(drawn.mean()) for name, drawn in spreads.items()}
    return Posterior("ordinal", scores, biases, means, diagnostics)


def _problem(ratings: Ratings, levels: Floats) -> Problem:
    groups = [ratings.system, ratings.annotator, np.searchsorted(levels, ratings.score)]
    sizes = len(ratings.system_names), len(ratings.annotator_names), len(levels)
    counts = tuple(
        np.bincount(members, minlength=size).astype(float)
        for members, size in zip(groups, sizes, strict=True)
    )
    if ratings.item is not None:
        groups.append(ratings.item)
    distinct, repeats = np.unique(np.stack(groups), axis=1, return_counts=True)
    system, annotator, level, *item = distinct.astype(np.int32)
    cells = Cells(system, annotator, level, repeats.astype(float), counts)
    guess: Guess = {"_M": (np.zeros(sizes[0]), 1.0), "_shares": _stick_breaking(counts[2] + 1)}
    if item:
        items, item_guess = items_of_rows(system, item[0], cells.repeats)
        cells, guess = cells._replace(items=items), guess | item_guess
    if not ratings.has_annotators:
        return Problem(ordinal_model, (cells, None), guess)
    guess[f"_{BIASES}"] = np.zeros(sizes[1]), 1.0
    guess["bias"] = 0.0, 2 * (sizes[1] + 8) ** -0.5
    mixes, confounding_guess = annotator_mixes(ratings)
    return Problem(ordinal_model, (cells, mixes), guess | confounding_guess)


def _levels(ratings: Ratings) -> Floats:
    """The scores given, the scale's ends, and on a short scale of whole numbers all of them."""
    low, high = ratings.scale
    levels = np.union1d(ratings.score, ratings.scale)
    if high - low <= 10 and (levels % 1 == 0).all():
        return np.arange(low, high + 1.0)
    if len(levels) > MAX_LEVELS:
        raise JaxdialError(
            f"--method ordinal takes at most {MAX_LEVELS} different scores, and there are "
            f"{len(levels):,}. Use --method fitted."
        )
    return levels


def _stick_breaking(counts: Floats) -> tuple[Floats, Floats]:
    """The rough centre and spread of the shares, in NumPyro's coordinates for a simplex."""
    later, pieces = counts.sum() - np.cumsum(counts)[:-1], np.arange(len(counts) - 1, 0, -1)
    return np.log(counts[:-1] / later * pieces), np.sqrt(1 / counts[:-1] + 1 / later)


def expected_scores(levels: Floats, quality: Floats, thresholds: Floats, bias: Floats) -> Floats:
    """Average each system's score over the population of annotators, by Gauss–Hermite quadrature.

    Args:
        levels: [levels] the score that each level stands for, rising.
        quality: [draws, systems] M, in logits.
        thresholds: [draws, levels − 1] c, in logits.
        bias: [draws] the spread of the population's biases, and of any item effects, in logits.

    Returns:
        [draws, systems] scores on the scale of `levels`.
    """
    points, weights = hermegauss(_QUADRATURE_POINTS)
    scores = np.full(quality.shape, levels[0])
    for point, weight in zip(points, weights / weights.sum(), strict=True):
        logits = quality + point * bias[:, None]
        for step, threshold in zip(np.diff(levels), thresholds.T, strict=True):
            scores += weight * step * expit(logits - threshold[:, None])
    return scores
