"""CSV and TSV files, whatever their separator and whatever stands above the header."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from jaxdial.ratings.columns import header_likeness
from jaxdial.ratings.scores import is_score
from jaxdial.ratings.table import HEADER_WITHIN_ROWS, Request, Row, Table
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import read_lines

_DELIMITERS = ",;\t|"


def text_lines(path: Path, request: Request) -> Iterator[tuple[int, str]]:
    """The (number, line) pairs of a text file, in the encoding that `request` names."""
    cure = "Name its encoding with --encoding, such as cp1252 or utf-16, or save it as UTF-8."
    return read_lines(path, request.encoding, cure)


def read_delimited(path: Path, request: Request) -> Table:
    """Take the line and the separator that give the likeliest header, and read on from there."""
    lines = (f"{line}\n" for _, line in text_lines(path, request))
    top = list(islice(lines, HEADER_WITHIN_ROWS))
    if not any(map(str.strip, top)):
        raise JaxdialError(f"{path}: is empty. It needs a header and a row for each rating.")
    skipped, delimiter = max(
        ((number, mark) for number in range(len(top)) for mark in _DELIMITERS),
        key=lambda option: header_likeness(_cells(top[option[0]], option[1]), request),
    )
    above = [Row(f"line {n + 1}", _cells(top[n], delimiter)) for n in range(skipped)]
    table = Table(str(path), Row("", []), iter(()), above)
    records = _records(chain(top[skipped:], lines), delimiter, table)
    table.header = next(records, table.header)
    table.rows = _aligned(records, delimiter, table)
    return table


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader(
        [line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True
    )
    return [cell.strip() for cell in next(reader, [])]


def _records(lines: Iterable[str], delimiter: str, table: Table) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    first_line = len(table.above) + 1
    try:
        for record in reader:
            row = Row(f"line {first_line}", [cell.strip() for cell in record])
            next_line = len(table.above) + reader.line_num + 1
            if next_line > first_line + 1:
                _warn_of_swallowed_rows(row, delimiter, table)
            if any(row.cells):
                yield row
            first_line = next_line
    except csv.Error as error:
        problem = f"cannot be split into cells ({error}). Check its quotes."
        raise table.error(f"line {first_line}", problem) from None


def _warn_of_swallowed_rows(row: Row, delimiter: str, table: Table) -> None:
    """Two stray quotes make the rows between them one legal cell."""
    inner = (line.split(delimiter) for cell in row.cells for line in cell.split("\n")[1:])
    if len(table.warnings) < 5 and any(
        len(cells) == len(row.cells) and any(is_score(cell.strip()) for cell in cells)
        for cells in inner
    ):
        table.warnings.append(
            f"A quoted cell on {row.place} holds lines that look like ratings, and they were "
            "not counted. Check its quotes."
        )


def _aligned(records: Iterator[Row], delimiter: str, table: Table) -> Iterator[Row]:
    header = table.header.cells
    named = max(index for index, name in enumerate(header) if name) + 1
    width = 0
    for place, cells in records:
        # Files that were joined repeat their header.
        if cells == header:
            continue
        # Every row may end in a spare delimiter. If only some do, their cells have shifted.
        width = width or max(len(cells), len(header))
        if len(cells) < named or max(len(cells), len(header)) != width or any(cells[len(header) :]):
            raise table.error(
                place,
                f"has {len(cells)} cells, the header {len(header)} and the first row {width}. "
                f"Give each one cell per column, and quote any that holds {delimiter!r}.",
            )
        yield Row(place, cells + [""] * (len(header) - len(cells)))
