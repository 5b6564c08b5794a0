"""Simulated ratings with a known truth, from each calibration model and from none of them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from jaxdial.ratings import Ratings


class Design(NamedTuple):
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
        systems = [f"s{n:03d}" for n in range(self.systems)]
        annotators = [f"a{n:06d}" for n in range(self.annotator.max() + 1)]
        return Ratings(systems, annotators, *self[:2], scores.astype(float), scale, self.turn)


def some_of_each(rng: np.random.Generator, systems: int, annotators: int, each: int) -> Design:
    """Every annotator rates `each` different systems once."""
    chosen = rng.random((annotators, systems)).argsort(axis=1)[:, :each].ravel()
    return Design(chosen, np.repeat(np.arange(annotators), each), rng.integers(0, 6, len(chosen)))


def from_model(name: str, design: Design, rng: np.random.Generator) -> tuple[Ratings, np.ndarray]:
    """Ratings, and the systems' true scores, drawn from that model's own priors."""
    return {"binary": _binary, "ordinal": _ordinal}.get(name, _stars)(name, design, rng)


def _stars(name: str, design: Design, rng: np.random.Generator) -> tuple[Ratings, np.ndarray]:
    quality = rng.normal(rng.uniform(1, 4, design.systems), 1)
    noise, bias = (1, 1) if name == "paper" else np.abs(rng.normal(size=2)) + np.array([0.01, 0])
    scores = rng.normal(quality[design.system] + design.effects(rng, bias), noise)
    return design.ratings(scores), quality


def _binary(name: str, design: Design, rng: np.random.Generator) -> tuple[Ratings, np.ndarray]:
    quality, turns = rng.normal(size=design.systems), rng.normal(size=design.turn.max() + 1)
    chance = expit(quality[design.system] + design.effects(rng, 1) + turns[design.turn])
    return design.ratings(rng.random(len(chance)) < chance, (0.0, 1.0)), expit(quality)


def _ordinal(name: str, design: Design, rng: np.random.Generator) -> tuple[Ratings, np.ndarray]:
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
