"""The paper's model of yes-or-no flags, for system i, annotator j and turn k:

    M_i, B_j, T_k ~ N(0, 1)      S_ijk ~ Bernoulli(sigmoid(M_i + B_j + T_k))

A system's score is sigmoid(M_i), as in the paper: the chance of a yes from an annotator without
bias, which is further from a half than the share over all annotators.
"""

from typing import NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import expit, logit

from jaxdial.calibration.models.effects import INFORMATION, normal_effects
from jaxdial.calibration.models.evidence import Floats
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
from jaxdial.ratings.values import Indices


class FlagCells(NamedTuple):
    """Ratings with the same system, annotator and turn make one cell."""

    system: Indices  # [cells]
    members: dict[str, Indices]  # for B, and for T if there are turns: [cells]
    trials: Floats  # [cells]
    yeses: Floats  # [cells]
    counts: dict[str, Floats]  # for M, B and T: the ratings of each member


def binary_model(cells: FlagCells) -> None:
    """The model above, for NumPyro."""
    effects = {name: normal_effects(name, 1.0, cells.counts[name]) for name in cells.members}
    level = sum(effect.level for effect in effects.values())
    quality = numpyro.deterministic("M", free_coordinates("_M", len(cells.counts["M"])) - level)
    numpyro.factor("prior of M", dist.Normal().log_prob(quality).sum())
    offsets = sum(effect.values[cells.members[name]] for name, effect in effects.items())
    logits = quality[cells.system] + offsets
    numpyro.factor("S", (cells.yeses * logits - cells.trials * jax.nn.softplus(logits)).sum())
    numpyro.deterministic(BIASES, effects[BIASES].values)


def fit_paper_binary(ratings: Ratings, settings: SamplerSettings, seed: int) -> Posterior:
    """Sample the paper's model of flags with NUTS.

    Args:
        ratings: Scores of 0 and 1, with or without turns.
        settings: How long to sample.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores as probabilities, and biases in logits.
    """
    cells = _cells(ratings)
    tried, yeses = cells.counts["M"], np.bincount(ratings.system, ratings.score)
    guess: Guess = {"_M": (logit((yeses + 1) / (tried + 2)), (1 + INFORMATION * tried) ** -0.5)}
    guess |= {f"_{name}": (np.zeros_like(cells.counts[name]), 1.0) for name in cells.members}
    problem = Problem(binary_model, cells, guess, acceptance=0.8)
    draws, biases, diagnostics = sample(problem, settings, seed)
    spreads = {"bias": 1.0} if ratings.turn is None else {"bias": 1.0, "turn": 1.0}
    inference = {"nuts": f"{settings.chains}x{len(draws['M']) // settings.chains}"}
    return Posterior("binary", expit(draws["M"]), biases, spreads, diagnostics, inference)


def _cells(ratings: Ratings) -> FlagCells:
    roles = {"M": ratings.system, BIASES: ratings.annotator, "T": ratings.turn}
    groups = {name: group for name, group in roles.items() if group is not None}
    cells, cell = np.unique(np.stack(list(groups.values())), axis=1, return_inverse=True)
    members = dict(zip(groups, cells, strict=True))
    counts = {name: np.bincount(group).astype(float) for name, group in groups.items()}
    trials, yeses = np.bincount(cell).astype(float), np.bincount(cell, ratings.score)
    return FlagCells(members.pop("M"), members, trials, yeses, counts)
