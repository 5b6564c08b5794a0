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
    """Scores on the user's scale, best system first. `low` and `high` bound a 95% interval."""

    method: str
    scale: tuple[float, float]
    signature: str
    warnings: list[str]
    diagnostics: dict[str, Any]
    skipped: int
    systems: pd.DataFrame
    pairs: pd.DataFrame
    question: str = "score"
    model: str = "star"
    spreads: dict[str, float] = field(default_factory=dict)
    audit: list[str] = field(default_factory=list)
    annotators: pd.DataFrame = field(default_factory=pd.DataFrame)
    draws: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    ratings: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)


def systems_table(ratings: Ratings, scores: Floats) -> pd.DataFrame:
    table = _raw_table(ratings.system_names, ratings.system, ratings.score)
    table[["mean", "sd", "low", "high"]] = [_summary(draws) for draws in scores.T]
    table["p_best"] = np.bincount(scores.argmax(axis=1), minlength=len(table)) / len(scores)
    return table.sort_values("mean", ascending=False, kind="stable", ignore_index=True)


def annotators_table(ratings: Ratings, bias_moments: Floats) -> pd.DataFrame:
    table = _raw_table(ratings.annotator_names, ratings.annotator, ratings.score)
    mean, square = bias_moments
    table["bias"], table["sd"] = mean, np.sqrt(np.maximum(square - mean**2, 0))
    return table.sort_values("bias", kind="stable", ignore_index=True)


def pairs_table(draws: pd.DataFrame) -> pd.DataFrame:
    columns = {name: draws[name].to_numpy() for name in draws}
    rows = []
    for a, b in combinations(columns, 2):
        difference = columns[a] - columns[b]
        rows.append((a, b, *_summary(difference), np.mean(difference > 0)))
    return pd.DataFrame(rows, columns=_PAIR_COLUMNS)


def ratings_table(ratings: Ratings) -> pd.DataFrame:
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
    return draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])
