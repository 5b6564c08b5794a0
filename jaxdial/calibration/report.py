"""From a table of ratings to tables of calibrated scores and differences."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxdial import __version__
from jaxdial.calibration.inference import CHAINS, DRAWS, sample_qualities
from jaxdial.calibration.star_model import HIGH, LOW, integrate_out_biases
from jaxdial.errors import JaxdialError
from jaxdial.files import PathLike
from jaxdial.ratings import Ratings, read_ratings

_SYSTEM_COLUMNS = ["name", "n", "raw_mean", "raw_sd", "mean", "sd", "low", "high"]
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


def calibrate(
    ratings: PathLike | pd.DataFrame,
    *,
    scale: tuple[float, float] | None = None,
    system: str | None = None,
    annotator: str | None = None,
    score: str | None = None,
    seed: int = 0,
) -> Calibration:
    """Estimate each system's score without the biases of those who happened to rate it.

    `ratings` is a CSV or TSV file, or a DataFrame, with a row per rating. `scale` is the lowest
    and highest possible score, 1 and 4 by default. `system`, `annotator` and `score` name the
    columns where they do not have the usual names.
    """
    if not 0 <= seed < 2**31:
        raise JaxdialError(f"--seed {seed}: must be from 0 to {2**31 - 1}.")
    low, high = map(float, (LOW, HIGH) if scale is None else scale)
    columns = {"system": system, "annotator": annotator, "score": score}
    table = read_ratings(ratings, (low, high), columns)
    stretch = (high - low) / (HIGH - LOW)
    evidence = integrate_out_biases(
        table.system, table.annotator, LOW + (table.score - low) / stretch
    )
    qualities, diagnostics = sample_qualities(evidence, seed)
    draws = dict(zip(table.system_names, low + (qualities.T - LOW) * stretch, strict=True))
    systems = _systems(table, draws)
    return Calibration(
        method="paper",
        scale=(low, high),
        signature=f"jaxdial:{__version__}|method:paper|scale:{low:g}..{high:g}|"
        f"ratings:{len(table.score)}|nuts:{CHAINS}x{DRAWS}|seed:{seed}",
        warnings=table.warnings() + diagnostics.warnings(),
        diagnostics=diagnostics._asdict(),
        skipped=table.skipped,
        systems=systems,
        pairs=_pairs(list(systems["name"]), draws),
    )


def _systems(ratings: Ratings, draws: dict[str, NDArray[np.float64]]) -> pd.DataFrame:
    rows = []
    for index, name in enumerate(ratings.system_names):
        raw = ratings.score[ratings.system == index]
        rows.append((name, len(raw), raw.mean(), raw.std(), *_summary(draws[name])))
    table = pd.DataFrame(rows, columns=_SYSTEM_COLUMNS)
    return table.sort_values("mean", ascending=False, kind="stable", ignore_index=True)


def _pairs(ranking: list[str], draws: dict[str, NDArray[np.float64]]) -> pd.DataFrame:
    rows = []
    for a, b in combinations(ranking, 2):
        difference = draws[a] - draws[b]
        rows.append((a, b, *_summary(difference), np.mean(difference > 0)))
    return pd.DataFrame(rows, columns=_PAIR_COLUMNS)


def _summary(draws: NDArray[np.float64]) -> tuple[float, ...]:
    return draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])
