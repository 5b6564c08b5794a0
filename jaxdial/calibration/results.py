"""The result of a calibration, and its tables."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from jaxdial.calibration.evidence import Floats
from jaxdial.ratings import Ratings

_PAIR_COLUMNS = ["a", "b", "difference", "sd", "low", "high", "p_greater"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    """What `calibrate` found for one question. Scores are on the ratings' own scale.

    In every table, `sd` is the posterior's standard deviation, `low` and `high` bound a 95%
    interval, and `raw_mean` and `raw_sd` describe the `n` ratings as they were given.

    Attributes:
        systems: A row per system, the best first: `name`, `n`, `raw_mean`, `raw_sd`, the
            calibrated `mean`, `sd`, `low`, `high`, and `p_best`, the probability that it is best.
        pairs: A row per pair of systems, with `a` ranked above `b`: the `difference` a - b, `sd`,
            `low`, `high`, and `p_greater`, the probability that a's score is greater. Compare
            systems here, since their own intervals share an uncertainty that cancels in a pair.
        annotators: A row per annotator, the harshest first: `name`, `n`, `raw_mean`, `raw_sd`,
            `bias` and `sd`. A bias is in points for the star model, and otherwise in logits.
        draws: The posterior draws of the scores, with a row per draw and a column per system.
        ratings: The ratings that were used: `system`, `annotator` and `score`.
        question: The column that held the scores.
        lower_is_better: Whether the lowest score ranks first. Scores keep their meaning, so
            a pair's `difference` is then negative, and a is better with 1 - `p_greater`.
        method: `paper`, `fitted` or `ordinal`.
        model: `star`, `ordinal`, or `binary` for flags, whose scores are probabilities of yes.
        scale: The lowest and the highest possible score.
        spreads: The model's standard deviations by name, such as `noise` and `bias`.
        guesses: What was assumed in reading the table, each with the flag that overrides it.
            They are also the first `warnings`.
        warnings: What may make the figures mislead. Read them before you report a result.
        audit: The warnings, followed by what else is worth knowing about the ratings.
        diagnostics: The sampler's `r_hat`, `ess` (effective sample size) and `divergences`.
        skipped: The number of rows that had a blank score.
        signature: One line that holds the settings behind the result.
    """

    guesses: list[str] = field(default_factory=list)
    method: str
    scale: tuple[float, float]
    signature: str
    warnings: list[str]
    diagnostics: dict[str, Any]
    skipped: int
    systems: pd.DataFrame
    pairs: pd.DataFrame
    question: str = "score"
    lower_is_better: bool = False
    model: str = "star"
    spreads: dict[str, float] = field(default_factory=dict)
    audit: list[str] = field(default_factory=list)
    annotators: pd.DataFrame = field(default_factory=pd.DataFrame)
    draws: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    ratings: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)


def systems_table(ratings: Ratings, scores: Floats) -> pd.DataFrame:
    """`Calibration.systems`, from the posterior `scores` [draws, systems]."""
    table = _raw_table(ratings.system_names, ratings.system, ratings.score)
    table[["mean", "sd", "low", "high"]] = [_summary(draws) for draws in scores.T]
    best = scores.argmin(axis=1) if ratings.lower_is_better else scores.argmax(axis=1)
    table["p_best"] = np.bincount(best, minlength=len(table)) / len(scores)
    return table.sort_values(
        "mean", ascending=ratings.lower_is_better, kind="stable", ignore_index=True
    )


def annotators_table(ratings: Ratings, bias_moments: Floats) -> pd.DataFrame:
    """`Calibration.annotators`, from each bias's mean and mean square [2, annotators]."""
    table = _raw_table(ratings.annotator_names, ratings.annotator, ratings.score)
    mean, square = bias_moments
    table["bias"], table["sd"] = mean, np.sqrt(np.maximum(square - mean**2, 0))
    # The harshest come first. Where lower is better, they are those who give high scores.
    return table.sort_values(
        "bias", ascending=not ratings.lower_is_better, kind="stable", ignore_index=True
    )


def pairs_table(draws: pd.DataFrame) -> pd.DataFrame:
    """`Calibration.pairs`, from `draws` with a column per system, in order of rank."""
    columns = {name: draws[name].to_numpy() for name in draws}
    rows = []
    for a, b in combinations(columns, 2):
        difference = columns[a] - columns[b]
        rows.append((a, b, *_summary(difference), np.mean(difference > 0)))
    return pd.DataFrame(rows, columns=_PAIR_COLUMNS)


def ratings_table(ratings: Ratings) -> pd.DataFrame:
    """`Calibration.ratings`: a row per rating, with names in place of indices."""
    return pd.DataFrame(
        {
            "system": np.array(ratings.system_names, object)[ratings.system],
            "annotator": np.array(ratings.annotator_names, object)[ratings.annotator],
            "score": ratings.score,
        }
    )


def _raw_table(names: list[str], members: Any, scores: Floats) -> pd.DataFrame:
    counts = np.bincount(members)
    means = np.bincount(members, scores) / counts
    spreads = np.sqrt(np.bincount(members, (scores - means[members]) ** 2) / counts)
    return pd.DataFrame({"name": names, "n": counts, "raw_mean": means, "raw_sd": spreads})


def _summary(draws: Floats) -> tuple[float, ...]:
    """The mean, the standard deviation, and the ends of the 95% interval."""
    return draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])
