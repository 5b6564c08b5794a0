"""The records in a file of JSON, Parquet or CSV, or else its lines of plain text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import (
    NAME_THE_ENCODING,
    PARQUET_SUFFIXES,
    PathLike,
    content_suffix,
    parse_json,
    read_lines,
)
from jaxdial.tables.delimited import DELIMITERS, split_line, split_rows

NUMBERED_LINE = re.compile(r"\s*(\d{1,9})(?:\s|$)(.*)")  # of ParlAI

VALIDATION_NAMES = ("valid", "validation", "dev", "val")
WHOLE_FILE = ""

_HEADER_WITHIN_LINES = 100

Lines = Iterator[tuple[int, str]]


class Group(NamedTuple):
    """Records that stand together: one line of JSON Lines, a list, or a whole table."""

    split: str
    records: Iterable[tuple[str, Any]]  # each with its place


class Content(NamedTuple):
    """What a file holds. One of the two is empty, and both are read lazily."""

    groups: Iterable[Group] = ()
    lines: Iterable[tuple[int, str]] = ()


class Layout(NamedTuple):
    """What a kind of file holds.

    Attributes:
        noun: What messages call one of its records.
        columns: The names by which a table's header is known.
        usual_columns: How many of them a header has as a rule. A line with fewer may be a title.
    """

    noun: str
    columns: tuple[str, ...]
    usual_columns: int = 1


DIALOGUES = Layout("dialogue", ("prompt", "messages", "conversations", "persona"))


def plain_name(column: object) -> str:
    """A column's name without case, spaces and marks: `Model name` is `model_name`."""
    return re.sub(r"[\W_]", "", str(column).lower())


def open_content(
    path: PathLike, encoding: str | None, cure: str = NAME_THE_ENCODING, layout: Layout = DIALOGUES
) -> Content:
    """Open a file. Parquet and CSV are told by their suffix, and JSON by its first character."""
    suffix = content_suffix(path)
    if suffix in PARQUET_SUFFIXES:
        return Content([Group(WHOLE_FILE, _parquet_records(Path(path)))])
    lines: Lines = dropwhile(lambda line: not line[1].strip(), read_lines(path, encoding, cure))
    top = list(islice(lines, 1))
    if not top:
        return Content()
    lines, first = chain(top, lines), top[0][1]
    if first.lstrip().startswith(("{", "[")):
        values = _json_values(lines, path)
        return Content(
            group for place, value in values for group in _groups(value, place, layout.noun)
        )
    # ParlAI's text has tabs, so some call it .tsv.
    is_parlai = layout is DIALOGUES and NUMBERED_LINE.fullmatch(first)
    if suffix in (".csv", ".tsv") and not is_parlai:
        return Content([Group(WHOLE_FILE, _table_records(lines, path, layout))])
    return Content(lines=lines)


def filled(lines: Iterable[tuple[int, str]]) -> Lines:
    """The lines that are not empty."""
    return ((number, line) for number, line in lines if line.strip())


def _parquet_records(path: Path) -> Iterator[tuple[str, Any]]:
    from jaxdial.tables.parquet import read_parquet  # pyarrow would slow down --help

    for number, record in enumerate(read_parquet(path).rows, start=1):
        yield f"{path}, row {number}", record


def _json_values(lines: Lines, path: PathLike) -> Iterator[tuple[str, Any]]:
    """(place, value) for each line of JSON Lines, or once for a document of many lines."""
    number, line = next(lines)
    try:
        value = parse_json(line, path, number)
    except JaxdialError:
        if ".jsonl" in Path(path).name.lower() and line.strip() not in ("{", "["):
            raise
        document = "\n".join(chain([line], (text for _, text in lines)))
        yield str(path), parse_json(document, path, number)
        return
    yield f"{path}, line {number}", value
    for number, line in filled(lines):
        yield f"{path}, line {number}", parse_json(line, path, number)


def _groups(value: Any, place: str, noun: str) -> Iterator[Group]:
    """The records in a record, a list of records, or named lists of records."""
    known = {"train", "test", *VALIDATION_NAMES}
    if isinstance(value, list):
        yield Group(WHOLE_FILE, _numbered(value, f"{place}, {noun}"))
    elif isinstance(value, dict) and any(isinstance(value.get(name), list) for name in known):
        for name, records in value.items():
            if isinstance(records, list):
                yield Group(name, _numbered(records, f"{place}, {name} {noun}"))
            elif name in known:
                raise JaxdialError(f'{place}: "{name}" must be a list of {noun}s.')
    else:
        yield Group(WHOLE_FILE, [(place, value)])


def _numbered(records: list[Any], place: str) -> Iterator[tuple[str, Any]]:
    return ((f"{place} {number}", record) for number, record in enumerate(records, start=1))


def _table_records(lines: Lines, path: PathLike, layout: Layout) -> Iterator[tuple[str, Any]]:
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    start, delimiter = _find_header(top, path, layout)
    rows = split_rows(chain(top[start:], lines), delimiter, str(path))
    number, header = next(rows)
    names = [cell.strip().lower() for cell in header]
    if repeated := sorted({name for name in names if name and names.count(name) > 1}):
        raise JaxdialError(f"{path}, line {number}: has {listed(repeated)} twice. Rename one.")
    for number, cells in rows:
        place = f"{path}, line {number}"
        if any(map(str.strip, cells[len(names) :])):
            raise JaxdialError(
                f"{place}: has {len(cells)} cells, and the header {len(names)}. "
                f"Put quotes around any cell that holds {delimiter!r}."
            )
        # Files that were joined repeat their header.
        if cells != header:
            yield place, dict(zip(names, cells + [""] * len(names), strict=False))


def _find_header(top: list[tuple[int, str]], path: PathLike, layout: Layout) -> tuple[int, str]:
    """The index of the first line that names known columns, and its delimiter."""
    delimiters = "\t" + DELIMITERS if content_suffix(path) == ".tsv" else DELIMITERS
    known = set(map(plain_name, layout.columns))
    for enough in range(layout.usual_columns, 0, -1):
        for index, (_, line) in enumerate(top):
            for delimiter in delimiters:
                if sum(_is_named(cell, known) for cell in split_line(line, delimiter)) >= enough:
                    return index, delimiter
    raise JaxdialError(
        f"{path}: has no header with any of the columns {listed(layout.columns)}. It begins with "
        f"{top[0][1][:80]!r}. Add a header, or rename a column."
    )


def _is_named(cell: str, known: set[str]) -> bool:
    # With the wrong delimiter, a cell such as `prompt;` must not pass for a name.
    return bool(re.fullmatch(r"[\w -]+", cell)) and plain_name(cell) in known
