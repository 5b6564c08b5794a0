"""Any supported source of ratings as a table of text."""

import json
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxdial.ratings.delimited import read_delimited
from jaxdial.ratings.request import Request
from jaxdial.ratings.table import MAX_COLUMNS, Row, Table, require_few_rows
from jaxdial.ratings.workbook import open_workbook
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import (
    NAME_THE_ENCODING,
    PARQUET_SUFFIXES,
    PathLike,
    content_suffix,
    is_text,
    parse_json,
    read_lines,
)
from jaxdial.tables.parquet import read_parquet

_AUTHORS_COLUMNS, _AUTHORS_SCALE = ["system", "annotator", "score"], (0.0, 3.0)


def open_table(source: PathLike | pd.DataFrame, request: Request) -> AbstractContextManager[Table]:
    """Open a DataFrame or a file, whose suffix tells its format. The rows are read lazily."""
    if isinstance(source, pd.DataFrame):
        _require_header(request, "DataFrame")
        return nullcontext(_frame_table(source))
    path = Path(source)
    suffix = content_suffix(path)
    if suffix in (".xlsx", ".xlsm"):
        return open_workbook(path, request)
    if request.sheet:
        raise JaxdialError(f"{path}: is not an xlsx workbook. Leave out --sheet.")
    if suffix in (".xls", ".ods", ".numbers", ".npz", ".pkl"):
        raise JaxdialError(f"{path}: {suffix} files are not read. Save the table as CSV or xlsx.")
    if suffix not in (".npy", *PARQUET_SUFFIXES, ".jsonl", ".ndjson", ".json"):
        return nullcontext(read_delimited(path, request))
    _require_header(request, path)
    if suffix == ".npy":
        return nullcontext(_array_table(path))
    if suffix in PARQUET_SUFFIXES:
        return nullcontext(_parquet_table(path))
    return nullcontext(_json_table(path, request))


def _require_header(request: Request, name: object) -> None:
    if request.no_header:
        raise JaxdialError(f"{name}: names its columns itself. Leave out --no-header.")


def _value_text(value: Any) -> str:
    return "" if pd.isna(value) is True else str(value).strip()


def _parquet_table(path: Path) -> Table:
    columns, size, records = read_parquet(path)
    require_few_rows(size, path)
    rows = (
        Row(f"row {number}", [_value_text(record[name]) for name in columns])
        for number, record in enumerate(records, start=1)
    )
    header = Row("", [name.strip() for name in columns])
    return Table(str(path), header, (row for row in rows if any(row.cells)))


def _frame_table(frame: pd.DataFrame) -> Table:
    require_few_rows(len(frame), "DataFrame")
    # `pivot` and `set_index` move columns into the index.
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    rows = (
        Row(f"row {label}", [_value_text(value) for value in values])
        for label, *values in frame.itertuples(name=None)
    )
    header = Row("", [str(name).strip() for name in frame.columns])
    return Table("DataFrame", header, (row for row in rows if any(row.cells)))


def _array_table(path: Path) -> Table:
    """The format of Kulikov et al.: rows of (system, annotator, score from 0 to 3)."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise JaxdialError(
            f"{path}: cannot be read as an array of numbers ({error}). Save the table as CSV."
        ) from error
    if array.shape[1:] != (3,) or array.dtype.kind not in "iuf":
        raise JaxdialError(
            f"{path}: holds {array.dtype} in the shape {array.shape}. "
            "It needs numbers, in rows of (system, annotator, score)."
        )
    require_few_rows(len(array), path)
    rows = (
        Row(f"row {number}", ["" if math.isnan(v) else str(v).removesuffix(".0") for v in values])
        for number, values in enumerate(array.tolist(), start=1)
    )
    return Table(str(path), Row("", _AUTHORS_COLUMNS), rows, scale=_AUTHORS_SCALE)


def _json_table(path: Path, request: Request) -> Table:
    """One pass finds the keys, since a record may leave some out, and a second gives the rows."""
    keys: dict[str, Any] = {}
    for count, (_, record) in enumerate(_json_records(path, request), start=1):
        keys |= record
        require_few_rows(count, path)
        if len(keys) > MAX_COLUMNS:
            raise JaxdialError(f"{path}: has more than {MAX_COLUMNS:,} different keys. Drop some.")
    if not keys:
        raise JaxdialError(f"{path}: is empty. It needs an object for each rating.")
    rows = (
        Row(place, [_json_text(record.get(key)) for key in keys])
        for place, record in _json_records(path, request)
    )
    header = Row("", [key.strip() for key in keys])
    return Table(str(path), header, (row for row in rows if any(row.cells)))


def _json_records(path: Path, request: Request) -> Iterator[tuple[str, dict[str, Any]]]:
    lines = read_lines(path, request.encoding, NAME_THE_ENCODING)
    for number, line in lines:
        if line.lstrip().startswith("["):
            document = "\n".join([line, *(text for _, text in lines)])
            found = {f"item {n}": x for n, x in enumerate(parse_json(document, path, number), 1)}
        else:
            found = {f"line {number}": parse_json(line, path, number)} if line.strip() else {}
        for place, record in found.items():
            if not isinstance(record, dict):
                raise JaxdialError(f"{path}, {place}: is not an object. Write one per rating.")
            yield place, record


def _json_text(value: Any) -> str:
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) and is_text(value) else json.dumps(value)
