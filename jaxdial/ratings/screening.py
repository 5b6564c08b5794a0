"""Rows that do not count: those that the user rules out, and those that the table marks as bad.

Each step passes the other rows on, and leaves a warning with its count.
"""

import re
from array import array
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxdial.ratings import findings, marks
from jaxdial.ratings.columns import only_column
from jaxdial.ratings.findings import Finding, Part, Private
from jaxdial.ratings.request import Condition, Request, comparable, plain
from jaxdial.support.errors import listed
from jaxdial.tables.columns import folded
from jaxdial.tables.table import Cases, Row, Table

_MOST_VALUES_SHOWN = 8
# The id of one submission, which tells ratings apart as a conversation or an item does.
_SUBMISSION = re.compile(
    r"(assignment|response|submission|annotation|rating|vote)id$|^conversation(id)?$"
)
# What may differ between a row and its copy: pandas' index, and when it was stored.
_INDEX = {"", "index", "unnamed:0", "indexlevel0"}
_TIME = re.compile(r"(time|timestamp|tstamp|date|edat|seconds)$")
_FLAGS = {"", "0", "1", "yes", "no", "true", "false"}
_CHANCE_CONFLICTS, _CHANCE_SHARE = 2, 0.2


class RoleColumns(NamedTuple):
    """The numbers of the columns that a reader uses.

    Attributes:
        answers: The scores or the winners.
        annotators: Who gave them.
        cases: The conversations and the items.
        turns: The turns within those.
        others: The rest, such as the systems.
    """

    answers: Collection[int]
    annotators: Collection[int]
    cases: Collection[int]
    turns: Collection[int]
    others: Collection[int]

    @property
    def used(self) -> set[int]:
        """All of them."""
        return {column for role in self for column in role}


def present(*columns: int | None) -> list[int]:
    """Those of `columns` that the table has, each once."""
    return [column for column in dict.fromkeys(columns) if column is not None]


def screened(
    rows: Iterator[Row], table: Table, request: Request, roles: RoleColumns
) -> Iterator[Row]:
    """The `rows` that count. Only the cells of `roles` are sure to be kept."""
    conditions: dict[int, list[Condition]] = {}
    for condition in request.where:
        conditions.setdefault(only_column(table, "where", condition.column), []).append(condition)
    for mark in _marks_in_force(table, request, conditions, roles):
        # An annotator's failure counts also if it stands in a row that `--where` rules out.
        by_annotator = mark.kind == marks.INATTENTIVE and len(roles.annotators) == 1
        rows = _unmarked(rows, table, mark, min(roles.annotators) if by_annotator else None)
    for column, own in conditions.items():
        rows = _where(rows, table, column, own, column in roles.annotators)
    if "doubled" not in request.keep and (identity := _identity(table, roles)):
        rows = _without_copies(rows, table, roles, identity)
    return rows


def _marks_in_force(
    table: Table, request: Request, conditions: dict[int, list[Condition]], roles: RoleColumns
) -> list[marks.Mark]:
    """The table's marks, but for the kinds that the user keeps, or asks for with `--where`."""
    found = list(marks.found_in(map(folded, table.header.cells), roles.used))
    kept = set(request.keep)
    for mark in found:
        if any(one.equal and mark.is_bad(one.value) for one in conditions.get(mark.column, [])):
            kept.add(mark.kind)
    return [mark for mark in found if mark.kind not in kept]


def _unmarked(
    rows: Iterator[Row], table: Table, mark: marks.Mark, annotator: int | None
) -> Iterator[Row]:
    """Leave out the rows with a `mark`, and given the `annotator`'s column, all of their work."""
    failed: set[str] = set()
    if annotator is not None:
        stored = list(rows)
        failed = {row.cells[annotator] for row in stored if mark.is_bad(row.cells[mark.column])}
        failed.discard("")
        rows = iter(stored)
    left_out, total, values = Cases(), 0, set()
    for row in rows:
        total += 1
        values.add(row.cells[mark.column])
        if mark.is_bad(row.cells[mark.column]) or (failed and row.cells[annotator or 0] in failed):
            left_out.add(row.place)
        else:
            yield row
    name = table.header.cells[mark.column]
    if mark.is_unclear(values):
        table.guesses.append(
            f"Nobody was left out for the column {name!r}, whose yes could mean a check or a pass. "
            "If it means a pass, rename it 'passed_attention_check'."
        )
    if left_out:
        who = Finding(f" Annotators: {len(failed):,} (", findings.annotators(sorted(failed)), ").")
        table.warnings.append(
            Finding(
                f"Rows left out, as {name!r} {mark.meaning}: ",
                f"{left_out} of {total:,}.",
                who if failed else "",
                f" --keep {mark.kind} puts them back.",
            )
        )


