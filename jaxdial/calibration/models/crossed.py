"""The model behind `fitted` and `ordinal`. Annotator j's hidden score of system i is

    M_i + B_j + T_ij + P_k + U_ik + C_c + R_t + noise

M is the system's quality, B the annotator's bias and T their taste for that system. P is how hard
prompt k is, U how well it suits the system, C how well conversation c went, and R the effect of
turn t. `groups` leaves out what the ratings cannot show, and `confounding` gives B its mean x · γ.

Points are the hidden score itself. Levels and flags say between which two thresholds it lies, and
its noise then has a spread of 1. A system's score is the mean over all annotators, prompts and
conversations, seen or not.

Shapes: N ratings, I systems, F fixed effects: M, γ and R, and then C thresholds.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import ndtr

from jaxdial.calibration.models import groups, thresholds
from jaxdial.calibration.models.confounding import confounding_prior
from jaxdial.calibration.models.contrasts import find_contrasts
from jaxdial.calibration.models.evidence import Floats, annotator_means, scale_factor
from jaxdial.calibration.models.groups import BIAS
from jaxdial.calibration.models.mixed import (
    NOISE,
    Marginals,
    Moments,
    Observations,
    indicators,
)
from jaxdial.calibration.models.posterior import Posterior
from jaxdial.calibration.models.spreads import MixedDraws, SpreadPrior, draw, newton_step
from jaxdial.calibration.sampling.diagnostics import Diagnostics
from jaxdial.ratings import Ratings
from jaxdial.ratings.values import Indices
from jaxdial.support.progress import ProgressBar, progress_bar

# Priors are in units of the noise for levels. For points the unit is a guess at it.
SPREAD_PRIORS = {
    NOISE: SpreadPrior(1.5, least=0.25),
    BIAS: SpreadPrior(1.0),
    groups.ITEM: SpreadPrior(0.7),
    groups.INTERACTION: SpreadPrior(0.5),
    groups.CONVERSATION: SpreadPrior(0.7),
    groups.TASTE: SpreadPrior(0.3),
    groups.IMPRESSION: SpreadPrior(0.5),
}
_QUALITY_PRIOR_OF_POINTS, _TURN_PRIOR = 4.0, 0.5
# Keeps γ's prior proper in the directions in which it is 0.
_LEAST_CONFOUNDING = 1e-3
_MOST_TURNS, _MOST_LEVELS = 50, 22
# Φ(x) is within 0.01 of sigmoid(1.7 x).
LOGITS_PER_UNIT = 1.7

_MOST_STEPS, _DAMPING = 200, 0.8
_SETTLED = 0.02  # the length of the last step, in posterior standard deviations
# Small studies leave the spreads vague, and their solutions are cheap.
_MOST_TRIED, _FEWEST_TRIED, _WORK_FOR_TRIES = 256, 32, 1e6
_BIAS_QUANTILES, _HIDDEN_SCORES = 25, np.linspace(-9, 9, 1801)


class Levels(NamedTuple):
    """Scores as ordered levels."""

    level: Indices  # [N]
    values: Floats  # [C + 1] the score that each level stands for, rising


class _Effects:
    """The effects of some ratings, for hidden scores that spread by `spread` within a system."""

    def __init__(self, ratings: Ratings, threshold_count: int) -> None:
        self.systems = len(ratings.system_names)
        self.factor, shares = np.zeros((0, 0)), None
        if len(ratings.annotator_names) > 1:
            contrasts = find_contrasts(ratings)
            if len(contrasts.within_share):
                factor = confounding_prior(ratings, contrasts)
                self.factor = factor / np.hypot(*contrasts.spreads)
                shares = annotator_means(ratings)[:, :-1]
        count = len(ratings.score)
        turns = sparse.csr_array((count, 0))
        if ratings.turn is not None and ratings.turn.any():
            turn = np.minimum(ratings.turn, _MOST_TURNS - 1)
            turns = indicators(turn, turn.max() + 1)
        unseen = sparse.csr_array((count, len(self.factor)))  # γ acts through the biases
        self.design = sparse.hstack(
            [indicators(ratings.system, self.systems), unseen, turns], "csr"
        )
        self.turn_shares = turns.sum(axis=0) / count
        self.turns = slice(self.systems + len(self.factor), self.design.shape[1])
        fixed, bias_means = self.design.shape[1] + threshold_count, None
        # The population's mean of the effects that are not 0 on average.
        self.average = np.zeros(fixed)
        self.average[self.turns] = self.turn_shares
        if shares is not None:
            bias_means = shares @ sparse.eye_array(self.systems, fixed, k=self.systems)
            self.average += bias_means.mean(axis=0)
        self.groups = groups.find_groups(ratings, bias_means)
        self.layout = groups.lay_out(self.groups, ratings.system, fixed)

    def precision(self, quality_spread: float, spread: float) -> Floats:
        """That of the prior of M, γ and R."""
        confounding = spread**2 * self.factor @ self.factor.T
        confounding += _LEAST_CONFOUNDING**2 * np.eye(len(confounding))
        return np.asarray(
            linalg.block_diag(
                np.eye(self.systems) / quality_spread**2,
                np.linalg.inv(confounding),
                np.eye(len(self.turn_shares)) / _TURN_PRIOR**2,
            )
        )

    def first_spreads(self) -> dict[str, float]:
        return {group.name: SPREAD_PRIORS[group.name].mean * 0.7 for group in self.groups}

    def qualities(self, fixed: Floats) -> Floats:
        """[draws, I] each system's mean hidden score, from `fixed` [draws, F]."""
        return np.asarray(fixed[:, : self.systems] + (fixed @ self.average)[:, None])

    def population_spreads(self, fit: Marginals, spreads: Mapping[str, Any]) -> dict[str, Floats]:
        """`spreads`, with what x · γ adds to that of the biases, and with that of the turns."""
        found = dict(spreads)
        if BIAS in found:
            # x · γ's own variance would be too much, as γ fits some of the scatter around it.
            added = fit.effects(BIAS).mean.var() - fit.deviations(BIAS).var()
            found[BIAS] = np.sqrt(np.maximum(found[BIAS] ** 2 + added, found[BIAS] ** 2 / 4))
        if len(self.turn_shares):
            turns = fit.fixed[0][self.turns]
            found["turn"] = np.sqrt(self.turn_shares @ (turns - self.turn_shares @ turns) ** 2)
        return found

    def hidden_spread(self, spreads: Mapping[str, Any]) -> Floats:
        """That of one system's hidden scores, from population spreads beside a noise of 1."""
        kept = self._bundled_shares()
        return np.asarray(np.sqrt(1 + sum(kept.get(k, 1) * one**2 for k, one in spreads.items())))

    def _bundled_shares(self) -> dict[str, float]:
        """For each bundled group, the share of its variance that did not join the noise."""
        dense = self.layout.dense
        return {
            one.name: float(np.mean(one.loading**2)) for one in dense if one.loading is not None
        }

    def reported(self, spreads: Mapping[str, Any], unit: float) -> dict[str, float]:
        """The posterior means of population `spreads`, times `unit`."""
        means = {name: float(np.mean(drawn)) for name, drawn in spreads.items()}
        if NOISE in means:
            joined = sum((1 - kept) * means[k] ** 2 for k, kept in self._bundled_shares().items())
            means[NOISE] = float(np.sqrt(max(means[NOISE] ** 2 - joined, 0)))
        return {name: unit * mean for name, mean in means.items()}

    def draw(self, fit: Marginals, count: int, seed: int, bar: ProgressBar) -> MixedDraws:
        work = len(fit.seen.values) + self.layout.width**2 / 30
        tried = int(np.clip(min(_WORK_FOR_TRIES / work, count / 30), _FEWEST_TRIED, _MOST_TRIED))
        return draw(fit, SPREAD_PRIORS, tried, count, np.random.default_rng(seed), bar)

    def posterior(
        self, model: str, fit: "_Mode", scores: Floats, spreads: Mapping[str, Any], unit: float
    ) -> Posterior:
        moments = None
        if BIAS in spreads:
            mean, variance = fit.marginals.effects(BIAS)
            mean = mean - fit.marginals.layout.means[BIAS].mean(axis=0) @ fit.marginals.coefficients
            moments = np.stack([unit * mean, unit**2 * (mean**2 + variance)])
        # The draws are independent, so all that can fail is the search for the mode.
        diagnostics = Diagnostics(1.0 if fit.settled else None, float(len(scores)), 0)
        inference = {
            "importance" if model == "star" else "ep": len(scores),
            "bundled": "+".join(self._bundled_shares()) or None,
        }
        return Posterior(
            model, scores, moments, self.reported(spreads, unit), diagnostics, inference
        )


