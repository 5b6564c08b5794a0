"""`jaxdial.calibrate`: a file, a DataFrame or a study in, calibrated scores out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import pandas as pd

from jaxdial.calibration.analysis import analyse, check_sampling
from jaxdial.calibration.results import Calibration, clear_together
from jaxdial.judging.report import read_judged_report
from jaxdial.ratings import Judged, Question, Request, make_request, read_judged, read_table
from jaxdial.study.report import StudyReport, read_report
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike


@overload
def calibrate(
    ratings: PathLike | pd.DataFrame,
    *,
    score: str | None = None,
    winner: str | None = None,
    **options: Any,
) -> Calibration: ...
@overload
def calibrate(
    ratings: PathLike | pd.DataFrame, *, system: list[str] | tuple[str, ...], **options: Any
) -> Calibration: ...
@overload
def calibrate(
    ratings: PathLike | pd.DataFrame, *, score: list[str] | tuple[str, ...], **options: Any
) -> dict[str, Calibration]: ...
@overload
def calibrate(
    ratings: PathLike | pd.DataFrame, *, winner: list[str] | tuple[str, ...], **options: Any
) -> dict[str, Calibration]: ...
def calibrate(  # type: ignore[misc]
    ratings: PathLike | pd.DataFrame,
    *,
    scale: tuple[float, float] | None = None,
    system: str | Sequence[str] | None = None,
    annotator: str | Sequence[str] | None = None,
    score: str | Sequence[str] | None = None,
    turn: str | Sequence[str] | None = None,
    conversation: str | Sequence[str] | None = None,
    wide: Sequence[str] = (),
    item: str | Sequence[str] | None = None,
    left: str | None = None,
    right: str | None = None,
    winner: str | Sequence[str] | None = None,
    judge: str | Sequence[str] | None = None,
    judge_file: PathLike | pd.DataFrame | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    label: Mapping[str, float | None] | None = None,
    where: str | Sequence[str] | Mapping[str, object] | None = None,
    no_header: bool = False,
    lower_is_better: bool | str | Sequence[str] = False,
    method: str = "paper",
    draws: int | None = None,
    seed: int = 0,
) -> Calibration | dict[str, Calibration]:
    """Estimate each system's score without the biases of those who happened to rate it.

        >>> result = jaxdial.calibrate("ratings.csv", scale=(1, 5))
        >>> result.systems[["name", "mean", "low", "high"]]
        >>> jaxdial.calibrate("preferences.csv", item="prompt").pairs[["a", "b", "p_win"]]

    A column that is not named is found by its usual names, in any letter case. Where a row holds
    several ratings, lists of columns stack them into one question, as in
    `system=["sys1", "sys2"], score=["q1", "q2"]`. `annotator`, `turn` and `conversation` stack too.

    Args:
        ratings: A CSV, TSV, xlsx, JSON, Parquet or npy file, a DataFrame, or a study's folder. A
            table has a row per rating, a row per annotator and a column per system, or a row per
            choice between two systems.
        scale: The lowest and the highest possible score. The default is (1, 4), or yes-or-no
            flags if every score is 0 or 1.
        system: The column of systems. It is usually `system`, `model`, `bot` or `strategy`.
        annotator: The column of annotators: `annotator`, `rater`, `worker` or `participant`.
        score: The column of scores, usually `score` or `rating`, or a list with a column for each
            of several questions. A study has `score`, `good` and `bad`.
        turn: The column of turns. For flags, the model then allows for each turn's effect.
        conversation: The column of conversation ids, which the audit checks for repeats.
        wide: The systems' own columns, in a table with a column per system.
        item: The column of prompts. The intervals then speak for new prompts, and the table needs
            no annotators.
        left: For preferences, the column of the system shown first: `left` or `model_a`.
        right: The column of the other system: `right` or `model_b`.
        winner: The column that says `left`, `right`, `tie` or the winner's name, or a list with a
            column for each of several questions.
        judge: The column of a model judge's verdicts, or one for each question. The result then
            says what people would say, from their ratings of a random part of the rows. For a
            study, it is the name of one of its judges.
        judge_file: Another table that holds the `judge` column, with the same systems and items.
        sheet: The sheet of a workbook, if several could hold the ratings.
        encoding: The encoding of a text file that is not UTF-8, such as `cp1252`.
        label: The numbers that words stand for, such as `{"Good": 4}`. None makes a word blank.
        where: The rows to keep, such as `["language=en", "status!=Rejected"]` or
            `{"language": ["en", "de"]}`. Several values for one column are alternatives.
        no_header: Whether the file's first row is a rating. Columns are then "1", "2", and so on.
        lower_is_better: Whether the lowest score ranks first, or the questions for which it does.
            It does for a study's `bad` without being asked.
        method: `paper` is the model of Kulikov et al., with fixed spreads. `fitted` estimates the
            spreads from the ratings, and `ordinal` also learns the thresholds between scores.
            The paper has no model of items or preferences, so there `fitted` takes its place.
        draws: The number of posterior draws in each of four chains. The default suits the model.
        seed: Seeds the sampler. The same seed gives the same result.

    Returns:
        A `Calibration`. With a list as `winner`, or as `score` and nothing stacked, a dict with
        one per column.

    Raises:
        JaxdialError: The ratings cannot be read, or could mean two things. The message names the
            line and the command's flag, which is the keyword of the same name here.
    """
    check_sampling(method, draws, seed)
    request = make_request(
        scale=scale,
        system=system,
        annotator=annotator,
        score=score,
        turn=turn,
        conversation=conversation,
        wide=wide,
        item=item,
        left=left,
        right=right,
        winner=winner,
        judge=judge,
        judge_file=judge_file,
        sheet=sheet,
        encoding=encoding,
        label=label,
        where=where,
        no_header=no_header,
        lower_is_better=lower_is_better,
    )
    questions, _ = read_questions(ratings, request)
    asked = score if winner is None else winner
    if asked is None or isinstance(asked, str | int) or request.stacked:
        return analyse(questions[0], method, draws, seed)
    names = request.scores or request.winner or [one.question for one in questions]
    results = clear_together([analyse(one, method, draws, seed) for one in questions])
    return dict(zip(names, results, strict=True))


def read_questions(
    source: PathLike | pd.DataFrame, request: Request
) -> tuple[Sequence[Question | Judged], StudyReport | None]:
    """Read a table of ratings, or the ratings of a study.

    Args:
        source: A file, a DataFrame or a study's folder.
        request: How to read it. Of a study, only the questions and a judge can be chosen.

    Returns:
        The ratings of each question, and what else is shown of it if `source` is a study.
    """
    if isinstance(source, pd.DataFrame) or not Path(source).is_dir():
        return (read_judged if request.judge else read_table)(source, request), None
    if given := [flag for flag in request.given_flags() if flag not in ("--winner", "--judge")]:
        raise JaxdialError(f"{source}: is a study, which knows its own. Leave out {given[0]}.")
    folder, names, judges = Path(source), request.scores or request.winner, set(request.judge)
    if len(judges) > 1:
        raise JaxdialError(f"{source}: is a study, which takes one --judge for all its questions.")
    study = read_judged_report(folder, min(judges), names) if judges else read_report(folder, names)
    return study.questions, study
