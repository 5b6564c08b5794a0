"""Finding and counting a study's work and its annotators, whatever the task."""

import sqlite3
import time
from collections.abc import Mapping
from typing import Any

from jaxdial.study.chat.results import CHAT
from jaxdial.study.store.task_results import IS_EXCLUDED, Activity, TaskResults
from jaxdial.study.store.values import is_chat
from jaxdial.study.trials.results import trial_results

_FILTERS = {
    "number": "number = :number",
    "annotator": "annotator = :annotator",
    "status": "status = :status",
    "excluded": f"({IS_EXCLUDED}) = :excluded",
}
_RECENT_SECONDS = 300


def task_of(database: sqlite3.Connection) -> TaskResults:
    """How to read this study's work. The database says so, as `study.toml` may not be at hand."""
    return CHAT if is_chat(database) else trial_results(database)


def newest(database: sqlite3.Connection, wanted: Mapping[str, Any], places: range) -> list[int]:
    """The numbers of some pieces of work, from the newest.

    Args:
        database: The study's database.
        wanted: The value of any of `number`, `annotator`, `status`, `system` and `score`, and of
            `excluded` as true or false.
        places: Which to take of those that match, where the newest is 0.
    """
    query = f"SELECT number {_matching(database, wanted)} ORDER BY number DESC LIMIT :n OFFSET :at"
    rows = database.execute(query, {**wanted, "n": len(places), "at": places.start})
    return [number for (number,) in rows]


def count(database: sqlite3.Connection, wanted: Mapping[str, Any]) -> int:
    """How many pieces of work have the `wanted` values, which are as for `newest`."""
    query = f"SELECT count(*) {_matching(database, wanted)}"
    return int(database.execute(query, dict(wanted)).fetchone()[0])


def count_ratings(database: sqlite3.Connection) -> int:
    """How many rated pieces count in the results."""
    wanted = {"status": "rated", "excluded": False}
    query = f"SELECT count(*) {_matching(database, wanted)} AND {task_of(database).counts}"
    return int(database.execute(query, wanted).fetchone()[0])


def _matching(database: sqlite3.Connection, wanted: Mapping[str, Any]) -> str:
    task = task_of(database)
    filters = {**_FILTERS, **task.filters}
    conditions = " AND ".join(f"({filters[name]})" for name in wanted)
    return f"FROM {task.work} WHERE {conditions or 'true'}"


def active(database: sqlite3.Connection) -> list[Activity]:
    """Who is at work, or has consented or rated in the last minutes. The latest comes first."""
    task = task_of(database)
    between_pieces = database.execute(
        "SELECT * FROM ("
        "SELECT annotator, 'has just consented', NULL, consented_at AS at FROM visits UNION ALL "
        f"SELECT annotator, 'has just rated', NULL, ended_at FROM {task.work} "
        "WHERE status = 'rated') WHERE at > ? "
        "AND annotator NOT IN (SELECT annotator FROM visits WHERE finished_at IS NOT NULL) "
        "ORDER BY at",
        [time.time() - _RECENT_SECONDS],
    )
    found = {row[0]: Activity(*row) for row in between_pieces}
    found |= {activity.annotator: activity for activity in task.at_work(database)}
    return sorted(found.values(), key=lambda activity: -activity.at)


def headcount(database: sqlite3.Connection) -> sqlite3.Row:
    """How many annotators have `consented`, and how many have `finished`."""
    counts: sqlite3.Row = database.execute(
        "SELECT count(DISTINCT annotator) AS consented, "
        "count(DISTINCT annotator) FILTER (WHERE finished_at IS NOT NULL) AS finished FROM visits"
    ).fetchone()
    return counts
