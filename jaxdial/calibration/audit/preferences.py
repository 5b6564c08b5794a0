"""What is wrong with a study of preferences, or worth knowing about it, in plain words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from jaxdial.calibration.audit import scores as audit
from jaxdial.calibration.comparisons import side_is_confounded, sorted_by_winner, wins
from jaxdial.calibration.models.evidence import Floats
from jaxdial.ratings import Preferences, findings
from jaxdial.ratings.findings import Finding
from jaxdial.support.errors import listed

# Care is 1 on average and 0 for guessing. An annotator is named if theirs is under a half, and
# under the average by two standard deviations.
_LOW_CARE = 0.5
_CHOICES_TO_BE_CONSTANT = 10


def flaws(preferences: Preferences) -> list[str]:
    """Find what may make the figures mislead.

    Args:
        preferences: The choices as they were read.

    Returns:
        A warning for each flaw, after those of the reader.
    """
    names, won = preferences.system_names, wins(preferences)
    return [
        *preferences.warnings,
        *audit.near_twins(names, "systems"),
        *audit.near_twins(preferences.annotator_names, "annotators"),
        *audit.few_ratings(names, np.append(preferences.left, preferences.right)),
        *audit.few_items(preferences.item),
        *_never_met(names, won),
        *_unbeaten(names, won),
        *_fixed_sides(preferences),
    ]


def remarks(annotators: pd.DataFrame, side: dict[str, float] | None) -> list[str]:
    """Find what is worth knowing about the annotators.

    Args:
        annotators: The result's table of annotators, the least careful first.
        side: The result's advantage of the left side.

    Returns:
        A sentence or two for each finding.
    """
    return [*_side_bias(side), *_careless(annotators), *_constant(annotators)]


def _never_met(names: list[str], won: Floats) -> Iterator[str]:
    count, group_of = connected_components(won, directed=False)
    if count > 1:
        yield (
            f"The systems fall into {count} groups that never met: "
            f"{audit.named_groups(names, group_of)}. Nothing is known of how one group compares "
            "with another, so ranks across groups mean nothing. Compare some pairs across them."
        )


def _unbeaten(names: list[str], won: Floats) -> Iterator[str]:
    """Maximum likelihood would put such systems infinitely far from the rest (Ford, 1957)."""
    count, group_of = connected_components(won, connection="strong")
    member = np.eye(count)[group_of]
    across = member.T @ won @ member * (1 - np.eye(count))
    beat_others, lost_to_others = across.any(axis=1), across.any(axis=0)
    alone = member.sum(axis=0) == 1
    unbeaten, winless = beat_others & ~lost_to_others, lost_to_others & ~beat_others
    kinds = {
        "Unbeaten systems, which won every choice": unbeaten & alone,
        "Systems that lost every choice": winless & alone,
    }
    # Next to one such system, the rest are always such a group, which is no news.
    if not any(groups.any() for groups in kinds.values()):
        kinds = {"Systems that won every choice against all but each other": unbeaten}
    for finding, groups in kinds.items():
        if groups.any():
            found = listed(names[index] for index in np.flatnonzero(groups[group_of]))
            yield (
                f"{finding}: {found}. The choices do not show how far they are from the rest, so "
                "that distance leans on the prior."
            )


def _fixed_sides(preferences: Preferences) -> Iterator[str]:
    if sorted_by_winner(preferences):
        yield (
            "The winner always stands on the same side, so the table was taken to be sorted by "
            "winner, and no bias for a side was removed."
        )
    elif side_is_confounded(preferences):
        yield (
            "The systems never change sides, so a bias for one side cannot be told from strength, "
            "and stays in these figures. Show each pair in both orders."
        )


def _side_bias(side: dict[str, float] | None) -> Iterator[str]:
    if side and not side["low"] <= 0 <= side["high"]:
        favoured, sign = ("left", 1) if side["mean"] > 0 else ("right", -1)
        low, mean, high = sorted(expit(sign * side[key]) for key in ("low", "mean", "high"))
        yield (
            f"The {favoured} side is favoured: between equal systems it takes {mean:.1%} of the "
            f"wins (95% interval {low:.1%} to {high:.1%}). That bias was removed."
        )


def _careless(annotators: pd.DataFrame) -> Iterator[str]:
    care = annotators["care"]
    careless = annotators[(care < _LOW_CARE) & (care + 2 * annotators["care_sd"] < 1)]
    if len(careless):
        yield Finding(
            f"Annotators who seem careless, or judge unlike the rest: {len(careless):,} of "
            f"{len(annotators):,} (",
            findings.annotators(careless["name"]),
            "). Their choices hardly follow the strengths, and count for less.",
        )


def _constant(annotators: pd.DataFrame) -> Iterator[str]:
    constant = annotators[
        (annotators["raw_sd"] == 0) & (annotators["n"] >= _CHOICES_TO_BE_CONSTANT)
    ]
    # Where all do, the table is sorted by winner or the systems never change sides.
    if 0 < len(constant) < len(annotators):
        yield Finding(
            f"Annotators who always give the same answer, in {_CHOICES_TO_BE_CONSTANT} or more "
            f"choices: {len(constant):,} (",
            findings.annotators(constant["name"]),
            ").",
        )
