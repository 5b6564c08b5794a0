"""A table of text to each question's ratings, on a known scale."""

import unicodedata
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxdial.ratings import rows
from jaxdial.ratings.columns import Layout, Slot, column_error, find_layout, folded
from jaxdial.ratings.request import Labels, Request, Scale
from jaxdial.ratings.scores import BINARY, is_blank, is_score, parse_scores
from jaxdial.ratings.sources import open_table
from jaxdial.ratings.table import Cases, Row, Table, require_few_rows
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import PathLike

LIMITS = {"system": 200, "annotator": 200_000}

_USUALLY_UNWANTED = {"bad", "error", "errors", "harmful", "rank", "toxic", "toxicity", "unsafe"}

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Ratings:
    """N answers to one question. `system` and `annotator` index the names, which are sorted."""

    system_names: list[str]
    annotator_names: list[str]
    system: Indices  # [N]
    annotator: Indices  # [N]
    score: NDArray[np.float64]  # [N]
    scale: Scale
    turn: Indices | None = None  # [N]
    conversation: list[str] | None = None  # [N], empty where it is not given
    question: str = "score"
    skipped: int = 0
    warnings: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)  # these also open `warnings`
    lower_is_better: bool = False

    @property
    def binary(self) -> bool:
        """Whether these are yes-or-no flags."""
        return self.scale == BINARY and bool(np.isin(self.score, BINARY).all())


@dataclass
class _Answers:
    """One question's cells so far."""

    question: str
    slots: list[Slot]
    rated: list[tuple[str, str, str, str, str]] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)  # where each different score first stands
    names: dict[str, dict[str, str]] = field(default_factory=lambda: {role: {} for role in LIMITS})
    blank: Cases = field(default_factory=Cases)
    blank_systems: set[str] = field(default_factory=set)
    no_turn_place: str = ""

    def add_row(self, table: Table, row: Row, labels: Labels) -> None:
        before = len(self.rated)
        for slot in self.slots:
            if not is_blank(row.cells[slot.score], labels):
                self._add(table, row, slot)
                continue
            self.blank_systems.add(_system_of(table, row, slot))
            if slot.system is not None:
                self.blank.add(row.place)
        # A wide table has gaps by design, so there only a row without any score counts as blank.
        if self.slots[0].system is None and len(self.rated) == before:
            self.blank.add(row.place)

    def _add(self, table: Table, row: Row, slot: Slot) -> None:
        turn = "" if slot.turn is None else row.cells[slot.turn]
        conversation = "" if slot.conversation is None else row.cells[slot.conversation]
        system = self._name(table, row, "system", _system_of(table, row, slot))
        annotator = self._name(table, row, "annotator", row.cells[slot.annotator])
        score = row.cells[slot.score]
        self.places.setdefault(score, row.place)
        if not turn and not self.no_turn_place:
            self.no_turn_place = row.place
        self.rated.append((system, annotator, score, turn, conversation))
        require_few_rows(len(self.rated), table.name)

    def _name(self, table: Table, row: Row, role: str, name: str) -> str:
        if not name:
            raise table.error(row.place, f"has a score but no {role}. Fill it in.")
        # An accent can be stored in two ways, which look the same.
        name = unicodedata.normalize("NFC", name)
        name = self.names[role].setdefault(name, name)
        if len(self.names[role]) > LIMITS[role]:
            raise table.error(
                row.place,
                f"brings the count to {LIMITS[role] + 1:,} {role}s, and the limit is "
                f"{LIMITS[role]:,}. Check that --{role} names the right column.",
            )
        return name


def read_ratings(source: PathLike | pd.DataFrame, request: Request) -> list[Ratings]:
    """Read and check a table of ratings.

    Args:
        source: A file in any supported format, or a DataFrame.
        request: What the user says of it.

    Returns:
        The ratings of each question that `request` names, or of the only one.
    """
    with open_table(source, request) as table:
        table.rows = rows.counted(table.rows, table)
        rows.skip_question_texts(table)
        layout = find_layout(table, request)
        _require_no_ratings_above(table, layout, request.label)
        table.rows = rows.watch_for_swallowed_rows(table.rows, table, layout, request.label)
        rows.keep_where(table, request.where)
        lower = _lower_is_better(table, layout, request)
        questions = [_Answers(question, slots) for question, slots in layout.questions.items()]
        for row in rows.without_summaries(table.rows, table, layout):
            for answers in questions:
                answers.add_row(table, row, request.label)
    return [_ratings(one, table, layout, request, one.question in lower) for one in questions]


