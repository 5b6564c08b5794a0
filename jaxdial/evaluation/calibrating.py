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

        >>> result = jaxdial.calibrate("ratings.csv", scale=(1, 5))
        >>> result.systems[["name", "mean", "low", "high"]]

    A column that is not named is found by its usual names, in any letter case.

    Args:
        ratings: A CSV, TSV, xlsx, JSON or npy file, a DataFrame, or a study's folder. A table has
            a row per rating, or a row per annotator and a column per system.
        scale: The lowest and the highest possible score. The default is (1, 4), or yes-or-no
            flags if every score is 0 or 1.
        system: The column of systems. It is usually `system`, `model`, `bot` or `strategy`.
        annotator: The column of annotators: `annotator`, `rater`, `worker` or `participant`.
        score: The column of scores, usually `score` or `rating`, or a list with a column for each
            of several questions. A study has `score`, `good` and `bad`.
        turn: The column of turns. For flags, the model then allows for each turn's effect.
        conversation: The column of conversation ids, which the audit checks for repeats.
        wide: The systems' own columns, in a table with a column per system.
        sheet: The sheet of a workbook, if several could hold the ratings.
        encoding: The encoding of a text file that is not UTF-8, such as `cp1252`.
        method: `paper` is the model of Kulikov et al., with fixed spreads. `fitted` estimates the
            spreads from the ratings, and `ordinal` also learns the thresholds between scores.
        draws: The number of posterior draws in each of four chains. The default suits the model.
        seed: Seeds the sampler. The same seed gives the same result.

    Returns:
        A `Calibration`, or with a list as `score` a dict that holds one for each column.

    Raises:
        JaxdialError: The ratings cannot be read, or could mean two things. The message names the
            line and the command's flag, which is the keyword of the same name here.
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
    """Read a table of ratings, or the ratings of a study.

    Args:
        source: A file, a DataFrame or a study's folder.
        request: How to read it. Of a study, only the questions can be chosen.

    Returns:
        The ratings of each question, and the study's records if `source` is a study.
    """
    if isinstance(source, pd.DataFrame) or not Path(source).is_dir():
        return read_ratings(source, request), None
    if given := [name for name, value in vars(request).items() if value and name != "scores"]:
        raise JaxdialError(f"{source}: is a study, which knows its own. Leave out --{given[0]}.")
    records = read_records(Path(source))
    return report.questions(records, request.scores), records
