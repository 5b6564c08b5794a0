"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

from jaxdial.ratings.columns import fitting, header_likeness, holds_preferences, or_usual
from jaxdial.ratings.request import Request
from jaxdial.ratings.table import (
    HEADER_WITHIN_ROWS,
    MAX_COLUMNS,
    Row,
    Table,
    numbered_header,
    require_few_rows,
)
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import require_modest_unpacking

_MAX_UNPACKED_BYTES = 2**30


@contextmanager
def open_workbook(path: Path, request: Request) -> Iterator[Table]:
    """The one sheet that holds ratings. Formulas give the values that Excel saved with them."""
    import openpyxl

    # It warns of styles and extensions that it does not know, which have no bearing on values.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        with _reading(path):
            content = BytesIO(path.read_bytes())
            unpacked = sum(part.file_size for part in zipfile.ZipFile(content).infolist())
            require_modest_unpacking(path, unpacked)
            if unpacked > _MAX_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 1 GiB")
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        with closing(book):
            yield _choose_sheet(book.worksheets, path, request)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except JaxdialError:
        raise
    except Exception as error:  # a damaged workbook can raise nearly anything
        raise JaxdialError(
            f"{path}: cannot be read as a workbook ({getattr(error, 'strerror', None) or error}). "
            "Check the file, or save the table as CSV."
        ) from error


def _choose_sheet(sheets: list[Any], path: Path, request: Request) -> Table:
    tables = {
        sheet.title: table
        for sheet in sheets
        if (request.sheet or sheet.title).casefold() == sheet.title.casefold()
        and (table := _table(sheet, path, request))
    }
    names = [name for name in tables if _may_hold_ratings(tables[name].header.cells, request)]
    names = names or list(tables)
    if len(names) != 1:
        problem = f"{len(names)} sheets could hold" if names else "no sheet asked for holds"
        raise JaxdialError(
            f"{path}: {problem} the ratings. The sheets are "
            f"{listed((sheet.title for sheet in sheets), 50)}. Name one with --sheet."
        )
    return tables[names[0]]


def _may_hold_ratings(header: list[str], request: Request) -> bool:
    if request.names_preferences:
        return bool(fitting(header, "winner", next(iter(request.winner), None)))
    annotators = fitting(header, "annotator", next(iter(request.annotator), None))
    items = any(fitting(header, "item", name) for name in request.item)
    scores = any(fitting(header, "score", name) for name in or_usual(request.scores))
    return bool(annotators) or (items and scores) or holds_preferences(header, request)


def _table(sheet: Any, path: Path, request: Request) -> Table | None:
    rows = _rows(sheet, path)
    top = list(islice(rows, HEADER_WITHIN_ROWS))
    if not top:
        return None
    if request.no_header:
        above, header, below = [], numbered_header(row.cells for row in top), top
    else:
        at = max(range(len(top)), key=lambda number: header_likeness(top[number].cells, request))
        above, header, below = top[:at], top[at], top[at + 1 :]
    body = (
        Row(place, cells + [""] * (len(header.cells) - len(cells)))
        for place, cells in chain(below, rows)
        if request.no_header or cells != header.cells
    )
    return Table(f"{path}, sheet {sheet.title!r}", header, body, above)


def _rows(sheet: Any, path: Path) -> Iterator[Row]:
    with _reading(path):
        sheet.reset_dimensions()  # some programs state too small a range
        for number, values in enumerate(sheet.iter_rows(), start=1):
            require_few_rows(number, path)
            if any(cells := [_text(cell) for cell in values[:MAX_COLUMNS]]):
                yield Row(f"row {number}", cells)


def _text(cell: Any) -> str:
    if cell.value is None:
        return ""
    # Excel holds an id typed as 007 as the number 7 with the format 000.
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value).strip()
