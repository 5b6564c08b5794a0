"""A study's ratings, transcripts and annotators as files, made row by row."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jaxdial.reporting.tables import csv_rows
from jaxdial.study.store import exclusions, roster, work
from jaxdial.study.store.database import snapshot
from jaxdial.study.store.task_results import Export
from jaxdial.support.files import atomic_write, make_folder, require_free


class Exported(NamedTuple):
    """The `files` written to `folder`, how many `pieces` of work are `rated`, and who is out."""

    folder: Path
    files: list[str]
    rated: int
    pieces: str
    excluded: list[exclusions.Exclusion]


def files(database: sqlite3.Connection) -> dict[str, Export]:
    """Every file that this study can export, by name."""
    return {**work.task_of(database).files, "annotators.csv": _annotators_csv}


def offered(database: sqlite3.Connection) -> list[str]:
    """The names of `files`, with those for excluded ratings last, and only if they can have any."""
    names = sorted(files(database), key=_is_for_excluded)
    if exclusions.in_force(database):
        return names
    return [name for name in names if not _is_for_excluded(name)]


def export(folder: Path, out: Path, overwrite: bool) -> Exported:
    """Write the `offered` files into `out`, all from one moment of the study in `folder`."""
    with snapshot(folder) as database:
        exports, names = files(database), offered(database)
        # Otherwise an earlier export would go on listing those who have been included again.
        names += [name for name in exports if name not in names and (out / name).exists()]
        for name in names:
            require_free(out / name, "--out", overwrite, in_new_folder=True)
        make_folder(out)
        for name in names:
            with atomic_write(out / name, private=True) as file:
                file.writelines(exports[name](database))
        pieces = work.task_of(database).pieces
        return Exported(
            out, names, work.count_ratings(database), pieces, exclusions.in_force(database)
        )


def _annotators_csv(database: sqlite3.Connection) -> Iterator[bytes]:
    return map(str.encode, csv_rows(*roster.roster_table(database)))


def _is_for_excluded(name: str) -> bool:
    return name.startswith("excluded-")
