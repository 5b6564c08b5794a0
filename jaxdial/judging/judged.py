"""People's ratings beside a judge's verdicts, as the values that calibration takes.

They do not go through the reader of users' tables, which has to guess what a name means.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxdial.judging.cases import Case, Subject, cases_of
from jaxdial.judging.material import Rating
from jaxdial.judging.verdicts import JudgeAnswers, key_of
from jaxdial.ratings import Judged, values
from jaxdial.ratings.judged_values import CaseAnswers as CaseAnswers
from jaxdial.ratings.names import numbered
from jaxdial.ratings.scores import BINARY
from jaxdial.study.questions import LEFT, RIGHT, TIE, Answer, Question

_LEFT_SHARE: dict[Answer, float] = {LEFT: values.LEFT, TIE: values.TIE, RIGHT: values.RIGHT}
_ByPlace = dict[tuple[str, tuple[str, ...]], list[tuple[str, Answer]]]


class _Given(NamedTuple):
    """An `answer` about a case, in the order `shown`. Its `annotator` is None for the judge."""

    shown: Case
    annotator: str | None
    answer: Answer


def judged_question(
    question: Question,
    subjects: Iterable[Subject],
    ratings: Sequence[Rating],
    judge: str,
    answers: JudgeAnswers,
) -> Judged | None:
    """All that people and a judge have said to a question that is no text.

    Args:
        question: What was asked.
        subjects: The study's replies, pairs or chats.
        ratings: People's.
        judge: The judge's name.
        answers: The judge's. Those about texts or wordings that the study no longer has are unused.

    Returns:
        None if the judge has no answer to it. A pair counts only with both of its orders. The
        warnings count the verdicts that are lacking.
    """
    cases = {key_of(one, question): one for each in subjects for one in cases_of(each, question)}
    answered = [
        _Given(case, None, answer)
        for key, case in cases.items()
        if (answer := answers.get(key)) is not None and question.accepts(answer)
    ]
    # A judge that goes by position would otherwise decide each pair that lost its other order.
    orders = Counter(one.shown.id for one in answered)
    verdicts = [
        one for one in answered if question.kind != "preference" or orders[one.shown.id] > 1
    ]
    if not verdicts:
        return None
    by_place = _by_place(ratings, question)
    people = [
        _Given(case, annotator, answer)
        for case in cases.values()
        for annotator, answer in by_place.get((case.item, case.systems), ())
    ]
    columns, system_names, annotator_names = _as_columns(people, verdicts)
    low, high = question.scale if question.kind == "scale" else BINARY
    unparsed = sum(key in answers for key in cases) - len(answered)
    unasked = {one.shown.id for one in people if key_of(one.shown, question) not in answers}
    return Judged(
        system_names=system_names,
        annotator_names=annotator_names,
        people=CaseAnswers._make(column[: len(people)] for column in columns),
        verdicts=CaseAnswers._make(column[len(people) :] for column in columns),
        judge=judge,
        question=question.name,
        pairwise=question.kind == "preference",
        scale=(float(low), float(high)),
        has_items=verdicts[0].shown.kind != "chat",
        lower_is_better=question.lower_is_better,
        warnings=list(_lacks(unparsed, len(answered), len(answered) - len(verdicts), len(unasked))),
    )


def _by_place(ratings: Sequence[Rating], question: Question) -> _ByPlace:
    """Who has answered what, by the item and the systems in the order shown."""
    found: _ByPlace = defaultdict(list)
    for item, systems, annotator, answers in ratings:
        if question.is_about_one_reply and len(systems) == 2:
            for system, answer in zip(systems, answers[question.name], strict=True):
                found[item, (system,)].append((annotator, answer))
        else:
            found[item, systems].append((annotator, answers[question.name]))
    return found


def _as_columns(
    people: list[_Given], verdicts: list[_Given]
) -> tuple[CaseAnswers, list[str], list[str]]:
    """The answers of both in turn, and the names of the systems and of the annotators."""
    given = people + verdicts
    shown = [one.shown for one in given]
    sides, system_names = numbered([case.systems[end] for end in (0, -1) for case in shown])
    left, right = np.split(sides, 2)
    annotator, annotator_names = numbered([str(one.annotator) for one in people])
    value = np.array([_LEFT_SHARE.get(one.answer, one.answer) for one in given], float)
    length = np.array([_log_length(case) for case in shown])
    # A pair is seen from the first of its systems by name, wherever that stood.
    turned = right < left
    columns = CaseAnswers(
        case=numbered([case.id for case in shown])[0],
        item=numbered([case.item for case in shown])[0],
        system=np.minimum(left, right),
        rival=np.maximum(left, right),
        side=np.sign(right - left),
        annotator=np.pad(annotator, (0, len(verdicts))),
        value=np.where(turned, 1 - value, value),
        length=np.where(turned, -length, length),
    )
    return columns, system_names, annotator_names


def _log_length(case: Case) -> float:
    """log2 of a reply's characters, of a chat's mean reply, or of a pair's left over its right."""
    lengths = [max(len(reply), 1) for reply in case.replies]
    if case.kind == "pair":
        return math.log2(lengths[0] / lengths[1])
    return math.log2(sum(lengths) / len(lengths))


def _lacks(unparsed: int, answered: int, one_order: int, unasked: int) -> Iterator[str]:
    if unparsed:
        yield (
            f"The judge's answers that could not be parsed, and were left out: {unparsed:,} of "
            f"{unparsed + answered:,}."
        )
    if one_order:
        yield f"Pairs whose verdict was left out, as the other order has none: {one_order:,}."
    if unasked:
        yield (
            f"Cases that people rated and the judge has not seen: {unasked:,}. Run "
            "`jaxdial judge` again, so that they help to correct it."
        )
