"""The paper's model of yes-or-no flags, for system i, annotator j and turn k:

    M_i, B_j, T_k ~ N(0, 1)      S_ijk ~ Bernoulli(sigmoid(M_i + B_j + T_k))

A system's score is sigmoid(M_i). The fitted model estimates all three spreads, and lets B_j
depend on the systems that j met, as `confounding` explains.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import expit, logit

from jaxdial.calibration.effects import (
    INFORMATION,
    POPULATION_SPREAD,
    Effects,
    Mixes,
    annotator_mixes,
    confounded_biases,
    normal_effects,
)
from jaxdial.calibration.evidence import Floats
from jaxdial.calibration.posterior import Posterior
from jaxdial.calibration.sampler import BIASES, Problem, SamplerSettings, free_coordinates, sample
from jaxdial.ratings import Ratings

_SPREAD_NAMES = {BIASES: "bias", "T": "turn"}


class Flags(NamedTuple):
    """Ratings with the same system, annotator and turn make one cell."""

    system: Any  # [cells]
    members: dict[str, Any]  # for B, and for T if there are turns: [cells]
    trials: Floats  # [cells]
    yeses: Floats  # [cells]
    counts: dict[str, Floats]  # for M, B and T: the ratings of each member


def paper_model(flags: Flags) -> None:
    """M_i, B_j, T_k ~ N(0, 1) and S_ijk ~ Bernoulli(sigmoid(M_i + B_j + T_k))."""
    effects = {name: normal_effects(name, 1.0, flags.counts[name]) for name in flags.members}
    _observe(flags, effects, quality_spread=1.0)


def fitted_model(data: tuple[Flags, Mixes]) -> None:
    """The paper's likelihood, with M_i ~ N(0, spread²), B_j ~ N(x_j · γ, bias²), T_k ~ N(0, turn²).

    The priors are bias, turn ~ |N(0, 1)| and spread ~ 1 + |N(0, 1)|. A spread held at 1 would pull
    systems that differ widely together, and their intervals would miss.
    """
    flags, mixes = data
    bias = numpyro.sample("bias", dist.HalfNormal())
    effects = {BIASES: confounded_biases(bias, flags.counts[BIASES], mixes)}
    if "T" in flags.members:
        turn = numpyro.sample("turn", dist.HalfNormal())
        effects["T"] = normal_effects("T", turn, flags.counts["T"])
    _observe(flags, effects, 1 + numpyro.sample("excess spread", dist.HalfNormal()))


def _observe(flags: Flags, effects: dict[str, Effects], quality_spread: Any) -> None:
    """Add M and the flags' likelihood to the effects of annotators and turns."""
    level = sum(effect.level for effect in effects.values())
    quality = free_coordinates("_M", len(flags.counts["M"])) - level
    numpyro.factor("prior of M", dist.Normal(0, quality_spread).log_prob(quality).sum())
    offsets = sum(effect.values[flags.members[name]] for name, effect in effects.items())
    logits = quality[flags.system] + offsets
    numpyro.factor("S", (flags.yeses * logits - flags.trials * jax.nn.softplus(logits)).sum())
    numpyro.deterministic("M", quality)
    numpyro.deterministic(BIASES, effects[BIASES].values)


def fit_binary(ratings: Ratings, fitted: bool, settings: SamplerSettings, seed: int) -> Posterior:
    """Fit a model of yes-or-no flags.

    Args:
        ratings: Scores of 0 and 1, with or without turns.
        fitted: Whether to use the fitted model, and not the paper's.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores as probabilities, and biases and spreads in logits.
    """
    flags = _flags(ratings)
    tried, yeses = flags.counts["M"], np.bincount(ratings.system, ratings.score)
    guess: dict[str, Any] = {
        "_M": (logit((yeses + 1) / (tried + 2)), (1 + INFORMATION * tried) ** -0.5)
    }
    for name in flags.members:
        guess[f"_{name}"] = np.zeros_like(flags.counts[name]), 1.0
        if fitted:
            guess[_SPREAD_NAMES[name]] = 0.0, 2 * (len(flags.counts[name]) + 8) ** -0.5
    if fitted:
        guess["excess spread"] = -1.0, 0.7
        mixes, confounding_guess = annotator_mixes(ratings)
        problem = Problem(fitted_model, (flags, mixes), guess | confounding_guess)
    else:
        problem = Problem(paper_model, flags, guess, acceptance=0.8)
    draws, biases, diagnostics = sample(problem, settings, seed)
    assert biases is not None
    spreads = {"bias": float(draws[POPULATION_SPREAD].mean()) if fitted else 1.0}
    if ratings.turn is not None:
        spreads["turn"] = float(draws["turn"].mean()) if fitted else 1.0
    return Posterior("binary", expit(draws["M"]), biases, spreads, diagnostics)


def _flags(ratings: Ratings) -> Flags:
    groups = {"M": ratings.system, BIASES: ratings.annotator}
    if ratings.turn is not None:
        groups["T"] = ratings.turn
    cells, cell = np.unique(np.stack(list(groups.values())), axis=1, return_inverse=True)
    members = dict(zip(groups, cells.astype(np.int32), strict=True))
    counts = {name: np.bincount(group).astype(float) for name, group in groups.items()}
    trials, yeses = np.bincount(cell).astype(float), np.bincount(cell, ratings.score)
    return Flags(members.pop("M"), members, trials, yeses, counts)
