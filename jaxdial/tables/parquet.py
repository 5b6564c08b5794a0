"""Parquet files as plain Python values."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import compute, parquet

from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import require_modest_unpacking

_BYTES_PER_VALUE = 8
_ROWS_AT_ONCE = 1024


def read_parquet(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """A file's rows with their places, read lazily. One that unpacks past the limit is refused."""
    with _reading(path), parquet.ParquetFile(path) as file:
        _require_modest_size(path, file.metadata)
    return ((f"row {number}", row) for number, row in enumerate(_rows(path), start=1))


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with _reading(path), parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            yield from batch.to_pylist()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError, UnicodeError, pa.ArrowException) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise JaxdialError(
            f"{path}: cannot be read as Parquet ({reason}). Check the file."
        ) from error


def _require_modest_size(path: Path, metadata: Any) -> None:
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    stated = sum(max(c.total_uncompressed_size, _BYTES_PER_VALUE * c.num_values) for c in chunks)
    require_modest_unpacking(path, stated)
    # A text that repeats is stored once, and stated once. Count its uses without copying it.
    texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
    unpacked = 0
    with parquet.ParquetFile(path, read_dictionary=texts) as file:
        for number in range(len(groups)):
            columns = file.read_row_group(number, use_threads=False).columns
            unpacked += sum(_unpacked_bytes(part) for column in columns for part in column.chunks)
            require_modest_unpacking(path, unpacked)


def _unpacked_bytes(array: Any) -> int:
    if isinstance(array, pa.StructArray):
        return sum(map(_unpacked_bytes, array.flatten()))
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _unpacked_bytes(array.values)
    if isinstance(array, pa.DictionaryArray) and not pa.types.is_primitive(array.dictionary.type):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return compute.sum(lengths).as_py() or 0
    return array.nbytes