def _system_of(table: Table, row: Row, slot: Slot) -> str:
    return table.header.cells[slot.score] if slot.system is None else row.cells[slot.system]


def _require_no_ratings_above(table: Table, layout: Layout, labels: Labels) -> None:
    """What stands above the header is skipped, so it must not be data, as in a sorted file."""
    for place, cells in table.above:
        scores = [cells[slot.score] for slot in layout.slots if slot.score < len(cells)]
        if sum(map(bool, cells)) > 2 and any(is_score(score, labels) for score in scores):
            problem = (
                "looks like a rating, but stands above the header. Move the header to the top."
            )
            raise table.error(place, problem)


def _lower_is_better(table: Table, layout: Layout, request: Request) -> set[str]:
    """The questions for which it is. Stacked ratings go by the name of any of their columns."""
    if isinstance(request.lower_is_better, bool):
        return set(layout.questions) if request.lower_is_better else set()
    questions = {folded(question): question for question in layout.questions}
    if request.stacked:
        (question,) = layout.questions
        questions |= {folded(table.header.cells[slot.score]): question for slot in layout.slots}
    for name in request.lower_is_better:
        if folded(name) not in questions:
            raise JaxdialError(
                f"--lower-is-better-for {name}: is not among the questions, "
                f"{listed(layout.questions, 50)}. Name it with --score too."
            )
    return {questions[folded(name)] for name in request.lower_is_better}


def _ratings(
    answers: _Answers, table: Table, layout: Layout, request: Request, lower_is_better: bool
) -> Ratings:
    if not answers.rated:
        problem = f"holds no scores under {answers.question!r}."
        raise table.error(
            "", " ".join([problem, *(table.warnings or ["Fill some in, or pass --score."])])
        )
    systems, annotators, scores, turns, conversations = zip(*answers.rated, strict=True)
    values, scale = parse_scores(answers.places, request, table)
    system, system_names = _numbered(systems)
    annotator, annotator_names = _numbered(annotators)
    guesses = table.guesses + _doubts(answers, table, lower_is_better)
    ratings = Ratings(
        system_names=system_names,
        annotator_names=annotator_names,
        system=system,
        annotator=annotator,
        score=np.array([values[score] for score in scores]),
        scale=scale,
        turn=_numbered(turns)[0] if any(turns) else None,
        conversation=list(conversations) if any(conversations) else None,
        question=answers.question,
        skipped=answers.blank.count,
        warnings=guesses + table.warnings + _blanks(answers),
        guesses=guesses,
        lower_is_better=lower_is_better,
    )
    # Only the binary model has a term for the turn.
    if ratings.binary and layout.several_could_be_the_turn:
        raise column_error(table, "several columns could be the turn", "Name one with --turn")
    if ratings.binary and any(turns) and answers.no_turn_place:
        raise table.error(answers.no_turn_place, "has a score but no turn. Fill it in.")
    if request.turn and not ratings.binary:
        ratings.warnings.append("--turn has no effect on the scores, as they are not 0 and 1.")
    return ratings


def _numbered(names: tuple[str, ...]) -> tuple[Indices, list[str]]:
    different = sorted(set(names))
    number = {name: index for index, name in enumerate(different)}
    return np.array([number[name] for name in names], np.intp), different


def _doubts(answers: _Answers, table: Table, lower_is_better: bool) -> list[str]:
    """Guesses that names in the table speak against."""
    found = []
    if folded(answers.question) in _USUALLY_UNWANTED and not lower_is_better:
        found.append(
            f"A higher {answers.question!r} was taken to be better. If it is worse, pass "
            f"--lower-is-better-for {answers.question}."
        )
    # "mean" or "all" can well be a system, so it is not left out as such an annotator is.
    column = answers.slots[0].system
    if column is not None:
        for name in filter(rows.is_summary, answers.names["system"]):
            condition = f"{table.header.cells[column]}!={name}"
            found.append(
                f"{name!r} was taken for a system. If it is a summary, pass --where {condition!r}."
            )
    return found


def _blanks(answers: _Answers) -> list[str]:
    found = []
    if answers.blank:
        kind = (
            "Ratings" if len(answers.slots) > 1 and answers.slots[0].system is not None else "Rows"
        )
        found.append(f"{kind} skipped for a blank score: {answers.blank}.")
    blank_systems = {unicodedata.normalize("NFC", name) for name in answers.blank_systems}
    if unrated := blank_systems - answers.names["system"].keys() - {""}:
        found.append(f"Systems left out, as they have no score: {listed(sorted(unrated))}.")
    return found
