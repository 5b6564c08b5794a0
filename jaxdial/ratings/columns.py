"""Which column of a table holds what. Never a guess: none or several fitting is an error."""

import re
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from jaxdial.ratings.scores import is_blank, is_score
from jaxdial.ratings.table import Request, Row, Table
from jaxdial.support.errors import JaxdialError, listed

_USUAL_NAMES = {
    "system": ("system", "model", "bot", "strategy"),
    "annotator": ("annotator", "rater", "worker", "participant"),
    "score": ("score", "rating"),
    "turn": ("turn", "turnindex", "turnnumber"),
    "conversation": ("conversation", "conv", "dialogue", "dialog", "chat"),
}
SUMMARIES = {"mean", "average", "avg", "median", "total", "grandtotal", "sum", "count", "overall"}
SUMMARIES |= {"all", "std", "stdev", "stddev", "minimum", "maximum"}
# These could be an annotator too, so they count only beside a surer one.
MAYBE_SUMMARIES = {"sd", "se", "n", "min", "max"}
_MAYBE_THE_SYSTEM = {"condition", "variant", "version", "group", "arm", "method", "treatment"}
# What a table with one column per system holds besides.
_NO_SYSTEM = SUMMARIES | {"", "sd", "id", "index", "unnamed:0", "date", "time", "timestamp", "item"}
_NO_SYSTEM |= {"comment", "comments", "note", "notes", "remark", "remarks", "feedback"}
_ROWS_TO_TELL_SHAPE = 1000


class Layout(NamedTuple):
    """Column numbers. With no `system` the table is wide, and each of `scores` is a system."""

    system: int | None
    annotator: int
    scores: list[int]
    turns: list[int]  # all that could be the turn
    conversation: int | None


def header_likeness(cells: Sequence[str], request: Request) -> tuple[int, int]:
    """Rate a row as a header. The row for which the result is greatest is the header.

    Returns:
        How many of the wanted columns it names, then, to break ties, how many cells it fills.
    """
    wanted = [("system", request.system), ("annotator", request.annotator)]
    wanted += [("score", name) for name in [*request.scores, *request.wide]] or [("score", None)]
    found = sum(bool(_fitting(cells, *role)) for role in wanted)
    # Of two full headers, as in joined files, the first must win.
    return found, sum(map(bool, cells)) if found < 2 else 0


def find_layout(table: Table, request: Request) -> Layout:
    """Find the column of each role, by the name in `request` or else by its usual names."""
    header = table.header.cells
    turns, conversations = (
        _fitting(header, role, None) if name is None else [_only(table, role, name)]
        for role, name in (("turn", request.turn), ("conversation", request.conversation))
    )
    # In a wide table, a bare "chat" or "dialog" is as likely a system's name.
    ids = [
        c
        for c in conversations
        if request.conversation or folded(header[c]) not in ("chat", "dialog")
    ]
    wide = _system_columns(table, request, turns + ids)
    system = None if wide else _only(table, "system", request.system)
    annotator = _only(table, "annotator", request.annotator)
    scores = wide or [_only(table, "score", name) for name in request.scores]
    scores = scores or [_only(table, "score", None)]
    taken = [system, annotator, *scores]
    turns = [column for column in turns if request.turn or column not in taken]
    conversations = [c for c in conversations if request.conversation or c not in taken + turns]
    if len(conversations) > 1:
        table.warnings.append(
            f"{listed(header[c] for c in conversations)} could each be the conversation, so "
            "none was checked for repeats. Name one with --conversation."
        )
    conversation = conversations[0] if len(conversations) == 1 else None
    _require_one_role_each(table, [*taken, *turns, conversation])
    return Layout(system, annotator, scores, turns, conversation)


def _fitting(header: Sequence[str], role: str, requested: str | None) -> list[int]:
    """The columns that have the `requested` name, or without one a usual name of `role`."""
    if requested is None:
        names = {name + ending for name in _USUAL_NAMES[role] for ending in ("", "id", "name")}
    elif requested in header:
        return [index for index, cell in enumerate(header) if cell == requested]
    else:
        names = {folded(requested)}
    return [index for index, cell in enumerate(header) if folded(cell) in names]


def _only(table: Table, role: str, requested: str | None) -> int:
    fitting = _fitting(table.header.cells, role, requested)
    if len(fitting) == 1:
        return fitting[0]
    wanted = f"the {role}" if requested is None else repr(requested)
    problem = f"{len(fitting)} columns could be" if fitting else "no column is"
    cure = f"Name one with --{role}"
    if role == "system" and not fitting:
        cure += ", or name each system's own column with --wide"
    raise column_error(table, f"{problem} {wanted}", cure)


def _system_columns(table: Table, request: Request, others: list[int]) -> list[int]:
    """The columns of a wide table's systems, or none if the table is not surely wide."""
    header = table.header.cells
    if request.wide:
        if request.system or request.scores:
            raise JaxdialError("--wide names systems and scores. Leave out --system and --score.")
        return [_only(table, "wide", name) for name in request.wide]
    long = _fitting(header, "system", None) + _fitting(header, "score", None)
    if request.system or request.scores or long:
        return []
    annotators = _fitting(header, "annotator", request.annotator)
    columns = [c for c, name in enumerate(header) if folded(name) not in _NO_SYSTEM]
    columns = [column for column in columns if column not in others + annotators]
    top = list(islice(table.rows, _ROWS_TO_TELL_SHAPE))
    table.rows = chain(top, table.rows)
    if (
        len(columns) < 2
        or len(annotators) != 1
        or _may_be_long(header, top, annotators[0], columns)
    ):
        return []
    unused = [name for c, name in enumerate(header) if name and c not in columns + annotators]
    taken = listed((header[column] for column in columns), 50)
    guess = f"The table was read as one column per system: {taken}. "
    if unused:
        guess += f"Not taken for systems: {listed(unused, 50)}. "
    table.warnings.append(
        f"{guess}If that is wrong, name the columns with --wide, or with --system and --score."
    )
    return columns


def _may_be_long(header: list[str], rows: list[Row], annotator: int, columns: list[int]) -> bool:
    """Whether one of `columns` could be the systems, under a name that is not known."""
    filled = [[row.cells[c] for row in rows if not is_blank(row.cells[c])] for c in columns]
    words = any(cells and not any(map(is_score, cells)) for cells in filled)
    repeats = len({row.cells[annotator] for row in rows}) < len(rows)
    coded = repeats and len(header) == 3 and len(rows) in map(len, filled)
    return words or coded or any(folded(header[column]) in _MAYBE_THE_SYSTEM for column in columns)


def _require_one_role_each(table: Table, columns: list[int | None]) -> None:
    names = [table.header.cells[column] for column in columns if column is not None]
    for name in names:
        if names.count(name) > 1:
            cure = "Give each role a column with a name of its own"
            raise column_error(table, f"the column {name!r} cannot have two roles", cure)


def column_error(table: Table, problem: str, cure: str) -> JaxdialError:
    """An error about the header, which lists the columns that there are."""
    columns = listed(table.header.cells, 50)
    return table.error(table.header.place, f"{problem}. The columns are {columns}. {cure}.")


def folded(name: str) -> str:
    """A name without letter case, spaces and joining marks: `Worker ID` gives `workerid`."""
    return re.sub(r"[\s_.-]+", "", name).casefold()
