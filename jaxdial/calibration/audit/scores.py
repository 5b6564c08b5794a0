"""What is wrong with a study, or worth knowing about it, in plain words."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jaxdial.calibration.models.contrasts import Contrasts, find_contrasts
from jaxdial.calibration.models.evidence import Floats, scale_factor
from jaxdial.ratings import Ratings, findings
from jaxdial.ratings.findings import Annotator, Finding, Private
from jaxdial.ratings.values import Indices
from jaxdial.support.errors import listed

_FEW_RATINGS = _FEW_ITEMS = 10
_LEAST_WITHIN_SHARE = 0.05
_RATINGS_TO_BE_CONSTANT = 3


def flaws(ratings: Ratings) -> list[str]:
    """Find what may make the figures mislead.

    Args:
        ratings: The ratings as they were read.

    Returns:
        A warning for each flaw, after those of the reader.
    """
    return [
        *ratings.warnings,
        *near_twins(ratings.system_names, "systems"),
        *near_twins(ratings.annotator_names, "annotators"),
        *_rated_twice(ratings),
        *few_ratings(ratings.system_names, ratings.system),
        *few_items(ratings.item),
        *_separate_groups(ratings),
    ]


def remarks(ratings: Ratings, annotators: pd.DataFrame, method: str, unit: str) -> list[str]:
    """Find what is worth knowing about the annotators and the design.

    Args:
        ratings: The ratings as they were read.
        annotators: The result's table of annotators, harshest first.
        method: The method that was used.
        unit: What the biases are measured in, "points" or "logits".

    Returns:
        A sentence or two for each finding.
    """
    contrasts = find_contrasts(ratings)
    found: list[str] = []
    if method == "paper":
        found.extend(_confounded(ratings, contrasts))
    found.extend(_weak_links(ratings, contrasts))
    if ratings.has_annotators:
        found.extend(_uninformative(ratings, annotators))
        found.extend(_extremes(annotators, unit))
    return found


def on_agreement(alpha: float | None) -> list[str]:
    """The sentence on Krippendorff's `alpha`, if there is one."""
    if alpha is None:
        return []
    return [
        f"Agreement between annotators (Krippendorff's α) is {alpha:z.2f}, where 1 is perfect and "
        "0 is chance. The intervals allow for their disagreement."
    ]


def named_groups(names: list[str], group_of: Indices) -> str:
    """The first few groups of `names`, each in brackets. `group_of` numbers them from 0."""
    members = (np.flatnonzero(group_of == group) for group in range(group_of.max() + 1))
    return _first_few([f"({listed(names[index] for index in one)})" for one in members], 6)


def _first_few(items: list[str], shown: int) -> str:
    if len(items) > shown:
        items = [*items[:shown], "…"]
    return ", ".join(items)


def near_twins(names: list[str], kind: str) -> Iterator[str]:
    """Warn of `names` of "systems" or "annotators" that may be two spellings of one."""
    shown: Callable[[str], findings.Part] = Annotator if kind == "annotators" else repr
    spellings = defaultdict(list)
    for name in names:
        spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".,;")].append(shown(name))
    if clashes := [findings.joined(own, " and ") for own in spellings.values() if len(own) > 1]:
        yield Finding(
            f"Some {kind} differ only in case or a stray mark, and count as different ones: ",
            findings.joined(clashes, "; "),
            ". If they are the same, spell them alike.",
        )


def _rated_twice(ratings: Ratings) -> Iterator[str]:
    # Flags without turns are many to a conversation.
    if ratings.conversation is None or (ratings.binary and ratings.turn is None):
        return
    turns = np.zeros_like(ratings.system) if ratings.turn is None else ratings.turn
    numbers = (column.tolist() for column in (ratings.annotator, ratings.system, turns))
    seen = Counter(zip(ratings.conversation, *numbers, strict=True))
    twice = dict.fromkeys(key[:2] for key, count in seen.items() if count > 1 and key[0])
    if twice:
        # A conversation's id may be made from the annotator's.
        cases = [
            Finding(Private(repr(name), "one"), " by ", Annotator(ratings.annotator_names[who]))
            for name, who in twice
        ]
        yield Finding(
            f"Conversations rated twice or more by one annotator: {len(cases):,} (",
            findings.joined(cases),
            "). Each of those ratings counts.",
        )