class _Mode(NamedTuple):
    marginals: Marginals
    settled: bool


def fit_points(ratings: Ratings, count: int, seed: int) -> Posterior:
    """Fit the model to scores that are taken as they are.

    Args:
        ratings: Scores on any scale.
        count: The number of draws.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores, biases and spreads in points of the ratings' scale.
    """
    effects, centre = _Effects(ratings, 0), ratings.score.mean()
    # Half of the variance. One more rating, a third of the scale away, keeps it from 0.
    squares = np.sum((ratings.score - centre) ** 2) + scale_factor(ratings.scale) ** 2
    unit = float(np.sqrt(squares / (len(ratings.score) + 1) / 2))
    spread = np.sqrt(np.mean(_within_systems(ratings) ** 2)) / unit
    precision = effects.precision(_QUALITY_PRIOR_OF_POINTS, spread)
    values = (ratings.score - centre) / unit
    seen = Observations(values, 0 * values, effects.design, precision, np.zeros(len(precision)))
    with progress_bar("fitting", None, "steps", delay=3) as bar:
        mode = _mode_of_points(effects, seen, bar)
        drawn = effects.draw(mode.marginals, count, seed, bar)
    spreads = effects.population_spreads(mode.marginals, drawn.spreads)
    scores = centre + unit * effects.qualities(drawn.fixed)
    return effects.posterior("star", mode, scores, spreads, unit)


