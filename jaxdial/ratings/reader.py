"""A table of text to each question's ratings, on a known scale."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxdial.ratings.columns import (
    MAYBE_SUMMARIES,
    SUMMARIES,
    Layout,
    column_error,
    find_layout,
    folded,
)
from jaxdial.ratings.scores import BINARY, is_blank, is_score, parse_scores
from jaxdial.ratings.sources import open_table
from jaxdial.ratings.table import Request, Row, Scale, Table, require_few_rows
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import PathLike

LIMITS = {"system": 200, "annotator": 200_000}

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

    @property
    def binary(self) -> bool:
        """Whether these are yes-or-no flags."""
        return self.scale == BINARY and bool(np.isin(self.score, BINARY).all())


@dataclass
class _Answers:
    """One question's cells so far."""

    question: str
    rated: list[tuple[str, str, str, str, str]] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)  # where each different score first stands
    names: dict[str, dict[str, str]] = field(default_factory=lambda: {role: {} for role in LIMITS})
    blank_places: list[str] = field(default_factory=list)
    blank_systems: set[str] = field(default_factory=set)
    no_turn_place: str = ""

    def add(self, table: Table, layout: Layout, row: Row, system: str, score: str) -> None:
        turn = row.cells[layout.turns[0]] if layout.turns else ""
        conversation = "" if layout.conversation is None else row.cells[layout.conversation]
        system = self._name(table, row, "system", system)
        annotator = self._name(table, row, "annotator", row.cells[layout.annotator])
        self.places.setdefault(score, row.place)
        self.no_turn_place = self.no_turn_place or ("" if turn else row.place)
        self.rated.append((system, annotator, score, turn, conversation))
        require_few_rows(len(self.rated), table.name)

    def _name(self, table: Table, row: Row, role: str, name: str) -> str:
        if not name:
            raise table.error(row.place, f"has a score but no {role}. Fill it in.")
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
    if request.scale:
        low, high = request.scale
        if not (low < high and math.isfinite((high - low) * (high - low))):
            raise JaxdialError(
                f"--scale {low:g} {high:g}: give the lowest score, then the highest."
            )
    with open_table(source, request) as table:
        layout = find_layout(table, request)
        _require_no_ratings_above(table, layout)
        questions = _long(table, layout) if layout.system is not None else [_wide(table, layout)]
    return [_ratings(answers, table, layout, request) for answers in questions]


def _require_no_ratings_above(table: Table, layout: Layout) -> None:
    """What stands above the header is skipped, so it must not be data, as in a sorted file."""
    for place, cells in table.above:
        scores = [cells[column] for column in layout.scores if column < len(cells)]
        if sum(map(bool, cells)) > 2 and any(map(is_score, scores)):
            problem = (
                "looks like a rating, but stands above the header. Move the header to the top."
            )
            raise table.error(place, problem)


def _counted(table: Table) -> Iterator[Row]:
    for count, row in enumerate(table.rows, start=1):
        require_few_rows(count, table.name)
        yield row


def _long(table: Table, layout: Layout) -> list[_Answers]:
    assert layout.system is not None
    questions = {column: _Answers(table.header.cells[column]) for column in layout.scores}
    for row in _counted(table):
        for column, answers in questions.items():
            if is_blank(row.cells[column]):
                answers.blank_places.append(row.place)
                answers.blank_systems.add(row.cells[layout.system])
            else:
                answers.add(table, layout, row, row.cells[layout.system], row.cells[column])
    return list(questions.values())


def _wide(table: Table, layout: Layout) -> _Answers:
    systems = {column: table.header.cells[column] for column in layout.scores}
    answers = _Answers("score", blank_systems=set(systems.values()))
    summaries = SUMMARIES
    for row in _counted(table):
        if folded(label := row.cells[layout.annotator]) in summaries:
            table.warnings.append(f"Skipped {row.place}: {label!r} is taken for a summary.")
            summaries = SUMMARIES | MAYBE_SUMMARIES
            continue
        filled = [column for column in systems if not is_blank(row.cells[column])]
        for column in filled:
            answers.add(table, layout, row, systems[column], row.cells[column])
        if not filled:
            answers.blank_places.append(row.place)
    return answers


def _ratings(answers: _Answers, table: Table, layout: Layout, request: Request) -> Ratings:
    if not answers.rated:
        problem = f"holds no scores under {answers.question!r}. Fill some in, or pass --score."
        raise table.error("", problem)
    systems, annotators, scores, turns, conversations = zip(*answers.rated, strict=True)
    values, scale = parse_scores(answers.places, request.scale, table)
    system, system_names = _numbered(systems)
    annotator, annotator_names = _numbered(annotators)
    ratings = Ratings(
        *(system_names, annotator_names, system, annotator),
        score=np.array([values[score] for score in scores]),
        scale=scale,
        turn=_numbered(turns)[0] if any(turns) else None,
        conversation=list(conversations) if any(conversations) else None,
        question=answers.question,
        skipped=len(answers.blank_places),
        warnings=table.warnings + _blanks(answers),
    )
    # Only the binary model has a term for the turn.
    if ratings.binary and len(layout.turns) > 1:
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


def _blanks(answers: _Answers) -> list[str]:
    found = []
    if places := answers.blank_places:
        where = ", ".join(places[:3])
        if len(places) > 3:
            where += ", …"
        found.append(f"Rows skipped for a blank score: {len(places):,} ({where}).")
    if unrated := answers.blank_systems - answers.names["system"].keys() - {""}:
        found.append(f"Systems left out, as they have no score: {listed(sorted(unrated))}.")
    return found
