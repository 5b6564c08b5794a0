"""Simulated scores of replies to prompts, with the truth for new prompts."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtr

from benchmarks import simulated_ratings as simulate
from jaxdial.ratings import Ratings
from tests.calibration.simulated_votes import suitability

# How many new prompts the truth is averaged over.
_NEW_PROMPTS = 2000


def every_reply(
    rng: np.random.Generator, systems: int, annotators: int, items: int, each: int
) -> tuple[simulate.Design, np.ndarray]:
    """Each system's reply to each item goes to `each` annotators. Returns the items too."""
    annotator = rng.random((systems * items, annotators)).argsort(axis=1)[:, :each].ravel()
    system, item = np.divmod(np.repeat(np.arange(systems * items), each), items)
    return simulate.Design(system, annotator), item


def rate_replies(
    kind: str, design: simulate.Design, item: np.ndarray, uneven: bool, rng: np.random.Generator
) -> tuple[Ratings, np.ndarray]:
    """As `simulated_ratings.rate`, where prompts move all systems by 6 points, and each by 7."""
    quality = rng.uniform(40, 60, (design.systems, 1))
    seen, new = (
        quality + rng.normal(0, 6, items) + 7 * suitability(rng, design.systems, items, uneven)
        for items in (item.max() + 1, 10 * _NEW_PROMPTS)
    )
    expected = seen[design.system, item] + design.effects(rng, simulate.BIAS)
    if kind == "flags":
        unit = simulate.NOISE * np.sqrt(3) / np.pi
        ratings = design.ratings(rng.logistic(expected, unit) > 50, (0.0, 1.0))
        truth = expit((new - 50) / unit)
    elif kind == "points":
        ratings, truth = design.ratings(rng.normal(expected, simulate.NOISE), (0.0, 100.0)), new
    else:
        stars = np.searchsorted(simulate.STAR_THRESHOLDS, rng.normal(expected, simulate.NOISE))
        above = new[..., None] - simulate.STAR_THRESHOLDS
        ratings = design.ratings(1 + stars, (1.0, 5.0))
        truth = 1 + ndtr(above / np.hypot(simulate.NOISE, simulate.BIAS)).sum(axis=-1)
    return replace(ratings, item=item), truth.mean(axis=1)
