"""Reading replies files: a row for each system and item, as JSON Lines or CSV."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from jaxdial.replies.candidate_rows import candidate_rows, is_saved_turn
from jaxdial.replies.reply_columns import COLUMNS
from jaxdial.replies.reply_records import RecordReader
from jaxdial.replies.reply_sets import ReplyRow, ReplySet, joined
from jaxdial.support.errors import CutOffError, JaxdialError
from jaxdial.support.files import PathLike, user_path
from jaxdial.support.formats import VERSION_KEY, RecordFormat
from jaxdial.tables.files import open_records
from jaxdial.tables.formulas import unguarded
from jaxdial.tables.json_files import Located

FORMAT = RecordFormat(upgrades={})

OnCutOff = Callable[[JaxdialError], None]


def read_replies(
    paths: PathLike | Sequence[PathLike],
    encoding: str | None = None,
    cut_off: OnCutOff | None = None,
) -> ReplySet:
    """Read one or more replies files, or files of `decode --output`, as one set.

    Args:
        paths: JSON Lines, JSON, CSV, TSV, xlsx or Parquet. A file that names no system is one
            system, which has the file's name.
        encoding: That of the files, if it is not UTF-8.
        cut_off: Is told of a file's last row if that is not whole. The rows before it are then
            read. Without it, such a row is an error.

    Raises:
        JaxdialError: If a file is malformed, or if rows contradict each other.
    """
    return joined(
        rows_in([paths] if isinstance(paths, str | os.PathLike) else paths, encoding, cut_off)
    )


def rows_in(
    paths: Sequence[PathLike], encoding: str | None = None, cut_off: OnCutOff | None = None
) -> list[ReplyRow]:
    """The rows of all these files, each with a system's name."""
    files = list(dict.fromkeys(user_path(path) for path in paths))
    found = [_file_rows(path, encoding, cut_off) for path in files]
    # Two runs of `decode` name their systems alike, after the strategies.
    several_runs = sum(is_run for _, is_run in found) > 1
    rows = []
    for label, (own, is_run) in zip(_labels(files), found, strict=True):
        if not own[0].system:
            own = [row._replace(system=label) for row in own]
        elif is_run and several_runs:
            own = [row._replace(system=f"{label} {row.system}") for row in own]
        rows += own
    return rows


def rows_of(
    records: Iterable[Located], source: str, is_table: bool = False
) -> tuple[list[ReplyRow], bool]:
    """Read records, each with its place. The other arguments are those of `RecordReader`.

    Returns:
        One or more rows, which all name a system or all do not, and whether `decode` wrote them.
    """
    reader, is_run = RecordReader(source, is_table), False
    rows: list[ReplyRow] = []
    for place, record in records:
        if is_saved_turn(record):
            rows += candidate_rows(record, place)
            is_run = True
        else:
            rows.append(reader.row(_upgraded(record, place), place))
    reader.log()
    if not rows:
        raise JaxdialError(f"{source}: holds no replies. Pass a row for each system and item.")
    unnamed = [row for row in rows if not row.system]
    if 0 < len(unnamed) < len(rows):
        raise JaxdialError(f'{unnamed[0].place}: has no "system", and other rows do. Add one.')
    return rows, is_run


def _file_rows(
    path: Path, encoding: str | None, cut_off: OnCutOff | None
) -> tuple[list[ReplyRow], bool]:
    content = open_records(path, "row", COLUMNS, encoding)
    if any(content.lines):
        raise JaxdialError(
            f"{path}: is not a replies file. Save it as JSON Lines, or as CSV with a header."
        )
    records = _whole(chain.from_iterable(content.splits.values()), content.is_table, cut_off)
    return rows_of(records, str(path), content.is_table)


def _whole(
    records: Iterator[Located], is_table: bool, cut_off: OnCutOff | None
) -> Iterator[Located]:
    """The records, but for a last one that is cut off."""
    try:
        for place, record in records:
            # jaxdial writes the version last, so a row of CSV that ends before it has lost cells.
            if is_table and record.get(VERSION_KEY, "") is None:
                error = JaxdialError if any(records) else CutOffError
                raise error(f"{place}: ends before its last cell. Mend or remove the row.")
            yield place, record
    except CutOffError as problem:
        if not cut_off:
            raise
        cut_off(problem)


def _upgraded(record: Any, place: str) -> Any:
    """A record that jaxdial wrote, in today's version. In CSV, even its version is a text."""
    version = record.get(VERSION_KEY) if isinstance(record, dict) else None
    if version in (None, ""):
        return record
    if isinstance(version, str) and re.fullmatch(r"\s*[0-9]{1,9}(\.0)?\s*", version):
        record = {name: unguarded(cell) for name, cell in record.items()}
        record[VERSION_KEY] = int(float(version))
    return FORMAT.read(record, place)


def _labels(files: list[Path]) -> list[str]:
    """Each file's name without its suffix, with as much of its path as tells it from the rest."""
    paths = [path.absolute() for path in files]
    stems = [re.sub(r"(?i)(\.[a-z]+)?(\.gz|\.zip)?$", "", path.name) or path.name for path in paths]
    parts = [(*path.parts[:-1], stem) for path, stem in zip(paths, stems, strict=True)]

    def label(own: tuple[str, ...], path: Path) -> str:
        for depth in range(1, len(own) + 1):
            if sum(other[-depth:] == own[-depth:] for other in parts) == 1:
                return "/".join(own[-depth:])
        return path.name

    return [label(own, path) for own, path in zip(parts, paths, strict=True)]