def _where(
    rows: Iterator[Row], table: Table, column: int, conditions: list[Condition], holds_ids: bool
) -> Iterator[Row]:
    """A row must have one of the values that are asked of a column, and none that are ruled out."""
    wanted = {_as_value(one.value) for one in conditions if one.equal}
    unwanted = {_as_value(one.value) for one in conditions if not one.equal}
    seen: Counter[str] = Counter()
    left_out = Cases()
    for row in rows:
        value = _as_value(row.cells[column])
        seen[value] += 1
        if value in unwanted or (wanted and value not in wanted):
            left_out.add(row.place)
        else:
            yield row
    parts: list[Part] = ["Rows left out by"]
    for one in conditions:
        # What is ruled out may be the id of someone who is not in the result.
        shown = Private(one.value) if holds_ids or not one.equal else one.value
        parts += [f" --where {one.column}{'=' if one.equal else '!='}", shown]
    parts.append(f": {left_out or 0} of {seen.total():,}.")
    if seen and (absent := (wanted | unwanted) - seen.keys()):
        values = listed((value for value, _ in seen.most_common()), _MOST_VALUES_SHOWN)
        note = f" No row has {listed(sorted(absent))} there; the values are {values}."
        parts.append(Private(note, " A value matched no row."))
    table.warnings.append(Finding(*parts))


def _as_value(text: str) -> str:
    """2.0 is 2, but 3.10 may be another version than 3.1."""
    return plain(text) if "." in comparable(text) else comparable(text)


def _identity(table: Table, roles: RoleColumns) -> list[int]:
    """The columns that say what an annotator rated. Without any, equal rows are equal opinions."""
    header = [folded(name) for name in table.header.cells]
    submissions = [column for column, name in enumerate(header) if _SUBMISSION.search(name)]
    return [*roles.cases, *submissions] if roles.annotators else []


def _without_copies(
    rows: Iterator[Row], table: Table, roles: RoleColumns, identity: Sequence[int]
) -> Iterator[Row]:
    """Leave out each row that repeats an earlier one: its annotator, its case and its answers.

    Where rows that are otherwise equal often differ in their answers, the table lacks a column that
    tells its ratings apart, such as the turn. Rows then agree by chance, and all are kept.
    """
    used, header = roles.used, [folded(name) for name in table.header.cells]
    incidental = {c for c, name in enumerate(header) if name in _INDEX or _TIME.search(name)} - used
    compared = [c for c in range(len(header)) if c not in incidental and c not in roles.answers]
    cells_compared, cells_of_identity = itemgetter(*compared), itemgetter(*identity)
    # Other columns may hold whole conversations.
    unused = [column for column in range(len(header)) if column not in used]
    stored, keys, answers = deque[str](), array("q"), array("q")
    values: set[str] = set()
    for place, cells in rows:
        keys.append(hash(cells_compared(cells) if any(cells_of_identity(cells)) else place))
        answer = [comparable(cells[column]) for column in roles.answers]
        values.update(answer)
        answers.append(hash(tuple(answer)))
        for column in unused:
            cells[column] = ""
        # As one text a row takes a third of the room. No cell holds a NUL.
        stored.append("\0".join((place, *cells)))
    # Rare flags on the turns of a conversation nearly always agree.
    may_be_turns = values <= _FLAGS and not roles.turns
    is_copy = _copies(keys, answers, strict=may_be_turns)
    left_out = Cases()
    for copy in is_copy:
        place, *cells = stored.popleft().split("\0")
        if copy:
            left_out.add(place)
        else:
            yield Row(place, cells)
    if left_out:
        table.warnings.append(
            f"Rows left out, as each is a copy of an earlier one: {left_out} of {len(keys):,}. "
            "--keep doubled puts them back."
        )


def _copies(keys: Sequence[int], answers: Sequence[int], strict: bool) -> list[bool]:
    """Whether each row is one. If `strict`, a single key with two answers means that none is."""
    rows = pd.DataFrame({"key": np.asarray(keys), "answer": np.asarray(answers)})
    is_copy = rows.duplicated()
    repeated = rows["key"][rows["key"].duplicated()].nunique()
    different = rows["key"][~is_copy]
    conflicts = different[different.duplicated()].nunique()
    allowed = 0 if strict else max(_CHANCE_CONFLICTS, _CHANCE_SHARE * repeated)
    return (is_copy & (conflicts <= allowed)).tolist()
