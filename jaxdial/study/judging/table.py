"""People's ratings beside a judge's verdicts, as the table that `calibrate --judge` reads."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jaxdial.study.config import StudyConfig
from jaxdial.study.judging.cases import MIRRORED, Case, cases_of
from jaxdial.study.judging.material import Rating, read_material
from jaxdial.study.judging.settings import Judge
from jaxdial.study.judging.verdicts import Answers, key_of, read_answers
from jaxdial.study.questions import Answer, Question, as_cell
from jaxdial.support.errors import JaxdialError

SCORE_COLUMNS = ["system", "item", "annotator", "score", "judge", "length"]
PREFERENCE_COLUMNS = [
    *("left", "right", "item", "annotator", "winner"),
    *("judge", "judge_swapped", "left_length", "right_length"),
]

# An item, and the systems in the order shown.
_Place = tuple[str, tuple[str, ...]]


def judged_table(
    folder: Path, config: StudyConfig, judge: Judge, question: Question
) -> pd.DataFrame:
    """A row for each rating by a person, and one for each case that only the judge has rated.

    Args:
        folder: The study's folder.
        config: Its settings.
        judge: One of its judges.
        question: One of its questions, other than a free text.

    Returns:
        `SCORE_COLUMNS`, or `PREFERENCE_COLUMNS`. There `judge` has seen the row's order of the
        pair and `judge_swapped` the other, and both name the row's own sides. Lengths are in
        characters, for a chat those of its mean reply. An answer that was not asked for, or could
        not be parsed, is missing.

    Raises:
        JaxdialError: If the judge has not answered the question at all.
    """
    answers, material = read_answers(folder, judge), read_material(folder, config)
    people = _by_place(material.ratings, question)
    rows, seen = [], set()
    for subject in material.subjects:
        for case in cases_of(subject, question):
            if case.id not in seen:
                seen.add(case.id)
                rows += _rows(case, question, answers, people)
    columns = PREFERENCE_COLUMNS if question.kind == "preference" else SCORE_COLUMNS
    table = pd.DataFrame(rows, columns=columns, dtype=object)
    if table.filter(like="judge").isna().all(axis=None):
        raise JaxdialError(
            f"{folder}: the judge {judge.name!r} has not answered the question {question.name!r}. "
            "Run `jaxdial judge` on the study."
        )
    return table


def _by_place(ratings: list[Rating], question: Question) -> dict[_Place, list[tuple[str, Answer]]]:
    """Who has answered what. A question about each reply of a pair has two answers."""
    found = defaultdict(list)
    for item, systems, annotator, answers in ratings:
        if question.is_about_one_reply and len(systems) == 2:
            for system, answer in zip(systems, answers[question.name], strict=True):
                found[item, (system,)].append((annotator, answer))
        else:
            found[item, systems].append((annotator, answers[question.name]))
    return found


def _rows(
    case: Case, question: Question, answers: Answers, people: dict[_Place, list[tuple[str, Answer]]]
) -> Iterator[list[Any]]:
    orders = [case, case.swapped] if case.kind == "pair" else [case]
    rated = [
        (shown, *one) for shown in orders for one in people.get((case.item, shown.systems), ())
    ]
    for shown, annotator, answer in rated:
        yield _row(shown, annotator, answer, question, answers)
    if not rated and any(answers.get(key_of(shown, question)) is not None for shown in orders):
        yield _row(case, None, None, question, answers)


def _row(
    case: Case, annotator: str | None, answer: Answer | None, question: Question, answers: Answers
) -> list[Any]:
    verdict, lengths = answers.get(key_of(case, question)), [len(text) for text in case.replies]
    row = [*case.systems, case.item, annotator, as_cell(answer), as_cell(verdict)]
    if case.kind != "pair":
        return [*row, sum(lengths) / len(lengths)]
    return [*row, MIRRORED.get(answers.get(key_of(case.swapped, question))), *lengths]
