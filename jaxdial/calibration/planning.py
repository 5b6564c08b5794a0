"""How large a study must be to detect a difference between two of its systems.

Each annotator has the same number of conversations, spread over the systems as evenly as they go,
as `jaxdial study` assigns them. To detect a difference is to get a 95% interval that leaves out 0.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

from scipy.special import ndtr, stdtrit

from jaxdial.calibration.confounding import USUAL_STRENGTH, variance_ratio
from jaxdial.calibration.evidence import Spreads
from jaxdial.support.errors import JaxdialError

_MAX_ANNOTATORS = 10**8


class Design(NamedTuple):
    """How many systems a study compares, and how many conversations each annotator rates."""

    systems: int
    per_annotator: int


class Plan(NamedTuple):
    """A study's size, and the chance that it detects the difference."""

    annotators: int
    conversations: int
    per_system: int
    power: float


def plan_study(
    design: Design, true: Spreads, assumed: Spreads | None, difference: float, power: float
) -> Plan:
    """Find the smallest study that detects a difference.

    Args:
        design: The number of systems, and of conversations per annotator.
        true: The spreads that the ratings will have, in the units of `difference`.
        assumed: The spreads that the analysis assumes, or None if it fits them.
        difference: The true difference between two of the systems.
        power: The least chance of detecting it.

    Returns:
        The study's size, and the power that it reaches.
    """

    def power_of(annotators: int) -> float:
        return _power(design, annotators, true, assumed, difference)

    fewest = max(2, math.ceil(2 * design.systems / design.per_annotator))
    sizes = range(fewest, _MAX_ANNOTATORS)
    if (place := bisect_left(sizes, power, key=power_of)) == len(sizes):
        raise JaxdialError("No study could detect so small a --difference. Pass a larger one.")
    conversations = sizes[place] * design.per_annotator
    per_system = math.ceil(conversations / design.systems)
    return Plan(sizes[place], conversations, per_system, power_of(sizes[place]))


def _power(
    design: Design, annotators: int, true: Spreads, assumed: Spreads | None, difference: float
) -> float:
    stated, actual = (math.sqrt(each / annotators) for each in _variances(design, true, assumed))
    # Spreads that are fitted are uncertain too, which widens a small study's interval.
    degrees_of_freedom = annotators * max(design.per_annotator - 1, 1) - design.systems + 1
    critical = stdtrit(math.inf if assumed else max(degrees_of_freedom, 1), 0.975)
    return float(ndtr((difference - critical * stated) / actual))


def _variances(design: Design, true: Spreads, assumed: Spreads | None) -> tuple[float, float]:
    """The variance of a difference from one annotator's ratings: as stated, and as it is."""
    systems, count = design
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
