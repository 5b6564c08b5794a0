"""How far a study of replies has come, and who is at work in it. Nothing here reads a reply."""

import sqlite3
from collections import Counter, defaultdict

from jaxdial.reporting.tables import TextTable
from jaxdial.study.config import StudyConfig
from jaxdial.study.store.task_results import IS_EXCLUDED, Activity, StudyProgress, Target
from jaxdial.study.store.values import get_value
from jaxdial.study.trials.pins import WANTED

_STATUSES = ("rated", "open", "abandoned", "excluded")


def progress(database: sqlite3.Connection, config: StudyConfig) -> StudyProgress:
    """A target for each system. A pair counts for both of its systems, and once in the total."""
    each, counts = config.protocol.ratings_per_item, _counts(database)
    rated, wanted = Counter[str](), Counter[str]()
    total = Counter[str]()
    for group, units in get_value(database, WANTED, []):
        reached = min(counts[tuple(group)]["rated"], each * units)
        rated.update(dict.fromkeys(group, reached))
        wanted.update(dict.fromkeys(group, each * units))
        total.update(rated=reached, wanted=each * units, units=units)
    what = "pairs" if config.task == "compare" else "replies"
    return StudyProgress(
        targets=[Target(name, rated[name], wanted[name]) for name in sorted(wanted)],
        table=_table(counts),
        note=f"The target is {total['units']:,} {what} with {each} ratings each. Attention checks "
        "are not counted.",
        total=Target("", total["rated"], total["wanted"]),
    )


def at_work(database: sqlite3.Connection) -> list[Activity]:
    """Who is being shown a trial."""
    rows = database.execute(
        "SELECT annotator, iif(rival IS NULL, 'rates', 'compares'), "
        "system || coalesce(' and ' || rival, ''), active_at FROM trials WHERE status = 'open'"
    )
    return [Activity(*row) for row in rows]


def _counts(database: sqlite3.Connection) -> dict[tuple[str, ...], Counter[str]]:
    """Each group's trials by status. Ratings by excluded annotators are `excluded`."""
    counts: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for *systems, status, count in database.execute(
        f"SELECT system, rival, iif(status = 'rated' AND {IS_EXCLUDED}, 'excluded', status), "
        "count(*) FROM trials WHERE item IS NOT NULL GROUP BY 1, 2, 3"
    ):
        counts[tuple(sorted(filter(None, systems)))][status] += count
    return counts


def _table(counts: dict[tuple[str, ...], Counter[str]]) -> TextTable:
    by_system: dict[str, Counter[str]] = defaultdict(Counter)
    for group, own in counts.items():
        for system in group:
            by_system[system] += own
    rows = [(name, *(str(by_system[name][s]) for s in _STATUSES)) for name in sorted(by_system)]
    return TextTable(["system", *_STATUSES], rows)
