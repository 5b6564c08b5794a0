"""What an unfinished run has computed, kept so that it can be resumed.

A resumed run takes the same steps from the beginning, and finds the slow ones' results here. So
it needs no state of its own, and ends with the same file and figures as an unbroken run.
"""

import hashlib
import json
import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import atomic_write, remove_partial_files
from jaxdial.support.formats import Format

log = logging.getLogger(__name__)

# A journal is resumed only by the release that began it, whose version the signature holds.
FORMAT: Format[sqlite3.Connection] = Format(upgrades={})
_AFRESH = "with --overwrite and without --resume"
_SCHEMA = (
    "CREATE TABLE run (settings TEXT NOT NULL)",
    "CREATE TABLE results (key TEXT PRIMARY KEY, value TEXT NOT NULL, replies INTEGER NOT NULL)",
)


class Result(NamedTuple):
    """A step's `key`, its result as JSON values, and the number of replies in that."""

    key: str
    value: Any
    replies: int = 0


class Journal:
    """The results of a run's steps. Without a database it keeps nothing."""

    def __init__(self, database: sqlite3.Connection | None = None) -> None:
        self._database, self._steps = database, 0

    @property
    def keeps(self) -> bool:
        """Whether results are saved at all."""
        return self._database is not None

    def next_key(self, inputs: Any) -> str:
        """The key of the run's next step, whose result depends on the JSON values `inputs`."""
        self._steps += 1
        return digest([self._steps, inputs])

    def get(self, key: str) -> Any:
        """The value that was saved under `key`, or None."""
        if self._database is None:
            return None
        row = self._database.execute("SELECT value FROM results WHERE key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else None

    def save(self, results: Iterable[Result]) -> None:
        """Have all of `results` on disk before this returns."""
        if self._database is None:
            return
        rows = [(key, json.dumps(value), replies) for key, value, replies in results]
        with self._database:
            self._database.executemany("REPLACE INTO results VALUES (?, ?, ?)", rows)

    def numbers(self, inputs: Any, compute: Callable[[], list[float]]) -> list[float]:
        """One whole step: the numbers that were saved for `inputs`, or else `compute`'s."""
        key = self.next_key(inputs)
        found: list[float] | None = self.get(key)
        if found is None:
            found = compute()
            self.save([Result(key, found)])
        return found

    def count_replies(self) -> int:
        """How many replies are saved."""
        if self._database is None:
            return 0
        return int(self._database.execute("SELECT total(replies) FROM results").fetchone()[0])


def digest(values: Iterable[Any]) -> str:
    """A hash of a series of JSON values."""
    found = hashlib.sha256()
    for value in values:
        found.update(json.dumps(value).encode() + b"\n")
    return found.hexdigest()[:24]


def journal_path(output: Path) -> Path:
    """Where the run that is to write `output` keeps its journal."""
    return output.with_name(f"{output.name}.unfinished")


@contextmanager
def resumable_output(
    output: Path, settings: dict[str, Any], resume: bool, overwrite: bool
) -> Iterator[tuple[IO[bytes], Journal]]:
    """Keep a journal beside `output`, until that is complete.

    Args:
        output: The file that the run is to write.
        settings: All that decides the results, as JSON values by the names that users know.
        resume: Whether to go on with an earlier journal, which must have the same `settings`.
        overwrite: Whether an earlier journal may be discarded otherwise.

    Yields:
        A file whose content becomes `output` if the block ends well, and the journal.
    """
    path = journal_path(output)
    with _reporting(path, f"Begin again {_AFRESH}."):
        if path.exists() and not resume:
            _discard(path, overwrite)
        with closing(_locked(path)) as database:
            _begin(
                database, path, settings, f"Repeat that run's command, or begin again {_AFRESH}."
            )
            remove_partial_files(output)
            journal = Journal(database)
            if resume:
                log.info(f"resuming with {journal.count_replies():,} replies")
            with (
                _kept_on_failure(journal, database, path, "repeat with --resume"),
                written_at_the_end(output) as file,
            ):
                yield file, journal
        path.unlink()


@contextmanager
def lasting_journal(output: Path) -> Iterator[Journal]:
    """A journal beside `output`, for results whose keys hold all that decides them.

    Any later run may therefore go on with it. It is removed once the block ends well.
    """
    path = journal_path(output)
    with _reporting(path, "Delete it to begin again."):
        with closing(_locked(path)) as database:
            _begin(database, path, {"the command": "compare"}, "Finish that run, or delete this.")
            remove_partial_files(output)
            journal = Journal(database)
            with _kept_on_failure(journal, database, path, "repeat the command"):
                yield journal
        path.unlink()


@contextmanager
def _kept_on_failure(
    journal: Journal, database: sqlite3.Connection, path: Path, cure: str
) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if kept := journal.count_replies():
            log.info(f"{path} keeps {kept:,} replies. To go on, {cure}.")
        else:
            database.close()
            path.unlink()
        raise


@contextmanager
def written_at_the_end(output: Path) -> Iterator[IO[bytes]]:
    """A file whose content becomes `output` if the block ends well.

    Until then it has no name, so that even a killed process leaves nothing of it.
    """
    try:
        with tempfile.TemporaryFile(dir=output.parent) as unnamed:
            yield unnamed
            unnamed.seek(0)
            with atomic_write(output) as file:
                shutil.copyfileobj(unnamed, file)
    except OSError as error:
        raise JaxdialError(f"{output}: cannot be written ({error.strerror}).") from error


def _locked(path: Path) -> sqlite3.Connection:
    """A connection that keeps every other run out, until it is closed or its process dies."""
    # One thread uses it at a time, though not always this one.
    database = sqlite3.connect(path, timeout=0, check_same_thread=False)
    try:
        database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
    except sqlite3.Error as error:
        database.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise JaxdialError(
                f"{path}: another run is writing it. Stop that run, or pass another --output."
            ) from error
        raise
    return database


def _discard(path: Path, overwrite: bool) -> None:
    # A damaged journal may be discarded, but not one that is in use.
    with suppress(sqlite3.Error):
        _locked(path).close()
    if not overwrite:
        raise JaxdialError(
            f"{path}: holds an unfinished run. Pass --resume to go on, --overwrite to begin "
            "again, or another --output."
        )
    path.unlink()


def _begin(database: sqlite3.Connection, path: Path, settings: dict[str, Any], cure: str) -> None:
    """Record `settings` in a new journal, or check them against an earlier one's."""
    if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        with database:
            database.execute("BEGIN")
            for statement in (*_SCHEMA, f"PRAGMA user_version={FORMAT.version}"):
                database.execute(statement)
            database.execute("INSERT INTO run VALUES (?)", [json.dumps(settings)])
    FORMAT.require_readable(database.execute("PRAGMA user_version").fetchone()[0], path)
    begun = json.loads(database.execute("SELECT settings FROM run").fetchone()[0])
    for name, value in settings.items():
        if begun.get(name) != value:
            was, now = _differing_parts(begun.get(name), value)
            raise JaxdialError(
                f"{path}: is from another run, as {name} was {was} and is {now}. {cure}"
            )


def _differing_parts(*values: Any) -> list[str]:
    """Two values for a message. Of signatures, only the parts that are not in both."""
    texts = ["not given" if value is None else str(value) for value in values]
    parts = [text.replace("|", ",").split(",") for text in texts]
    shared = set.intersection(*map(set, parts))
    own = [",".join(part for part in one if part not in shared) for one in parts]
    return own if all(own) else texts


@contextmanager
def _reporting(path: Path, cure: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise JaxdialError(
            f"{path}: cannot be written ({error}). Check the folder and its free space."
        ) from error
    except sqlite3.DatabaseError as error:
        raise JaxdialError(f"{path}: is damaged ({error}). {cure}") from error
