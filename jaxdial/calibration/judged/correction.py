"""Prediction-powered inference with a tuned weight (Angelopoulos, Duchi and Zrnic, 2023).

A verdict's *surprise* is how far it lies from what the judge says of that system, or of that pair,
over all cases. On a random subset the surprises average 0, whatever the judge's bias. So the fit to

    rating − weight · surprise

estimates the same as the fit to people's ratings, and without the luck of the draw that the judge
can see. The weight is the one that leaves the differences the least variance.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from jaxdial.calibration.comparisons import side_is_confounded
from jaxdial.calibration.judged.estimates import Estimates
from jaxdial.calibration.judged.fits import Fit, Folds, Matrix, deviations, one_hot, without_each
from jaxdial.calibration.judged.preference_fit import Pairings, fit_preferences
from jaxdial.calibration.judged.score_fit import fit_scores
from jaxdial.calibration.models.evidence import Floats
from jaxdial.ratings import Preferences
from jaxdial.ratings.judged_values import CaseAnswers, Judged
from jaxdial.ratings.values import Indices

# Any pull towards 0 would keep the surprises from averaging 0, so this only keeps the fit finite.
_JUDGES_PRIOR_SD = 10.0
_NO_SURPRISE = 1e-9


class Corrected(NamedTuple):
    """The estimates with the judge's help and from people `alone`, and the fit behind the first."""

    estimates: Estimates
    alone: Estimates
    weight: float
    fit: Fit
    folds: Folds

    @property
    def gain(self) -> float:
        """The share more ratings that people alone would need for differences as precise."""
        a, b = np.triu_indices(len(self.alone.means), 1)
        alone, helped = (
            ((one.of_differences(a, b) if len(a) else one.of_systems())["sd"] ** 2).sum()
            for one in (self.alone, self.estimates)
        )
        return max(float(alone / helped - 1), 0)


class _Expected(NamedTuple):
    """The judge's `means` [1 + folds, groups], and the `group` of each verdict [verdicts]."""

    means: Floats
    group: Indices


def people_alone(judged: Judged) -> Corrected:
    """The estimates from people's ratings, with no weight for the judge."""
    people = judged.people
    folds = Folds.of(people.item, judged.verdicts.item, len(judged.system_names))
    fit = _fitter(judged, folds)(people.value)
    alone = Estimates.of(fit, fit.resampled, people, folds)
    return Corrected(alone, alone, 0.0, fit, folds)


def corrected(judged: Judged) -> Corrected:
    """Estimate what people would say. Each system must have their ratings on two items or more."""
    alone, people = people_alone(judged), judged.people
    if not np.isin(people.case, judged.verdicts.case).any():
        return alone
    folds, expected = alone.folds, _expected(judged, alone.folds)
    of_rating = _verdicts_of(people, judged.verdicts)
    surprises = of_rating @ (judged.verdicts.value - expected.means[0, expected.group])
    if np.abs(surprises).max() < _NO_SURPRISE * np.ptp(judged.scale):
        return alone
    tuned = partial(_tuned_weights, items=len(np.unique(folds.of_item[people.item])))
    fit = alone.fit
    weights = tuned(_contrasts(fit.resampled), _contrasts(fit.moved(surprises)))
    if judged.pairwise:
        weights = weights.clip(-1, 1)  # a verdict cannot tell of more than a whole win
    if weights[0]:
        fit = _fitter(judged, folds)(people.value - weights[0] * surprises)
    luck = fit.moved(surprises)
    # The judge's own means are estimates too, and change with each fold.
    groups = of_rating @ one_hot(expected.group, expected.means.shape[1])
    drift = (expected.means - expected.means[0]) @ fit.moved_by_each(groups).T
    resampled = fit.resampled + weights[0] * drift - _cost_of_tuning(weights, luck)
    levels = np.zeros(1)
    if not judged.pairwise:
        # A judge that knows a hard prompt need not know the better reply to it, or the other way
        # round. So the level that all systems share has a weight of its own.
        levels = tuned(_level(fit.resampled), _level(luck))
        resampled -= levels[0] * _level(luck - drift) + _cost_of_tuning(levels, _level(luck))
    weight = weights[0] if len(judged.system_names) > 1 else levels[0]
    estimates = Estimates.of(fit, resampled, people, folds)
    return Corrected(estimates, alone.estimates, float(weight), fit, folds)


def _tuned_weights(target: Floats, luck: Floats, items: int) -> Floats:
    """[1 + folds] the weight for which `target` − weight · `luck` [1 + folds, M] varies least.

    It is 0 unless it clearly differs from 0, so that a useless judge adds no noise.
    """
    own, others = deviations(target), deviations(luck)
    covariance, variance = (without_each((x * others).sum(axis=1)) for x in (own, others))
    if variance.min() <= _NO_SURPRISE * variance[0]:
        return np.zeros(len(target))
    weights = covariance / variance
    doubt = stdtrit(items - 1, 0.975) ** 2 * np.sum(deviations(weights) ** 2)
    return weights * (1 - doubt / weights[0] ** 2 if weights[0] ** 2 > doubt else 0)


def _cost_of_tuning(weights: Floats, luck: Floats) -> Floats:
    """Each fold is corrected with the weight of the other folds, as a new item would be."""
    return (weights - weights[0])[:, None] * luck


def _fitter(judged: Judged, folds: Folds) -> Callable[[Floats], Fit]:
    if judged.pairwise:
        pairings = pairings_of(judged, judged.people)
        return partial(fit_preferences, judged.people, folds=folds, pairings=pairings)
    return partial(fit_scores, judged.people, folds=folds, scale=judged.scale)


def pairings_of(judged: Judged, answers: CaseAnswers) -> Pairings:
    """Those of people's or the judge's `answers`, with a term for the side if it can be told."""
    choices = judged.as_question(answers)
    assert isinstance(choices, Preferences)
    return Pairings.of(answers, len(judged.system_names), not side_is_confounded(choices))


def _expected(judged: Judged, folds: Folds) -> _Expected:
    verdicts = judged.verdicts
    if judged.pairwise:
        pairings = pairings_of(judged, verdicts)
        fit = fit_preferences(verdicts, verdicts.value, folds, pairings, _JUDGES_PRIOR_SD)
        return _Expected(fit.shares, pairings.of_answer)
    systems, group = np.unique(verdicts.system, return_inverse=True)
    counts, totals = (
        folds.sums(verdicts.item, group, values, len(systems))
        for values in (np.ones(verdicts.size), verdicts.value)
    )
    means = np.where(counts > 0, totals / np.maximum(counts, 1), totals[0] / counts[0])
    return _Expected(means, group)


def _verdicts_of(people: CaseAnswers, verdicts: CaseAnswers) -> Matrix:
    """[ratings, verdicts] averages the verdicts on each rating's case, if it has any."""
    cases = max(people.case.max(), verdicts.case.max()) + 1
    averaging = one_hot(verdicts.case, cases) * (
        1 / np.bincount(verdicts.case)[verdicts.case, None]
    )
    return one_hot(people.case, cases) @ averaging.T


def _level(scores: Floats) -> Floats:
    return scores.mean(axis=1, keepdims=True)


def _contrasts(scores: Floats) -> Floats:
    return scores - _level(scores)
