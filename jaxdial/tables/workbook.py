"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import require_modest_unpacking
from jaxdial.tables.table import (
    HEADER_WITHIN_ROWS,
    MAX_COLUMNS,
    Row,
    Table,
    Wanted,
    numbered_header,
    require_few_rows,
)

_MAX_UNPACKED_BYTES = 2**30


def read_workbook(path: Path, wanted: Wanted) -> Table:
    """The one sheet that fits. Formulas give the values that Excel saved with them."""
    import openpyxl

    # It warns of styles and extensions that it does not know, which have no bearing on values.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    with _reading(path):
        content = BytesIO(path.read_bytes())
        unpacked = sum(part.file_size for part in zipfile.ZipFile(content).infolist())
        require_modest_unpacking(path, unpacked)
        if unpacked > _MAX_UNPACKED_BYTES:
            raise ValueError("it unpacks to more than 1 GiB")
        sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
    tables = {
        sheet.title: table
        for sheet in sheets
        if (wanted.sheet or sheet.title).casefold() == sheet.title.casefold()
        and (table := _table(sheet, path, wanted))
    }
    names = [name for name in tables if wanted.fits(tables[name].header.cells)] or list(tables)
    if len(names) != 1:
        problem = f"{len(names)} sheets could hold" if names else "no sheet asked for holds"
        cure = "Save the right one as CSV" if wanted.prose else "Name one with --sheet"
        raise JaxdialError(
            f"{path}: {problem} the {wanted.noun}s. The sheets are "
            f"{listed((sheet.title for sheet in sheets), 50)}. {cure}."
        )
    return tables[names[0]]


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


def _table(sheet: Any, path: Path, wanted: Wanted) -> Table | None:
    rows = _rows(sheet, path, str if wanted.prose else str.strip)
    top = list(islice(rows, HEADER_WITHIN_ROWS))
    if not top:
        return None
    if wanted.no_header:
        above, header, below = [], numbered_header(top), top
    else:
        at = max(range(len(top)), key=lambda number: wanted.likeness(top[number].cells))
        above, header, below = top[:at], top[at], top[at + 1 :]
    body = (
        Row(place, cells + [""] * (len(header.cells) - len(cells)))
        for place, cells in chain(below, rows)
        if wanted.no_header or cells != header.cells
    )
    return Table(f"{path}, sheet {sheet.title!r}", header, body, above)


def _rows(sheet: Any, path: Path, trim: Callable[[str], str]) -> Iterator[Row]:
    with _reading(path):
        sheet.reset_dimensions()  # some programs state too small a range
        for number, values in enumerate(sheet.iter_rows(), start=1):
            require_few_rows(number, path)
            cells = [trim(_text(cell)) for cell in values[:MAX_COLUMNS]]
            if "".join(cells).strip():
                yield Row(f"row {number}", cells)


def _text(cell: Any) -> str:
    if cell.value is None:
        return ""
    # Excel holds an id typed as 007 as the number 7 with the format 000.
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)