def spreads_in_points(ratings: Ratings) -> dict[str, float]:
    """The noise and the other spreads that the ratings can show, with any score taken as points."""
    return fit_points(ratings, 2000, 0).spreads


def _within_systems(ratings: Ratings) -> Floats:
    means = np.bincount(ratings.system, ratings.score) / np.bincount(ratings.system)
    return ratings.score - means[ratings.system]


def _mode_of_points(effects: _Effects, seen: Observations, bar: ProgressBar) -> _Mode:
    spreads = {NOISE: 1.0} | effects.first_spreads()
    for _ in range(_MOST_STEPS):
        fit = Marginals(effects.layout, seen, spreads)
        step = newton_step(fit, SPREAD_PRIORS)
        if step.length < _SETTLED:
            return _Mode(fit, True)
        spreads = _moved(spreads, _DAMPING * step.change)
        bar.update()
    return _Mode(fit, False)


def _moved(spreads: Mapping[str, float], change: Floats) -> dict[str, float]:
    return {name: spreads[name] * np.exp(by) for name, by in zip(spreads, change, strict=True)}


def fit_levels(ratings: Ratings, model: str, count: int, seed: int) -> Posterior:
    """Fit the model to scores that are ordered levels, of which flags have two.

    Args:
        ratings: Scores on any scale, or flags.
        model: What the result calls the model.
        count: The number of draws.
        seed: The same seed gives the same draws.

    Returns:
        The posterior, with scores on the ratings' scale, and biases and spreads in logits.
    """
    levels = levels_of(ratings)
    effects = _Effects(ratings, len(levels.values) - 1)
    with progress_bar("fitting", None, "steps", delay=3) as bar:
        mode = _mode_of_levels(effects, levels, bar)
        drawn = effects.draw(mode.marginals, count, seed, bar)
    spreads = effects.population_spreads(mode.marginals, drawn.spreads)
    spread = np.broadcast_to(effects.hidden_spread(spreads), count)[:, None]
    above = _share_above(mode.marginals, float(spread.mean()))
    qualities, scores = effects.qualities(drawn.fixed), levels.values[0]
    cuts = drawn.fixed[:, effects.design.shape[1] :]
    for step, cut in zip(np.diff(levels.values), cuts.T, strict=True):
        scores = scores + step * np.interp(
            (qualities - cut[:, None]) / spread, _HIDDEN_SCORES, above
        )
    return effects.posterior(model, mode, scores, spreads, LOGITS_PER_UNIT)


