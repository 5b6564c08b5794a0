"""How large a study must be to detect a difference between two of its systems.

Each annotator gives the same number of ratings, spread over the systems or their pairs as evenly
as they go, as `jaxdial study` assigns them. To detect a difference is to get a 95% interval that
leaves out 0. Flags are planned as scores of 0 and 1.
"""

import math
from bisect import bisect_left
from functools import partial
from typing import NamedTuple

from scipy.special import ndtr, stdtrit

from jaxdial.calibration.models.confounding import USUAL_STRENGTH, variance_ratio
from jaxdial.calibration.models.evidence import Spreads, scale_factor
from jaxdial.calibration.planning.pilots import Expected
from jaxdial.support.errors import JaxdialError

_MAX_ANNOTATORS = 10**8


class StudyShape(NamedTuple):
    """How many systems a study compares, and how many ratings each annotator gives.

    Attributes:
        most_prompts: How many there are, or None if no reply or pair need be rated twice.
    """

    systems: int
    per_annotator: int
    most_prompts: int | None = None

    def prompts_for(self, ratings: float) -> float:
        """How many a study uses that has so many `ratings` of each system or pair."""
        return min(ratings, self.most_prompts or math.inf)


class StudySize(NamedTuple):
    """A study's size, and the chance that it detects the difference."""

    annotators: int
    ratings: int
    per_system: int
    prompts: int
    power: float


def smallest_study(
    expected: Expected, shape: StudyShape, difference: float, power: float
) -> StudySize:
    """Find the smallest study that detects a difference.

    Args:
        expected: What the ratings will be like.
        shape: What is fixed of the study.
        difference: The true difference between two of the systems, in the units of the spreads.
        power: The least chance of detecting it.

    Returns:
        The study's size, and the power that it reaches.
    """
    of_kind = _of_preferences if expected.model == "pairwise" else _of_scores
    size_with = partial(of_kind, expected, shape, difference)
    sizes = range(max(2, math.ceil(2 * shape.systems / shape.per_annotator)), _MAX_ANNOTATORS)
    place = bisect_left(sizes, power, key=lambda annotators: size_with(annotators).power)
    if place < len(sizes):
        return size_with(sizes[place])
    if expected.spreads.interaction and shape.most_prompts:
        raise JaxdialError(
            f"--prompt-count {shape.most_prompts}: however many ratings they get, the chance of "
            f"detecting this difference stays at {size_with(sizes[-1]).power:.0%}. Pass more, or "
            "leave the flag out to learn how many it takes."
        )
    raise JaxdialError("No study could detect so small a --difference. Pass a larger one.")


def _of_scores(
    expected: Expected, shape: StudyShape, difference: float, annotators: int
) -> StudySize:
    (noise, bias, taste, interaction), (systems, count, _) = expected.spreads, shape
    # An annotator's taste is the same in all their ratings of a system.
    true = Spreads(math.sqrt(noise**2 + max(count / systems, 1) * taste**2), bias)
    assumed = None
    if (expected.method, expected.model) == ("paper", "star"):
        assumed = Spreads(scale_factor(expected.scale), scale_factor(expected.scale))
    per_system = annotators * count / systems
    prompts = shape.prompts_for(per_system)
    of_prompts = 2 * (interaction or 0) ** 2 / prompts
    stated, actual = (one / annotators for one in _variances(shape, true, assumed))
    if assumed:
        reached = _power(difference, stated, actual + of_prompts, math.inf)
    else:
        # Spreads that are fitted are uncertain too, which widens a small study's interval.
        freedom = annotators * max(count - 1, 1) - systems + 1.0
        freedom = min(freedom, _freedom_of_cells(expected, systems, annotators, prompts))
        reached = _power(difference, stated + of_prompts, actual + of_prompts, freedom)
    sizes = annotators * count, math.ceil(per_system), math.ceil(prompts)
    return StudySize(annotators, *sizes, reached)


def _of_preferences(
    expected: Expected, shape: StudyShape, difference: float, annotators: int
) -> StudySize:
    """With N choices over all pairs of I systems on K prompts, and J annotators for each system,

    the variance of a difference is (I − 1) noise² / N + 2 interaction² / K + 2 taste² / J.
    """
    (noise, _, taste, interaction), (systems, count, _) = expected.spreads, shape
    choices = annotators * count
    per_system = 2 * choices / systems
    prompts = shape.prompts_for(choices / math.comb(systems, 2))
    variance = (systems - 1) * noise**2 / choices + 2 * (interaction or 0) ** 2 / prompts
    variance += 2 * taste**2 / min(annotators, per_system)
    freedom = min(choices - systems, _freedom_of_cells(expected, systems, annotators, prompts))
    # Choices show the share of wins, which grows ever more slowly than the lead.
    reached = _power(2 * math.tanh(difference / 2), variance, variance, freedom)
    return StudySize(annotators, choices, math.ceil(per_system), math.ceil(prompts), reached)


def _freedom_of_cells(expected: Expected, systems: int, annotators: int, prompts: float) -> float:
    """The degrees of freedom behind the spreads of prompts and of tastes, where those matter."""
    spreads = expected.spreads
    groups = prompts if spreads.interaction else math.inf, annotators if spreads.taste else math.inf
    return (min(groups) - 1) * (systems - 1)


def _power(difference: float, stated: float, actual: float, freedom: float) -> float:
    """The chance of detection, from the variance that the analysis states and the actual one."""
    critical = stdtrit(max(freedom, 1), 0.975)
    return float(ndtr((difference - critical * math.sqrt(stated)) / math.sqrt(actual)))


def _variances(shape: StudyShape, true: Spreads, assumed: Spreads | None) -> tuple[float, float]:
    """The variance of a difference from one annotator's ratings: as stated, and as it is."""
    systems, count, _ = shape
    left_over = count % systems
    # How much of a comparison lies between annotators, and not within one.
    between = left_over * (systems - left_over) / (systems * (systems - 1) * count)
    within = count / systems - between
    believed = assumed or true
    weight = believed.noise**2 / (believed.noise**2 + count * believed.bias**2)
    if not assumed:
        # The fitted model allows for confounding, which takes weight from the annotators' means.
        weight /= 1 + variance_ratio(USUAL_STRENGTH, within / (within + weight * between))
    precision = within + weight * between
    scatter = true.noise**2 * within + weight**2 * (true.noise**2 + count * true.bias**2) * between
    return float(2 * believed.noise**2 / precision), float(2 * scatter / precision**2)
