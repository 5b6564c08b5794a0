"""Simulated preferences, with the truth for new prompts."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logit, ndtr, softmax

from jaxdial.ratings import Preferences

# How many new prompts the truth is averaged over.
_NEW_PROMPTS = 2000


class Pairings(NamedTuple):
    """Who sees what: for each choice, the index of its two systems, annotator and item."""

    left: np.ndarray
    right: np.ndarray
    annotator: np.ndarray
    item: np.ndarray

    @property
    def systems(self) -> int:
        return max(self.left.max(), self.right.max()) + 1

    def preferences(self, outcome: np.ndarray) -> Preferences:
        """The pairings with this `outcome` [choices], as a reader would return them."""
        return Preferences(
            system_names=[f"s{n:03d}" for n in range(self.systems)],
            annotator_names=[f"a{n:06d}" for n in range(self.annotator.max() + 1)],
            outcome=outcome.astype(float),
            **self._asdict(),
        )


def pair_at_random(
    rng: np.random.Generator, systems: int, annotators: int, items: int, choices: int
) -> Pairings:
    """Any two systems on any item. As in a real crowd, a few annotators do much of the work."""
    left = rng.integers(systems, size=choices)
    right = (left + rng.integers(1, systems, choices)) % systems
    zeal = 1 / np.arange(3, annotators + 3)
    further = rng.choice(annotators, choices - annotators, p=zeal / zeal.sum())
    annotator = np.append(np.arange(annotators), further)
    return Pairings(left, right, annotator, rng.permutation(choices) % items)


def every_pair(
    rng: np.random.Generator, systems: int, annotators: int, each: int, items: int
) -> Pairings:
    """All pairs meet equally often on each item, in either order, before any of the annotators."""
    pairs, number = np.stack(np.triu_indices(systems, 1), axis=1), np.arange(annotators * each)
    left, right = rng.permuted(pairs[number % len(pairs)], axis=1).T
    return Pairings(left, right, rng.permutation(number // each), number // len(pairs) % items)


class DavidsonCrowd:
    """Annotators as the model has them. They favour the left, and tie in a quarter of choices."""

    def __init__(self, rng: np.random.Generator, annotators: int) -> None:
        self.care = rng.lognormal(0, 0.5, annotators)
        self.side = rng.normal(0.3, 0.4, annotators)
        self.tie = rng.normal(-0.5, 0.8, annotators)

    def chances(self, lead: np.ndarray, who: np.ndarray) -> np.ndarray:
        """[3, ...] of right, tie and left, where `who` sees a left reply that is `lead` better."""
        half = (self.care[who] * lead + self.side[who]) / 2
        return softmax(np.broadcast_arrays(-half, self.tie[who], half), axis=0)


class UnrulyCrowd:
    """Annotators who break the model.

    Most follow Thurstone's model, with a band of ties. 15% guess, 10% always click on the left, and
    5% take the worse reply.
    """

    def __init__(self, rng: np.random.Generator, annotators: int) -> None:
        kind = rng.choice(4, annotators, p=[0.7, 0.15, 0.1, 0.05])
        self.care = np.array([1.0, 0.0, 0.0, -1.0])[kind]
        self.side = np.array([0.0, 0.0, 9.0, 0.0])[kind]
        self.band = rng.uniform(0, 0.8, annotators)

    def chances(self, lead: np.ndarray, who: np.ndarray) -> np.ndarray:
        """As `DavidsonCrowd.chances`."""
        felt = self.care[who] * lead + self.side[who]
        right, left = ndtr(-felt - self.band[who]), ndtr(felt - self.band[who])
        return np.stack([right, 1 - left - right, left])


Crowd = DavidsonCrowd | UnrulyCrowd


def suitability(rng: np.random.Generator, systems: int, items: int, uneven: bool) -> np.ndarray:
    """[systems, items] how well each prompt suits each system, with a spread of about 1.

    If `uneven`, the last system varies twice as much as the first, and all fail on a few prompts.
    """
    if not uneven:
        return rng.normal(size=(systems, items))
    return np.linspace(0.65, 1.3, systems)[:, None] * (1 - rng.exponential(size=(systems, items)))


def choose(
    pairings: Pairings, crowd: Crowd, lead: np.ndarray, rng: np.random.Generator
) -> Preferences:
    """The crowd's choices, where the left reply is `lead` [choices] better than the right one."""
    below = crowd.chances(lead, pairings.annotator).cumsum(axis=0)[:2]
    return pairings.preferences((rng.random(len(lead)) > below).sum(axis=0) / 2)


def true_strengths(pairings: Pairings, crowd: Crowd, quality: np.ndarray) -> np.ndarray:
    """[systems] strengths by their definition, from the `quality` [systems, prompts] of replies."""
    weights = np.bincount(pairings.annotator) / len(pairings.annotator)
    grid = np.linspace(-15, 15, 1501)
    _, tie, left = crowd.chances(grid[::15, None], np.arange(len(weights)))
    shares = CubicSpline(grid[::15], (left + tie / 2) @ weights)(grid)
    on_the_left = np.empty((len(quality),) * 2)
    for system, own in enumerate(quality):
        nearest = np.rint((own - quality).clip(-15, 15) * 50 + 750).astype(int)
        on_the_left[system] = shares[nearest].mean(axis=1)
    return logit((on_the_left + 1 - on_the_left.T) / 2).mean(axis=1)


def prefer(
    pairings: Pairings,
    unruly: bool,
    interaction: float,
    tastes: float,
    rng: np.random.Generator,
) -> tuple[Preferences, np.ndarray]:
    """Preferences, and the systems' true strengths on new prompts.

    Args:
        pairings: Who sees what.
        unruly: Whether annotators and prompts break the model's assumptions.
        interaction: The spread of how well a prompt suits a system, in logits.
        tastes: The spread of how well an annotator likes a system. The truth is for new tastes.
        rng: The source of all that is drawn.
    """
    left, right, annotator, item = pairings
    systems, annotators = pairings.systems, annotator.max() + 1
    crowd = (UnrulyCrowd if unruly else DavidsonCrowd)(rng, annotators)
    quality = rng.uniform(-1.2, 1.2, (systems, 1))
    seen, new = (
        quality + interaction * suitability(rng, systems, items, unruly)
        for items in (item.max() + 1, _NEW_PROMPTS)
    )
    liking = rng.normal(0, tastes, (systems, annotators))
    lead = seen[left, item] + liking[left, annotator] - seen[right, item] - liking[right, annotator]
    choices = choose(pairings, crowd, lead, rng)
    return choices, true_strengths(pairings, crowd, rng.normal(new, tastes))
