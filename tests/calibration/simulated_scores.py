"""Simulated studies of scores and flags, with each system's true mean over all annotators."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from jaxdial.ratings import Ratings

# Hidden scores are in points of 0 to 100. These are their usual spreads, and the cuts into stars.
BIAS, NOISE, STAR_THRESHOLDS = 8.0, 9.0, np.array([35.0, 45.0, 55.0, 65.0])
# One logit in points, where logistic noise has the spread NOISE.
LOGIT = NOISE * np.sqrt(3) / np.pi
KINDS = {"points": (0.0, 100.0), "stars": (1.0, 5.0), "flags": (0.0, 1.0), "slider": (0.0, 100.0)}

_POPULATION, _HIDDEN = 200_000, np.linspace(-100, 200, 1201)
_SLIDER_MIDDLE, _SLIDER_STRETCH = 45.0, 3.0
_RANDOM_SHARE, _CONSTANT_SHARE = 0.15, 0.1


class Design(NamedTuple):
    """Who rates what: for each rating, the index of its system, annotator, turn, item and chat."""

    system: np.ndarray
    annotator: np.ndarray
    turn: np.ndarray | None = None
    item: np.ndarray | None = None
    chat: np.ndarray | None = None

    def ratings(self, scores, scale=(1.0, 4.0)):
        """The design with these `scores` [ratings], as a reader would return it."""
        systems = [f"s{n:03d}" for n in range(self.system.max() + 1)]
        annotators = [f"a{n:06d}" for n in range(self.annotator.max() + 1)]
        made = Ratings(systems, annotators, *self[:2], np.asarray(scores, float), scale, self.turn)
        chats = None if self.chat is None else [str(chat) for chat in self.chat]
        return replace(made, item=self.item, conversation=chats)


class Study(NamedTuple):
    """A kind of study. Spreads are in points of the hidden score.

    Attributes:
        kind: "points"; those cut into five "stars"; "flags", cut at 50 with logistic noise; or a
            "slider", which stretches them threefold, so that a quarter are at its ends.
        systems: Their qualities lie evenly between the ends of `qualities`.
        annotators: Each gives `each` ratings, spread over the systems as evenly as they go.
        each: With `items`, how often each reply is rated. With `turns`, an annotator's chats.
        confounded: Whether the generous meet the last 60% of the systems, and the rest the first.
        items: The number of prompts, which move all systems by 6 points and each by 7.
        uneven: Whether some systems vary twice as much by prompt, and all fail on a few.
        turns: The ratings of one chat, which share an effect with the spread `chat`.
        taste: The spread of how well an annotator likes a system.
        unruly: Whether biases have long tails, some annotators have twice the noise of others,
            15% answer at random and 10% always give the same score.
    """

    kind: str
    systems: int
    annotators: int
    each: int
    confounded: bool = False
    items: int = 0
    uneven: bool = False
    turns: int = 0
    chat: float = 0.0
    taste: float = 0.0
    unruly: bool = False
    qualities: tuple[float, float] = (35.0, 65.0)

    def simulate(self, seed):
        """The ratings of one such study, and [systems] the truth."""
        rng = np.random.default_rng(seed)
        quality, biases = rng.uniform(*self.qualities, self.systems), self._biases(rng)
        design = self._design(rng, biases)
        system, annotator = design.system, design.annotator
        tastes = rng.normal(0, self.taste, (self.systems, self.annotators))
        hidden = quality[system] + biases[annotator] + tastes[system, annotator]
        if self.items:
            hidden += self._of_items(rng, self.items)[system, design.item]
        if self.turns:
            hidden += rng.normal(0, self.chat, design.chat.max() + 1)[design.chat]
        ratings = design.ratings(self._scores(rng, hidden, annotator), KINDS[self.kind])
        return ratings, self._truth(rng, quality)

    def _biases(self, rng, count=None):
        count = count or self.annotators
        return BIAS * (
            rng.standard_t(5, count) * 0.6**0.5 if self.unruly else rng.normal(size=count)
        )

    def _of_items(self, rng, count):
        suits = rng.normal(size=(self.systems, count))
        if self.uneven:
            suits = np.linspace(0.65, 1.3, self.systems)[:, None] * (
                1 - rng.exponential(size=suits.shape)
            )
        return rng.normal(0, 6, count) + 7 * suits

    def _design(self, rng, biases):
        if self.items:
            return every_reply(rng, self.systems, self.annotators, self.items, self.each)
        choices = round(0.6 * self.systems) if self.confounded else self.systems
        system, annotator = some_of_each(rng, choices, self.annotators, self.each)[:2]
        system = np.where(biases[annotator] > 0, system + self.systems - choices, system)
        if not self.turns:
            return Design(system, annotator)
        chat, turn = np.divmod(np.arange(len(system) * self.turns), self.turns)
        return Design(system[chat], annotator[chat], turn, chat=chat)

    def _scores(self, rng, hidden, annotator):
        count = len(hidden)
        noise = (
            rng.logistic(0, LOGIT, count) if self.kind == "flags" else rng.normal(0, NOISE, count)
        )
        if not self.unruly:
            return self._shown(hidden + noise)
        hidden = hidden + noise * rng.choice([0.7, 1.4], self.annotators)[annotator]
        manner = rng.random(self.annotators)[annotator]
        hidden = np.where(manner < _RANDOM_SHARE, rng.uniform(25, 75, count), hidden)
        return self._shown(np.where(manner > 1 - _CONSTANT_SHARE, 60.0, hidden))

    def _shown(self, hidden):
        if self.kind == "stars":
            return 1 + np.searchsorted(STAR_THRESHOLDS, hidden)
        if self.kind == "slider":
            return np.clip(np.rint(50 + _SLIDER_STRETCH * (hidden - _SLIDER_MIDDLE)), 0, 100)
        return hidden > 50 if self.kind == "flags" else hidden

    def _truth(self, rng, quality):
        """The mean score over a population of annotators, prompts and chats."""
        count = _POPULATION // 10 if self.items else _POPULATION
        offsets = self._biases(rng, count) + rng.normal(0, np.hypot(self.taste, self.chat), count)
        if self.items:
            offsets = offsets + self._of_items(rng, count)
        factors = [0.7, 1.4] if self.unruly else [1.0]
        expected = np.mean([self._expected(factor) for factor in factors], axis=0)
        truth = []
        for number, own in enumerate(quality):
            if self.items or not number:
                drawn = offsets[number] if self.items else offsets
                shares, edges = np.histogram(drawn - drawn.mean(), 400)
            middles = (edges[1:] + edges[:-1]) / 2
            truth.append(np.interp(own + middles, _HIDDEN, expected) @ shares / count)
        if not self.unruly:
            return np.array(truth)
        at_random = self._shown(np.linspace(25, 75, 10_000)).mean()
        others = _RANDOM_SHARE * at_random + _CONSTANT_SHARE * self._shown(np.array(60.0))
        return (1 - _RANDOM_SHARE - _CONSTANT_SHARE) * np.array(truth) + others

    def _expected(self, factor):
        """The mean score at each of `_HIDDEN`, with `factor` times the usual noise."""
        if self.kind == "flags":
            return expit((_HIDDEN - 50) / (factor * LOGIT))
        if self.kind == "points":
            return _HIDDEN
        slider = _SLIDER_MIDDLE + (np.arange(100) + 0.5 - 50) / _SLIDER_STRETCH
        cuts = STAR_THRESHOLDS if self.kind == "stars" else slider
        return KINDS[self.kind][0] + ndtr((_HIDDEN[:, None] - cuts) / (factor * NOISE)).sum(axis=1)


def some_of_each(rng, systems, annotators, each):
    """Every annotator gives `each` ratings, to systems in an order of their own."""
    orders = rng.random((annotators, systems)).argsort(axis=1)
    return Design(
        orders[:, np.arange(each) % systems].ravel(), np.repeat(np.arange(annotators), each)
    )


def every_reply(rng, systems, annotators, items, each):
    """Each system's reply to each item goes to `each` different annotators."""
    first = rng.integers(0, annotators, systems * items)
    stride = rng.integers(1, (annotators - 1) // max(each - 1, 1) + 1, systems * items)
    annotator = (first[:, None] + stride[:, None] * np.arange(each)).ravel() % annotators
    system, item = np.divmod(np.repeat(np.arange(systems * items), each), items)
    return Design(system, np.unique(annotator, return_inverse=True)[1], item=item)


def from_the_paper(design, flags, rng):
    """Ratings, and [systems] the truth, drawn from the priors of the paper's stars or `flags`."""
    systems, biases = design.system.max() + 1, rng.normal(size=design.annotator.max() + 1)
    if not flags:
        quality = rng.normal(rng.uniform(1, 4, systems), 1)
        return design.ratings(
            rng.normal(quality[design.system] + biases[design.annotator])
        ), quality
    quality, turn = rng.normal(size=systems), rng.integers(0, 6, len(design.system))
    felt = rng.logistic(
        quality[design.system] + biases[design.annotator] + rng.normal(size=6)[turn]
    )
    return design._replace(turn=turn).ratings(felt > 0, KINDS["flags"]), expit(quality)


def differences(scores):
    """[..., systems] to [..., pairs]."""
    a, b = np.triu_indices(scores.shape[-1], 1)
    return scores[..., a] - scores[..., b]


def held(draws, truth):
    """The share of the values of `truth` that their 95% interval holds."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    return float(np.mean((low <= truth) & (truth <= high)))


def covered(draws, truth):
    """The share of pairs whose 95% interval holds the true difference."""
    return held(differences(draws), differences(truth))
