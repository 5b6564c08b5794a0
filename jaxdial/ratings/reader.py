"""Rows of text to ratings on a known scale."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxdial.errors import JaxdialError
from jaxdial.files import PathLike
from jaxdial.ratings.columns import Requested
from jaxdial.ratings.tables import NUMBER, Row, file_rows, frame_rows

MAX_ROWS = 2_000_000
MAX_SYSTEMS = 200

# How R, pandas, databases and spreadsheets write a missing number.
_BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Ratings:
    """N ratings. `system` and `annotator` index the lists of names, which are sorted."""

    system_names: list[str]
    annotator_names: list[str]
    system: NDArray[np.intp]  # [N]
    annotator: NDArray[np.intp]  # [N]
    score: NDArray[np.float64]  # [N]
    skipped: int

    def warnings(self) -> list[str]:
        blank = [f"Rows skipped for a blank score: {self.skipped:,}."] if self.skipped else []
        return [
            *blank,
            *_case_clashes(self.system_names, "systems"),
            *_case_clashes(self.annotator_names, "annotators"),
        ]


def read_ratings(
    source: PathLike | pd.DataFrame, scale: tuple[float, float], requested: Requested
) -> Ratings:
    low, high = scale
    if not (math.isfinite(high - low) and low < high):
        raise JaxdialError(f"--scale {low:g} {high:g}: give the lowest score, then the highest.")
    if isinstance(source, pd.DataFrame):
        name, rows = "DataFrame", frame_rows(source, requested)
    else:
        name, rows = str(source), file_rows(source, requested)
    rated, skipped = [], 0
    for count, row in enumerate(rows, start=1):
        if count > MAX_ROWS:
            raise JaxdialError(f"{name}: has more than {MAX_ROWS:,} rows. Split the study.")
        if row.score.lower() in _BLANK:
            skipped += 1
        else:
            rated.append(_rating(row, low, high))
    if not rated:
        raise JaxdialError(f"{name}: holds no scores. Fill some in, or name them with --score.")
    systems, annotators, scores = zip(*rated, strict=True)
    system, system_names = pd.factorize(np.array(systems, object), sort=True)
    annotator, annotator_names = pd.factorize(np.array(annotators, object), sort=True)
    if len(system_names) > MAX_SYSTEMS:
        raise JaxdialError(
            f"{name}: has {len(system_names):,} systems, and the limit is {MAX_SYSTEMS}. "
            "Check that --system names the right column."
        )
    return Ratings(
        list(system_names), list(annotator_names), system, annotator, np.array(scores), skipped
    )


def _rating(row: Row, low: float, high: float) -> tuple[str, str, float]:
    if not row.system or not row.annotator:
        missing = "annotator" if row.system else "system"
        raise JaxdialError(f"{row.place}: has a score but no {missing}. Fill it in.")
    text = row.score.replace("−", "-")
    if not NUMBER.fullmatch(text):
        raise JaxdialError(
            f"{row.place}: the score {row.score[:40]!r} is not a number. Mend it or leave it blank."
        )
    if _MAYBE_THOUSANDS.fullmatch(text) and low <= float(re.sub("[.,]", "", text)) <= high:
        raise JaxdialError(
            f"{row.place}: the score {text} could hold a decimal mark or a thousands mark. "
            "Write it with no thousands mark, or with a fourth decimal."
        )
    score = float(text.replace(",", "."))
    if not low <= score <= high:
        raise JaxdialError(
            f"{row.place}: the score {text} is off the scale, {low:g} to {high:g}. "
            "Mend it, or give your scale with --scale LOW HIGH."
        )
    return row.system, row.annotator, score


def _case_clashes(names: list[str], kind: str) -> list[str]:
    spellings = defaultdict(list)
    for name in names:
        spellings[name.casefold()].append(repr(name))
    clashes = [" and ".join(group) for group in spellings.values() if len(group) > 1]
    if not clashes:
        return []
    return [
        f"Some {kind} differ only in letter case and count as different ones: "
        f"{'; '.join(clashes[:5])}. If they are the same, spell them alike."
    ]
