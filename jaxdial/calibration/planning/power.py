"""How large a study must be to detect a difference between two of its systems.

Each annotator gives the same number of ratings, spread over the systems or their pairs as evenly
as they go, as `jaxdial study` assigns them. To detect a difference is to get a 95% interval that
leaves out 0. Flags are planned as scores of 0 and 1.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from scipy.special import ndtr, stdtrit

from jaxdial.calibration.models.confounding import USUAL_STRENGTH, variance_ratio
from jaxdial.calibration.models.evidence import Spreads
from jaxdial.support.errors import JaxdialError

_MAX_ANNOTATORS = 10**8


class Design(NamedTuple):
    """How many systems a study compares, and how many ratings each annotator gives."""

    systems: int
    per_annotator: int


class Prompts(NamedTuple):
    """The prompts that all systems answer.

    Attributes:
        interaction: The spread of how well a prompt suits a system, in the difference's units.
        most: How many there are, or None if no reply or pair of replies need be rated twice.
    """

    interaction: float = 0.0
    most: int | None = None

    def used(self, ratings: float) -> float:
        """How many a study uses that has so many `ratings` of each system or pair."""
        return min(ratings, self.most or math.inf)


NO_PROMPTS = Prompts()


class Plan(NamedTuple):
    """A study's size, and the chance that it detects the difference."""

    annotators: int
    ratings: int
    per_system: int
    prompts: int
    power: float


def plan_study(
    design: Design,
    true: Spreads,
    assumed: Spreads | None,
    difference: float,
    power: float,
    prompts: Prompts = NO_PROMPTS,
) -> Plan:
    """Find the smallest study of scores or flags that detects a difference.

    Args:
        design: The number of systems, and of ratings per annotator.
        true: The spreads that the ratings will have, in the units of `difference`.
        assumed: The spreads that the analysis assumes, or None if it fits them.
        difference: The true difference between two of the systems.
        power: The least chance of detecting it.
        prompts: What is known of the prompts.

    Returns:
        The study's size, and the power that it reaches.
    """
    systems, count = design
    variances = _variances(design, true, assumed)

    def plan_with(annotators: int) -> Plan:
        per_system = annotators * count / systems
        used = prompts.used(per_system)
        stated, actual = (v / annotators + 2 * prompts.interaction**2 / used for v in variances)
        # Spreads that are fitted are uncertain too, which widens a small study's interval.
        freedom = math.inf if assumed else annotators * max(count - 1, 1) - systems + 1
        if prompts.interaction:
            freedom = min(freedom, (used - 1) * (systems - 1))
        reached = _power(difference, stated, actual, freedom)
        return Plan(annotators, annotators * count, math.ceil(per_system), math.ceil(used), reached)

    return _smallest(design, plan_with, power, prompts)


def plan_preferences(
    design: Design, noise: float, difference: float, power: float, prompts: Prompts = NO_PROMPTS
) -> Plan:
    """Find the smallest study of preferences that detects a difference in strength.

    With N choices spread over all pairs of I systems on K prompts, a difference has the variance

        (I − 1) noise² / N + 2 interaction² / K

    Args:
        design: The number of systems, and of choices per annotator.
        noise: What one choice leaves unknown of a lead, in logits, as `noise_of_choices` gives it.
        difference: The true difference between two of the systems, in logits.
        power: The least chance of detecting it.
        prompts: What is known of the prompts.

    Returns:
        The study's size, and the power that it reaches.
    """
    systems, count = design
    # Choices show the share of wins, which grows ever more slowly than the lead.
    shown = 2 * math.tanh(difference / 2)

    def plan_with(annotators: int) -> Plan:
        choices = annotators * count
        used = prompts.used(choices / math.comb(systems, 2))
        variance = (systems - 1) * noise**2 / choices + 2 * prompts.interaction**2 / used
        freedom = (used - 1) * (systems - 1) if prompts.interaction else choices - systems
        reached = _power(shown, variance, variance, freedom)
        return Plan(annotators, choices, math.ceil(2 * choices / systems), math.ceil(used), reached)

    return _smallest(design, plan_with, power, prompts)


def noise_of_choices(ties: float) -> float:
    """The spread of a choice between close systems in logits, where the share `ties` is tied.

    Its outcome has the variance (1 − ties) / 4, and moves by 1 / 4 for each logit of lead.
    """
    return 2 * math.sqrt(1 - ties)


def _smallest(
    design: Design, plan_with: Callable[[int], Plan], power: float, prompts: Prompts
) -> Plan:
    sizes = range(max(2, math.ceil(2 * design.systems / design.per_annotator)), _MAX_ANNOTATORS)
    place = bisect_left(sizes, power, key=lambda annotators: plan_with(annotators).power)
    if place < len(sizes):
        return plan_with(sizes[place])
    if prompts.interaction and prompts.most:
        raise JaxdialError(
            f"--prompts {prompts.most}: however many ratings they get, the chance of detecting "
            f"this difference stays at {plan_with(sizes[-1]).power:.0%}. Pass more, or leave the "
            "flag out to learn how many it takes."
        )
    raise JaxdialError("No study could detect so small a --difference. Pass a larger one.")


def _power(difference: float, stated: float, actual: float, freedom: float) -> float:
    """The chance of detection, from the variance that the analysis states and the actual one."""
    critical = stdtrit(max(freedom, 1), 0.975)
    return float(ndtr((difference - critical * math.sqrt(stated)) / math.sqrt(actual)))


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
