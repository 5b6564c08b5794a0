"""Reading replies files: a row for each system and item, as JSON Lines or CSV."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jaxdial.replies.reply_columns import KNOWN_NAMES
from jaxdial.replies.reply_records import RecordReader, candidate_rows, is_saved_turn
from jaxdial.replies.reply_sets import ReplySet, Row, joined
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import (
    NAME_THE_ENCODING,
    PathLike,
    content_suffix,
)
from jaxdial.support.formats import VERSION_KEY, RecordFormat
from jaxdial.tables.formulas import unguarded
from jaxdial.tables.record_files import Layout, open_content

FORMAT = RecordFormat(upgrades={})

LAYOUT = Layout("row", KNOWN_NAMES, usual_columns=2)
_SAVE_AS = "Save it as JSON Lines, or as CSV with a name that ends in .csv."


def read_replies(paths: PathLike | Sequence[PathLike], encoding: str | None = None) -> ReplySet:
    """Read one or more replies files, or files of `decode --output`, as one set.

    Args:
        paths: JSON Lines, JSON, CSV, TSV or Parquet. A file that names no system is one system,
            which has the file's name.
        encoding: That of the files, if it is not UTF-8.

    Raises:
        JaxdialError: If a file is malformed, or if rows contradict each other.
    """
    return joined(rows_in([paths] if isinstance(paths, str | os.PathLike) else paths, encoding))


def rows_in(paths: Sequence[PathLike], encoding: str | None = None) -> list[Row]:
    """The rows of all these files, each with a system's name."""
    files = list(dict.fromkeys(Path(path).expanduser() for path in paths))
    found = [_file_rows(path, encoding) for path in files]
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


def rows_of(records: Iterable[tuple[str, Any]], source: str) -> tuple[list[Row], bool]:
    """Read records, each with its place, from what messages call `source`.

    Returns:
        One or more rows, which all name a system or all do not, and whether `decode` wrote them.
    """
    reader, is_run = RecordReader(source), False
    rows: list[Row] = []
    for place, record in records:
        if is_saved_turn(record):
            rows += candidate_rows(record, place)
            is_run = True
        else:
            rows.append(reader.row(_upgraded(record, place), place))
    reader.log_skipped()
    if not any(row.reply for row in rows):
        raise JaxdialError(f"{source}: holds no replies. Pass a row for each system and item.")
    unnamed = [row for row in rows if not row.system]
    if 0 < len(unnamed) < len(rows):
        raise JaxdialError(f'{unnamed[0].place}: has no "system", and other rows do. Add one.')
    return rows, is_run


def refuse_workbook(path: PathLike) -> None:
    """Name the cure for a spreadsheet's own file, which would only be called no text."""
    if content_suffix(path) in (".xlsx", ".xls", ".ods"):
        raise JaxdialError(f"{path}: is a workbook. {_SAVE_AS}")


def _file_rows(path: Path, encoding: str | None) -> tuple[list[Row], bool]:
    refuse_workbook(path)
    content = open_content(path, encoding, NAME_THE_ENCODING, LAYOUT)
    if content.lines:
        raise JaxdialError(f"{path}: is not a replies file. {_SAVE_AS}")
    return rows_of((record for group in content.groups for record in group.records), str(path))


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