def levels_of(ratings: Ratings) -> Levels:
    """The scores that were given. If they are many, 20 equal steps lie between the scale's ends."""
    values = np.unique(ratings.score)
    if len(values) == 1:
        values = np.union1d(values, ratings.scale)
    if len(values) <= _MOST_LEVELS:
        return Levels(np.searchsorted(values, ratings.score), values)
    step = np.searchsorted(np.linspace(*ratings.scale, _MOST_LEVELS - 1), ratings.score)
    _, level = np.unique(step + (ratings.score >= ratings.scale[1]), return_inverse=True)
    return Levels(level, np.bincount(level, ratings.score) / np.bincount(level))


def _mode_of_levels(effects: _Effects, levels: Levels, bar: ProgressBar) -> _Mode:
    """Improve the stand-ins for the ratings, the thresholds and the spreads together."""
    spreads, first_cut = effects.first_spreads(), effects.design.shape[1]
    spread = quality_spread = float(effects.hidden_spread(spreads))
    cuts = spread * thresholds.first_thresholds(levels.level, len(levels.values))
    predicted = Moments(np.zeros(len(levels.level)), np.full(len(levels.level), spread**2 - 1))
    last = np.zeros(effects.layout.fixed)
    for _ in range(_MOST_STEPS):
        own = thresholds.observe(levels.level, cuts, predicted)
        cut_precision = own.precision + np.eye(len(cuts)) / (2 * quality_spread) ** 2
        seen = own._replace(
            design=sparse.hstack([effects.design, own.design], "csr"),
            precision=linalg.block_diag(effects.precision(quality_spread, spread), cut_precision),
            shift=np.append(np.zeros(first_cut), own.shift),
        )
        fit = Marginals(effects.layout, seen, spreads)
        step, (fixed, factor) = newton_step(fit, SPREAD_PRIORS), fit.fixed
        moved = np.sqrt(np.mean(((fixed - last) @ factor) ** 2))
        if max(step.length, moved) < _SETTLED:
            return _Mode(fit, True)
        left_out = fit.left_out()
        found = left_out.mean - own.design @ fixed[first_cut:], left_out.variance
        predicted = Moments(
            *(old + _DAMPING * (new - old) for old, new in zip(predicted, found, strict=True))
        )
        cuts = thresholds.step_towards(cuts, fixed[first_cut:], _DAMPING)
        spread = float(effects.hidden_spread(effects.population_spreads(fit, spreads)))
        # Equal systems get a flat prior on each share, and systems that differ get a wider one.
        quality_spread = float(np.hypot(spread, fixed[: effects.systems].std()))
        spreads, last = _moved(spreads, _DAMPING * step.change), fixed
        bar.update()
    return _Mode(fit, False)


def _share_above(fit: Marginals, spread: float) -> Floats:
    """The share of hidden scores above a threshold that lies `_HIDDEN_SCORES` spreads below M.

    It would be Φ if the biases were normal. They keep the shape that they were found to have.
    """
    biases = np.zeros(1)
    if BIAS in fit.spreads:
        quantiles = (np.arange(_BIAS_QUANTILES) + 0.5) / _BIAS_QUANTILES
        biases = np.quantile(fit.effects(BIAS).mean, quantiles)
    biases = biases - biases.mean()
    rest = np.sqrt(max(spread**2 - biases.var(), 1))
    hidden = _HIDDEN_SCORES[:, None] * np.hypot(rest, biases.std()) + biases
    return np.asarray(ndtr(hidden / rest).mean(axis=1))