def few_ratings(names: list[str], system: Indices) -> Iterator[str]:
    """Warn of the systems that seldom occur in `system` [ratings], which indexes `names`."""
    few = np.flatnonzero(np.bincount(system) < _FEW_RATINGS)
    if len(few):
        yield (
            f"Systems with few ratings, under {_FEW_RATINGS}, whose scores lean on the prior: "
            f"{listed(names[index] for index in few)}."
        )


def few_items(item: Indices | None) -> Iterator[str]:
    """Warn if `item` [ratings] holds too few different ones to speak for new prompts."""
    if item is not None and (count := item.max() + 1) < _FEW_ITEMS:
        yield (
            f"With under {_FEW_ITEMS} items, here {count}, what is said of new prompts leans on "
            "the prior. More prompts would help more than more ratings."
        )


def _separate_groups(ratings: Ratings) -> Iterator[str]:
    met = sparse.csr_array((np.ones(len(ratings.score)), (ratings.system, ratings.annotator)))
    count, group_of = connected_components(met @ met.T, directed=False)
    if count > 1:
        yield (
            f"The systems fall into {count} groups that share no annotator: "
            f"{named_groups(ratings.system_names, group_of)}. Comparisons across groups rest on "
            "the prior alone, that each group's annotators are as generous as the others'."
        )


def _confounded(ratings: Ratings, contrasts: Contrasts) -> Iterator[str]:
    if not contrasts.contradict_assumption():
        return
    # Each system's estimate between annotators minus that within them, weighted by the former's
    # share: how far the annotators' means pull its score.
    shares = contrasts.within_share
    pull = -contrasts.directions @ (contrasts.disagreement * np.sqrt((1 - shares) / shares))
    favoured, disfavoured = _ends(ratings, pull)
    yield (
        "The ratings contradict the paper's model, which assumes that an annotator's generosity "
        f"is unrelated to the systems they rate. Those who rated {favoured} were more generous "
        f"than those who rated {disfavoured}, and part of that bias stays in these scores. "
        "The default method allows for it."
    )


def _weak_links(ratings: Ratings, contrasts: Contrasts) -> Iterator[str]:
    if np.any(contrasts.within_share < _LEAST_WITHIN_SHARE):
        one, other = sorted(_ends(ratings, contrasts.directions[:, 0]))
        yield (
            f"Few annotators link some systems, such as {one} and {other}, so the ratings can "
            "hardly show whether both met equally generous annotators. Unless annotators were "
            "assigned at random, have more of them rate both."
        )


def _ends(ratings: Ratings, values: Floats) -> tuple[str, str]:
    """The quoted names of the systems with the highest and the lowest of `values` [systems]."""
    return repr(ratings.system_names[values.argmax()]), repr(ratings.system_names[values.argmin()])


def _uninformative(ratings: Ratings, annotators: pd.DataFrame) -> Iterator[str]:
    by_count = annotators.sort_values(["n", "name"], ascending=[False, True])
    if len(single := by_count[by_count["n"] == 1]):
        yield Finding(
            f"Annotators with one rating: {len(single):,} of {len(annotators):,} (",
            findings.annotators(single["name"], 3),
            "). Their bias cannot be told from the system's quality.",
        )
    steady = by_count["raw_sd"] < 1e-9 * scale_factor(ratings.scale)
    if len(constant := by_count[steady & (by_count["n"] >= _RATINGS_TO_BE_CONSTANT)]):
        yield Finding(
            f"Annotators who always give the same score, in {_RATINGS_TO_BE_CONSTANT} or more "
            f"ratings: {len(constant):,} (",
            findings.annotators(constant["name"]),
            "). They pull systems together.",
        )


def _extremes(annotators: pd.DataFrame, unit: str) -> Iterator[str]:
    shown = min(3, len(annotators) // 2)
    for label, rows in (("Harshest", annotators), ("Most generous", annotators[::-1])):
        top = rows[:shown].to_dict("records")
        if top:
            biases = [Finding(Annotator(row["name"]), f" {row['bias']:+.2f}") for row in top]
            opening = f"{label} annotators, with their bias in {unit}: "
            yield Finding(opening, findings.joined(biases), ".")
