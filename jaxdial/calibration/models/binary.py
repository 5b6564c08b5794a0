"""The paper's model of yes-or-no flags, for system i, annotator j and turn k:

    M_i, B_j, T_k ~ N(0, 1)      S_ijk ~ Bernoulli(sigmoid(M_i + B_j + T_k))

A system's score is sigmoid(M_i). The fitted model estimates all three spreads, and lets B_j
depend on the systems that j met, as `confounding` explains. With `items`, it adds P and U to the
logit, and a score is the mean of sigmoid(M_i + P + U) over new items.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import expit, logit

from jaxdial.calibration.models.effects import (
    INFORMATION,
    POPULATION_SPREAD,
    Effects,
    Mixes,
    annotator_mixes,
    confounded_biases,
    normal_effects,
)
from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.models.items import Items, item_effects, item_spreads, items_of_rows
from jaxdial.calibration.models.ordinal import expected_scores
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.sampling.sampler import (
    BIASES,
    Guess,
    Problem,
    SamplerSettings,
    free_coordinates,
    sample,
)
from jaxdial.ratings import Ratings

_SPREAD_NAMES = {BIASES: "bias", "T": "turn"}


class Flags(NamedTuple):
    """Ratings with the same system, annotator, turn and item make one cell."""

    system: Any  # [cells]
    members: dict[str, Any]  # for B and T, if there are annotators and turns: [cells]
    trials: Floats  # [cells]
    yeses: Floats  # [cells]
    counts: dict[str, Floats]  # for M, B and T: the ratings of each member
    items: Items | None = None


def paper_model(flags: Flags) -> None:
    """M_i, B_j, T_k ~ N(0, 1) and S_ijk ~ Bernoulli(sigmoid(M_i + B_j + T_k))."""
    effects = {name: normal_effects(name, 1.0, flags.counts[name]) for name in flags.members}
    _observe(flags, effects, quality_spread=1.0)


def fitted_model(data: tuple[Flags, Mixes | None]) -> None:
    """The paper's likelihood, with M_i ~ N(0, spread²), B_j ~ N(x_j · γ, bias²), T_k ~ N(0, turn²).

    The priors are bias, turn ~ |N(0, 1)| and spread ~ 1 + |N(0, 1)|. A spread held at 1 would pull
    systems that differ widely together, and their intervals would miss.
    """
    flags, mixes = data
    effects = {}
    if mixes is not None:
        bias = numpyro.sample("bias", dist.HalfNormal())
        effects[BIASES] = confounded_biases(bias, flags.counts[BIASES], mixes)
    if "T" in flags.members:
        turn = numpyro.sample("turn", dist.HalfNormal())
        effects["T"] = normal_effects("T", turn, flags.counts["T"])
    _observe(flags, effects, 1 + numpyro.sample("excess spread", dist.HalfNormal()))


def _observe(flags: Flags, effects: dict[str, Effects], quality_spread: Any) -> None:
    """Add M and the flags' likelihood to the effects of annotators and turns."""
    level = sum(effect.level for effect in effects.values())
    offsets = sum(effect.values[flags.members[name]] for name, effect in effects.items())
    quality = on_these_items = free_coordinates("_M", len(flags.counts["M"])) - level
    if flags.items is not None:
        items = item_effects(flags.items)
        offsets += items.offsets - items.level
        quality = on_these_items - items.level - items.system_levels
    numpyro.factor("prior of M", dist.Normal(0, quality_spread).log_prob(quality).sum())
    logits = on_these_items[flags.system] + offsets
    numpyro.factor("S", (flags.yeses * logits - flags.trials * jax.nn.softplus(logits)).sum())
    numpyro.deterministic("M", quality)
    if BIASES in effects:
        numpyro.deterministic(BIASES, effects[BIASES].values)


def fit_binary(ratings: Ratings, fitted: bool, settings: SamplerSettings, seed: int) -> Posterior:
    """Fit a model of yes-or-no flags.

    Args:
        ratings: Scores of 0 and 1, with or without turns and items.
        fitted: Whether to use the fitted model, and not the paper's, which has no items.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores as probabilities, and biases and spreads in logits.
    """
    flags, guess = _flags(ratings)
    tried, yeses = flags.counts["M"], np.bincount(ratings.system, ratings.score)
    guess["_M"] = logit((yeses + 1) / (tried + 2)), (1 + INFORMATION * tried) ** -0.5
    for name in flags.members:
        guess[f"_{name}"] = np.zeros_like(flags.counts[name]), 1.0
        if fitted:
            guess[_SPREAD_NAMES[name]] = 0.0, 2 * (len(flags.counts[name]) + 8) ** -0.5
    if fitted:
        guess["excess spread"] = -1.0, 0.7
        mixes = None
        if ratings.has_annotators:
            mixes, confounding_guess = annotator_mixes(ratings)
            guess |= confounding_guess
        problem = Problem(fitted_model, (flags, mixes), guess)
    else:
        problem = Problem(paper_model, flags, guess, acceptance=0.8)
    draws, biases, diagnostics = sample(problem, settings, seed)
    spreads = {}
    if ratings.has_annotators:
        spreads["bias"] = float(draws[POPULATION_SPREAD].mean()) if fitted else 1.0
    if ratings.turn is not None:
        spreads["turn"] = float(draws["turn"].mean()) if fitted else 1.0
    spreads |= {name: float(drawn.mean()) for name, drawn in item_spreads(draws).items()}
    return Posterior("binary", _scores(draws), biases, spreads, diagnostics)


def _scores(draws: dict[str, Floats]) -> Floats:
    if not (spreads := item_spreads(draws)):
        return expit(draws["M"])
    spread = np.linalg.norm(list(spreads.values()), axis=0)
    return expected_scores(np.array([0.0, 1.0]), draws["M"], np.zeros((len(spread), 1)), spread)


def _flags(ratings: Ratings) -> tuple[Flags, Guess]:
    """The model's data, and the part of `Problem.guess` that concerns items."""
    annotator = ratings.annotator if ratings.has_annotators else None
    roles = {"M": ratings.system, BIASES: annotator, "T": ratings.turn, "P": ratings.item}
    groups = {name: group for name, group in roles.items() if group is not None}
    cells, cell = np.unique(np.stack(list(groups.values())), axis=1, return_inverse=True)
    members = dict(zip(groups, cells.astype(np.int32), strict=True))
    counts = {name: np.bincount(group).astype(float) for name, group in groups.items()}
    trials, yeses = np.bincount(cell).astype(float), np.bincount(cell, ratings.score)
    system, item = members.pop("M"), members.pop("P", None)
    items, guess = (None, {}) if item is None else items_of_rows(system, item, trials)
    return Flags(system, members, trials, yeses, counts, items), guess
