"""A study's SQLite file, and the settings that it pins."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from jaxdial.support.errors import JaxdialError
from jaxdial.support.formats import Format

FORMAT: Format[sqlite3.Connection] = Format(upgrades={})
DATABASE = "study.sqlite"


def open_for_writing(folder: Path) -> sqlite3.Connection:
    """Use it as `with database:`, which has the change on disk before it returns."""
    with _reporting(folder / DATABASE):
        database = sqlite3.connect(folder / DATABASE, timeout=30)
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            schema = (Path(__file__).parent / "schema.sql").read_text("utf-8")
            database.executescript(f"BEGIN; {schema} PRAGMA user_version={FORMAT.version}; COMMIT;")
        _prepare(database, folder)
        # With a write-ahead log, exports read while the server writes.
        database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;")
        return database


@contextmanager
def snapshot(folder: Path) -> Iterator[sqlite3.Connection]:
    """The study as it is now, whatever a running server adds meanwhile."""
    path = folder / DATABASE
    if not path.is_file():
        raise JaxdialError(
            f"{folder}: has no {DATABASE}. Pass the folder of a study that has been served."
        )
    address = f"{path.resolve().as_uri()}?mode=ro"
    with _reporting(path), closing(sqlite3.connect(address, uri=True, timeout=30)) as database:
        database.execute("BEGIN")
        _prepare(database, folder)
        yield database


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise JaxdialError(f"{path}: cannot be opened ({error}). Check the file.") from error


def _prepare(database: sqlite3.Connection, folder: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    FORMAT.require_readable(version, folder / DATABASE)
    database.row_factory = sqlite3.Row


def pin_settings(
    database: sqlite3.Connection, systems: Mapping[str, dict[str, Any]], scale: tuple[int, int]
) -> None:
    """Record what is about to be served, unless ratings were given under something else."""
    pinned = {name: json.loads(text) for name, text in database.execute("SELECT * FROM systems")}
    query = (
        "SELECT system FROM seats JOIN conversations ON conversation = id WHERE status = 'rated'"
    )
    rated = {row["system"] for row in database.execute(query)}
    for name in sorted(rated & systems.keys()):
        _require_same(name, pinned[name], systems[name])
    if rated and (old := list(database.execute("SELECT * FROM scale").fetchone())) != list(scale):
        raise JaxdialError(
            f"The study has ratings on the scale {old}. Restore that scale, or start a new study."
        )
    with database:
        database.execute("DELETE FROM scale")
        database.execute("INSERT INTO scale VALUES (?, ?)", scale)
        rows = [(name, json.dumps(settings)) for name, settings in systems.items()]
        database.executemany("REPLACE INTO systems VALUES (?, ?)", rows)
        # A conversation must not go on with another partner than it began with.
        database.executemany(
            "UPDATE seats SET status = 'cut short', ended_at = ? WHERE status = 'open' "
            "AND conversation IN (SELECT id FROM conversations WHERE system = ?)",
            [(time.time(), name) for name in pinned if pinned[name] != systems.get(name)],
        )
        # The time that the server was down is nobody's idleness.
        database.execute(
            "UPDATE conversations SET active_at = ? "
            "WHERE id IN (SELECT conversation FROM seats WHERE status = 'open')",
            [time.time()],
        )


def _require_same(name: str, old: dict[str, Any], new: dict[str, Any]) -> None:
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    if not changed:
        return
    changes = "; ".join(f"{key} was {old.get(key)!r} and is {new.get(key)!r}" for key in changed)
    cure = "Restore it, or give it a new name, which keeps the old ratings under the old one."
    if "weights" in changed:
        cure += " An upgrade may have replaced the bundled model: point `model` at the old folder."
    raise JaxdialError(f"The system {name!r} has ratings, and has changed: {changes}. {cure}")
