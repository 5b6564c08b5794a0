"""Simulated ratings with a known truth, from each calibration model and from none of them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from jaxdial.ratings import Ratings

# The spreads of the biases and the noise on a scale of 0 to 100, and where it is cut into stars.
BIAS, NOISE, STAR_THRESHOLDS = 8.0, 9.0, np.array([35.0, 45.0, 55.0, 65.0])


class Design(NamedTuple):
    """Who rates what: for each rating, the index of its system, annotator and turn."""

    system: np.ndarray
    annotator: np.ndarray
    turn: np.ndarray | None = None

    def effects(self, rng: np.random.Generator, spread: float) -> np.ndarray:
        """Each rating's annotator bias."""
        return rng.normal(0, spread, self.annotator.max() + 1)[self.annotator]

    @property
    def systems(self) -> int:
        return self.system.max() + 1

    def ratings(self, scores: np.ndarray, scale: tuple[float, float] = (1.0, 4.0)) -> Ratings:
        """The design with these `scores` [ratings], as a reader would return it."""
        systems = [f"s{n:03d}" for n in range(self.systems)]
        annotators = [f"a{n:06d}" for n in range(self.annotator.max() + 1)]
        return Ratings(systems, annotators, *self[:2], scores.astype(float), scale, self.turn)


def some_of_each(rng: np.random.Generator, systems: int, annotators: int, each: int) -> Design:
    """Every annotator rates `each` different systems once."""
    chosen = rng.random((annotators, systems)).argsort(axis=1)[:, :each].ravel()
    return Design(chosen, np.repeat(np.arange(annotators), each), rng.integers(0, 6, len(chosen)))


def assign(
    rng: np.random.Generator, systems: int, biases: np.ndarray, each: int, confounded: bool
) -> Design:
    """Every annotator, of `biases` [annotators], rates `each` different systems once.

    If `confounded`, the generous draw theirs from the last 60% of the systems, and the others from
    the first 60%. Otherwise all draw from all.
    """
    choices = round(0.6 * systems) if confounded else systems
    chosen, annotator, _ = some_of_each(rng, choices, len(biases), each)
    return Design(np.where(biases[annotator] > 0, chosen + systems - choices, chosen), annotator)


def rate(
    kind: str, design: Design, biases: np.ndarray, rng: np.random.Generator
) -> tuple[Ratings, np.ndarray]:
    """Ratings and the systems' true scores, where qualities lie between 35 and 65 of 100.

    Args:
        kind: "points" from 0 to 100, those points cut into five "stars", or yes-or-no "flags".
        design: Who rates what.
        biases: [annotators] in points. The truth of stars takes them to be from N(0, BIAS²).
        rng: The source of the qualities and the noise.
    """
    quality = rng.uniform(35, 65, design.systems)
    expected = quality[design.system] + biases[design.annotator]
    if kind == "flags":
        logit = NOISE * np.sqrt(3) / np.pi  # in points, for logistic noise with the spread NOISE
        flags = rng.logistic(expected, logit) > 50
        return design.ratings(flags, (0.0, 1.0)), expit((quality - 50) / logit)
    points = rng.normal(expected, NOISE)
    if kind == "points":
        return design.ratings(points, (0.0, 100.0)), quality
    truth = 1 + ndtr((quality[:, None] - STAR_THRESHOLDS) / np.hypot(NOISE, BIAS)).sum(axis=1)
    return design.ratings(1 + np.searchsorted(STAR_THRESHOLDS, points), (1.0, 5.0)), truth


def from_model(name: str, design: Design, rng: np.random.Generator) -> tuple[Ratings, np.ndarray]:
    """Ratings, and the systems' true scores, drawn from that model's own priors."""
    if name == "binary":
        return _binary(design, rng)
    if name == "ordinal":
        return _ordinal(design, rng)
    return _stars(name, design, rng)


def _stars(name: str, design: Design, rng: np.random.Generator) -> tuple[Ratings, np.ndarray]:
    if name == "paper":
        quality, noise, bias = rng.normal(rng.uniform(1, 4, design.systems), 1), 1, 1
    else:
        quality = rng.normal(2.5, np.sqrt(1.75), design.systems)
        noise, bias = 0.01 + abs(rng.normal()), abs(rng.normal())
    scores = rng.normal(quality[design.system] + design.effects(rng, bias), noise)
    return design.ratings(scores), quality


def _binary(design: Design, rng: np.random.Generator) -> tuple[Ratings, np.ndarray]:
    quality, turns = rng.normal(size=design.systems), rng.normal(size=design.turn.max() + 1)
    chance = expit(quality[design.system] + design.effects(rng, 1) + turns[design.turn])
    return design.ratings(rng.random(len(chance)) < chance, (0.0, 1.0)), expit(quality)


def _ordinal(design: Design, rng: np.random.Generator) -> tuple[Ratings, np.ndarray]:
    quality, bias = rng.normal(0, 2, design.systems), abs(rng.normal(0, 2))
    thresholds = np.sort(rng.normal(0, 3, 3))
    felt = rng.logistic(quality[design.system] + design.effects(rng, bias))
    population = quality[:, None, None] + rng.normal(0, bias, (20_000, 1))
    truth = 1 + expit(population - thresholds).sum(axis=-1).mean(axis=-1)
    return design.ratings(1 + np.searchsorted(thresholds, felt)), truth


def rounded(
    design: Design, rng: np.random.Generator, noise: float = 0.7, bias: float = 0.65
) -> tuple[Ratings, np.ndarray]:
    """Whole stars from 1 to 4, as people give them. The truth is each system's mean over all."""
    quality = rng.uniform(2, 3.8, design.systems)
    felt = rng.normal(quality[design.system] + design.effects(rng, bias), noise)
    truth = 1 + ndtr((quality[:, None] - [1.5, 2.5, 3.5]) / np.hypot(noise, bias)).sum(axis=1)
    return design.ratings(np.clip(np.rint(felt), 1, 4)), truth


def differences(scores: np.ndarray) -> np.ndarray:
    """[..., systems] to [..., pairs]."""
    a, b = np.triu_indices(scores.shape[-1], 1)
    return scores[..., a] - scores[..., b]


def covered(draws: np.ndarray, truth: np.ndarray) -> float:
    """The share of pairs whose 95% interval holds the true difference."""
    low, high = np.quantile(differences(draws), [0.025, 0.975], axis=0)
    return float(np.mean((low <= differences(truth)) & (differences(truth) <= high)))
