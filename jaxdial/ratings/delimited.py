"""CSV and TSV files, whatever their separator and whatever stands above the header."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from jaxdial.ratings.columns import header_likeness
from jaxdial.ratings.request import Request
from jaxdial.ratings.scores import is_score
from jaxdial.ratings.table import HEADER_WITHIN_ROWS, Cases, Row, Table, numbered_header
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import NAME_THE_ENCODING, read_lines
from jaxdial.tables.delimited import DELIMITERS, MAX_ROW_CHARACTERS, split_line, split_rows

# Tried in this order, since a name such as "Worker ID" may hold a single space.
_GAPS = (r"\s{2,}|\t", r"\s+")


class _Header(NamedTuple):
    line: int  # counted from 0
    cells: list[str]
    delimiter: str  # of the rows below it
    spaced: bool = False


def read_delimited(path: Path, request: Request) -> Table:
    """Take the line and the separator that give the likeliest header, and read on from there."""
    rest = read_lines(path, request.encoding, NAME_THE_ENCODING, MAX_ROW_CHARACTERS)
    top = [line for _, line in islice(rest, HEADER_WITHIN_ROWS)]
    if not any(map(str.strip, top)):
        raise JaxdialError(f"{path}: is empty. It needs a header and a row for each rating.")
    table = Table(str(path), Row("", []), iter(()))
    lines = chain(enumerate(top, start=1), rest)
    if request.no_header:
        delimiter = _steadiest_delimiter(top)
        table.rows = _rows(lines, delimiter, table)
        table.header = numbered_header(row.cells for row in table.peek(HEADER_WITHIN_ROWS))
    else:
        start, names, delimiter, spaced = _find_header(top, request)
        table.above = [Row(f"line {n + 1}", split_line(top[n], delimiter)) for n in range(start)]
        table.rows = _rows(islice(lines, start + 1 if spaced else start, None), delimiter, table)
        table.header = Row(f"line {start + 1}", names) if spaced else next(table.rows, table.header)
    table.rows = _aligned(table.rows, delimiter, table)
    return table


def _rows(lines: Iterator[tuple[int, str]], delimiter: str, table: Table) -> Iterator[Row]:
    for number, cells in split_rows(lines, delimiter, table.name):
        yield Row(f"line {number}", [cell.strip() for cell in cells])


def _steadiest_delimiter(top: list[str]) -> str:
    """The one that splits three quarters of the lines into the most cells."""

    def usual_width(delimiter: str) -> int:
        widths = sorted(len(split_line(line, delimiter)) for line in top if line.strip())
        return widths[len(widths) // 4]

    # In a tie the comma loses, as it may be a decimal mark.
    best = max("\t;|,", key=usual_width)
    return best if usual_width(best) > 1 else " "


def _find_header(top: list[str], request: Request) -> _Header:
    best = max(
        (
            _Header(number, split_line(line, delimiter), delimiter)
            for number, line in enumerate(top)
            for delimiter in DELIMITERS
        ),
        key=lambda header: header_likeness(header.cells, request),
    )
    named, _ = header_likeness(best.cells, request)
    for number, line in enumerate(top):
        if header_likeness(line.split(), request)[0] > named or re.search(_GAPS[0], line.strip()):
            spaced = _spaced_header(top, number, request)
            if spaced and header_likeness(spaced.cells, request)[0] > named:
                return spaced
    return best


def _spaced_header(top: list[str], number: int, request: Request) -> _Header | None:
    """That line as names with spaces between them, if it fits rows with tabs or with spaces."""
    below = [line for line in top[number + 1 :] if line.strip()]
    if not below:
        return None
    delimiter = "\t" if "\t" in below[0] else " "
    rows = [split_line(line.rstrip(), delimiter) for line in below]
    # A title, too, is words with spaces between them. But it stands over a header.
    if header_likeness(rows[0], request)[0] and not any(
        is_score(cell, request.label) for cell in rows[0]
    ):
        return None
    for gap in _GAPS:
        names = [name.strip('"') for name in re.split(gap, top[number].strip())]
        if len(names) == max(map(len, rows)):
            return _Header(number, names, delimiter, spaced=True)
    return None


def _aligned(rows: Iterator[Row], delimiter: str, table: Table) -> Iterator[Row]:
    """Pad rows whose last cells are left off, and refuse rows with too many."""
    header = table.header.cells
    named = max((index + 1 for index, name in enumerate(header) if name), default=0)
    width, short = 0, Cases()
    for place, cells in rows:
        # Files that were joined repeat their header.
        if cells == header and table.header.place:
            continue
        if len(cells) < named:
            short.add(place)
        else:
            # Every row may end in a spare delimiter. If only some do, their cells have shifted.
            width = width or max(len(cells), len(header))
            if max(len(cells), len(header)) != width or any(cells[len(header) :]):
                raise table.error(
                    place,
                    f"has {len(cells)} cells, the header {len(header)} and the first full row "
                    f"{width}. Give each one cell per column, and quote any that holds "
                    f"{delimiter!r}.",
                )
        yield Row(place, cells + [""] * (len(header) - len(cells)))
    if short:
        table.warnings.append(
            f"Rows with fewer cells than columns: {short}. Their last cells were taken as blank."
        )
