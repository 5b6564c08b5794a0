"""The (system, annotator, score) cells of a delimited file or a DataFrame, as text."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jaxdial.errors import JaxdialError
from jaxdial.files import PathLike, read_lines
from jaxdial.ratings.columns import Requested, find_columns, roles_found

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
    named = max(index for index, name in enumerate(header) if name) + 1
    for place, cells in records:
        if len(cells) < named or any(cells[len(header) :]):
            raise JaxdialError(
                f"{place}: has {len(cells)} cells, and the header has {len(header)}. "
                f"Give it one per column, with quotes around any that holds {delimiter!r}."
            )
        # Files that were joined repeat their header.
        if cells != header:
            yield Row(place, *(cells[column] for column in columns))


def _find_header(lines: list[str], requested: Requested) -> tuple[int, str]:
    """(lines above it, delimiter) of the first line that names most of the wanted columns."""

    def likeness(option: tuple[int, str]) -> tuple[int, int]:
        line = lines[option[0]][: csv.field_size_limit()]
        cells = next(csv.reader([line], delimiter=option[1], skipinitialspace=True), [])
        found = roles_found([cell.strip() for cell in cells], requested)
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
