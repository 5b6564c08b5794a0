"""The (system, annotator, score) cells of a delimited file or a DataFrame, as text."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jaxdial.errors import JaxdialError
from jaxdial.files import PathLike, read_lines
from jaxdial.ratings.columns import Requested, find_columns, roles_found

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 100
_NOT_DELIMITED = (".xlsx", ".xls", ".ods", ".npy", ".parquet", ".json", ".jsonl")


class Row(NamedTuple):
    place: str
    system: str
    annotator: str
    score: str


def frame_rows(frame: pd.DataFrame, requested: Requested) -> Iterator[Row]:
    columns = find_columns([str(name) for name in frame.columns], requested, "DataFrame")
    for label, *values in frame.iloc[:, columns].itertuples(name=None):
        cells = ["" if pd.isna(value) is True else str(value).strip() for value in values]
        if any(cells):
            yield Row(f"DataFrame, row {label}", *cells)


def file_rows(path: PathLike, requested: Requested) -> Iterator[Row]:
    if Path(path).suffix.lower() in _NOT_DELIMITED:
        raise JaxdialError(f"{path}: is not a CSV or TSV file. Save the table as CSV (UTF-8).")
    lines = (f"{line}\n" for _, line in read_lines(path))
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    if not any(map(str.strip, top)):
        raise JaxdialError(f"{path}: is empty. It needs a header and a row for each rating.")
    skipped, delimiter = _find_header(top, requested)
    records = _records(chain(top[skipped:], lines), delimiter, path, skipped)
    place, header = next(records, (str(path), []))
    columns = find_columns(header, requested, place)
    _require_no_ratings(top[:skipped], delimiter, len(header), columns[-1], path)
    named = max(index for index, name in enumerate(header) if name) + 1
    width = 0
    for place, cells in records:
        # Files that were joined repeat their header.
        if cells == header:
            continue
        # Every row may end in a spare delimiter. If only some do, their cells have shifted.
        width = width or max(len(cells), len(header))
        if len(cells) < named or max(len(cells), len(header)) != width or any(cells[len(header) :]):
            raise JaxdialError(
                f"{place}: has {len(cells)} cells, the header {len(header)} and the first row "
                f"{width}. Give each one cell per column, and quote any that holds {delimiter!r}."
            )
        yield Row(place, *(cells[column] for column in columns))


def _require_no_ratings(
    title: list[str], delimiter: str, width: int, score_column: int, path: PathLike
) -> None:
    """What stands above the header is skipped, so it must not be data, as in a sorted file."""
    for number, line in enumerate(title, start=1):
        cells = _cells(line, delimiter)
        if (
            len(cells) == width
            and sum(map(bool, cells)) > 2
            and NUMBER.fullmatch(cells[score_column])
        ):
            raise JaxdialError(
                f"{path}, line {number}: looks like a rating, but stands above the header. "
                "Move the header to the top."
            )


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader(
        [line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True
    )
    return [cell.strip() for cell in next(reader, [])]


def _find_header(lines: list[str], requested: Requested) -> tuple[int, str]:
    """(lines above it, delimiter) of the first line that names most of the wanted columns."""

    def likeness(option: tuple[int, str]) -> tuple[int, int]:
        cells = _cells(lines[option[0]], option[1])
        found = roles_found(cells, requested)
        return found, 0 if found else sum(map(bool, cells))

    return max(((n, mark) for n in range(len(lines)) for mark in _DELIMITERS), key=likeness)


def _records(
    lines: Iterable[str], delimiter: str, path: PathLike, skipped: int
) -> Iterator[tuple[str, list[str]]]:
    """(place, trimmed cells) of each row that is not empty."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    first_line = skipped + 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield f"{path}, line {first_line}", cells
            first_line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise JaxdialError(
            f"{path}, line {first_line}: cannot be split into cells ({error}). Check its quotes."
        ) from None
