"""Making a study's database whole in one file: a copy at any time, and itself at a stop."""

import logging
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from jaxdial.study.store.database import DATABASE, read_only
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import atomic_write

log = logging.getLogger(__name__)

_WAIT_FOR_READERS_SECONDS = 5


def backup_name() -> str:
    """A file name that tells the time, in UTC."""
    return f"study-{datetime.now(UTC):%Y-%m-%d-%H%M%S}.sqlite"


def back_up(folder: Path, target: Path) -> None:
    """Copy the database in `folder` as it is at one moment, while a server may go on writing."""
    if target.resolve() in [(folder / f"{DATABASE}{end}").resolve() for end in ("-wal", "-shm")]:
        raise JaxdialError(f"{target}: is part of the study's database. Pass another --out.")
    with read_only(folder) as database, atomic_write(target, private=True) as file:
        try:
            with closing(sqlite3.connect(file.name)) as copy:
                database.backup(copy)
                # Without a log beside it, the copy also opens where nothing can be written.
                copy.execute("PRAGMA journal_mode=DELETE")
        except sqlite3.DatabaseError as error:
            raise JaxdialError(
                f"{target}: cannot be written ({error}). Check the free space."
            ) from error


def checkpoint(database: sqlite3.Connection, folder: Path) -> None:
    """Move all that the write-ahead log holds into the database's own file in `folder`.

    Closing does so too, but only if no export or other program has the database open.
    """
    database.rollback()
    database.execute(f"PRAGMA busy_timeout = {1000 * _WAIT_FOR_READERS_SECONDS}")
    # The first does not wait, and is enough unless someone still reads an earlier state.
    for mode in ("PASSIVE", "FULL"):
        _, logged, moved = database.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
        if logged == moved >= 0:
            return
    log.warning(
        "Another program is reading %s, so its latest data is still in %s-wal. Nothing is lost, "
        "but do not copy that file alone. Use: jaxdial study backup %s",
        *(folder / DATABASE, DATABASE, folder),
    )
