"""`jaxdial.calibrate`: a file, a DataFrame or a study in, calibrated scores out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import pandas as pd

from jaxdial.calibration.analysis import analyse, check_sampling
from jaxdial.calibration.results import Calibration
from jaxdial.ratings import Ratings, Request, read_ratings
from jaxdial.study import report
from jaxdial.study.records import Records, read_records
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike


@overload
def calibrate(
    ratings: PathLike | pd.DataFrame, *, score: str | None = None, **options: Any
) -> Calibration: ...
@overload
def calibrate(
    ratings: PathLike | pd.DataFrame, *, score: list[str] | tuple[str, ...], **options: Any
) -> dict[str, Calibration]: ...
def calibrate(  # type: ignore[misc]
    ratings: PathLike | pd.DataFrame,
    *,
    scale: tuple[float, float] | None = None,
    system: str | None = None,
    annotator: str | None = None,
    score: str | Sequence[str] | None = None,
    turn: str | None = None,
    conversation: str | None = None,
    wide: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    method: str = "paper",
    draws: int | None = None,
    seed: int = 0,
) -> Calibration | dict[str, Calibration]:
    """Estimate each system's score without the biases of those who happened to rate it.

    `ratings` is a file, a DataFrame or a study's folder. `scale` is the lowest and highest
    possible score. `system` to `wide` name columns that do not have the usual names. With
    a list as `score`, the result is a dict by column. `method` is paper, fitted or ordinal.
    """
    check_sampling(method, draws, seed)
    several = not (score is None or isinstance(score, str))
    scores, wide = _names(score), _names(wide)
    ends = None if scale is None else (float(scale[0]), float(scale[1]))
    request = Request(ends, system, annotator, scores, turn, conversation, wide, sheet, encoding)
    questions, _ = read_questions(ratings, request)
    if not several:
        return analyse(questions[0], method, draws, seed)
    named = zip(scores or [one.question for one in questions], questions, strict=True)
    return {name: analyse(one, method, draws, seed) for name, one in named}


def _names(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        return []
    return [given] if isinstance(given, str) else list(dict.fromkeys(map(str, given)))


def read_questions(
    source: PathLike | pd.DataFrame, request: Request
) -> tuple[list[Ratings], Records | None]:
    """The ratings of each question, and the study's records if `source` is a study's folder."""
    if isinstance(source, pd.DataFrame) or not Path(source).is_dir():
        return read_ratings(source, request), None
    if given := [name for name, value in vars(request).items() if value and name != "scores"]:
        raise JaxdialError(f"{source}: is a study, which knows its own. Leave out --{given[0]}.")
    records = read_records(Path(source))
    return report.questions(records, request.scores), records
