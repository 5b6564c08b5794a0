"""A row per annotator: who finished, how much they did, and whether it looks careless."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import Any

from jaxdial.study.store.task_results import IS_EXCLUDED, TaskResults
from jaxdial.study.store.times import timestamp
from jaxdial.study.store.work import task_of

Annotator = dict[str, Any]

# Each is SQL over all the work of one annotator. A task adds its own.
_FIGURES = {
    "rated": "count(*) FILTER (WHERE status = 'rated')",
    "abandoned": "count(*) FILTER (WHERE status = 'abandoned')",
    "cut_short": "count(*) FILTER (WHERE status = 'cut short')",
}
_SIGNS = {"mostly abandoned": "total(status = 'abandoned') > max(2, total(status = 'rated'))"}

_OTHER_PARAMETERS = "other_link_parameters"
# Whoever opens the link chooses the parameters' names, and must not be able to add any number.
_MOST_LINK_COLUMNS = 20

_FINISHED = "max(finished_at) IS NOT NULL"
# The groups that the owner can list, as conditions on all the visits of one annotator.
GROUPS = {
    "everyone": "true",
    "finished": _FINISHED,
    "not finished, with ratings": f"NOT {_FINISHED} "
    "AND annotator IN (SELECT annotator FROM {work} WHERE status = 'rated')",
    "with signs of careless work": "annotator IN "
    "(SELECT annotator FROM {efforts} GROUP BY annotator HAVING {any_sign})",
    "excluded": IS_EXCLUDED,
}


def figures(task: TaskResults) -> dict[str, str]:
    """What is counted of an annotator's work in this `task`: the SQL for each column."""
    return {**_FIGURES, **task.figures}


def _signs(task: TaskResults) -> dict[str, str]:
    return {**task.signs, **_SIGNS}


def _columns(task: TaskResults) -> list[str]:
    visits = ["annotator", "consented_at", "finished_at", "got_code", "browsers"]
    return [*visits, *figures(task), "signs", "excluded", "exclusion_reason"]


def annotator_ids(
    database: sqlite3.Connection, group: str = "everyone", search: str = ""
) -> list[str]:
    """The ids in one of `GROUPS` that contain `search`, in the order of their consent."""
    task = task_of(database)
    any_sign = " OR ".join(f"({condition})" for condition in _signs(task).values())
    in_group = GROUPS[group].format(work=task.work, efforts=task.efforts, any_sign=any_sign)
    query = (
        "SELECT annotator FROM visits WHERE instr(lower(annotator), lower(?)) GROUP BY annotator "
        f"HAVING {in_group} ORDER BY min(consented_at)"
    )
    return [name for (name,) in database.execute(query, [search])]


def read_annotator(database: sqlite3.Connection, name: str) -> Annotator | None:
    """The columns of the annotator with this id, and their `link`, or None if there is none.

    `signs` is a list. `link` has each parameter's values, of which other browsers can add more.
    """
    query = "SELECT * FROM visits WHERE annotator = ? ORDER BY consented_at"
    if not (visits := database.execute(query, [name]).fetchall()):
        return None
    finishes = [visit["finished_at"] for visit in visits if visit["finished_at"]]
    query = "SELECT excluded, reason FROM exclusions WHERE annotator = ? ORDER BY number DESC"
    excluded, reason = database.execute(query, [name]).fetchone() or (False, None)
    return {
        "annotator": name,
        "consented_at": timestamp(visits[0]["consented_at"]),
        "finished_at": timestamp(min(finishes, default=None)),
        "got_code": int(any(visit["code_given_at"] for visit in visits)),
        "browsers": len(visits),
        **_work(database, name),
        "excluded": int(excluded),
        "exclusion_reason": reason if excluded else None,
        "link": _link(visits),
    }


def _work(database: sqlite3.Connection, name: str) -> dict[str, Any]:
    task = task_of(database)
    counted, signs = figures(task), _signs(task)
    aggregates = counted | signs
    query = f"SELECT {', '.join(aggregates.values())} FROM {task.efforts} WHERE annotator = ?"
    found = dict(zip(aggregates, database.execute(query, [name]).fetchone(), strict=True))
    return {key: found[key] for key in counted} | {"signs": [sign for sign in signs if found[sign]]}


def _link(visits: list[sqlite3.Row]) -> dict[str, str]:
    values: dict[str, dict[str, None]] = {}
    for visit in visits:
        for parameter, value in json.loads(visit["link"]).items():
            values.setdefault(parameter, {})[value] = None
    return {parameter: " ".join(own) for parameter, own in values.items()}


def roster_table(database: sqlite3.Connection) -> tuple[list[str], Iterator[list[Any]]]:
    """The header and the rows of `annotators.csv`. Link parameters have the last columns."""
    columns = _columns(task_of(database))
    parameters = _usual_parameters(database, {*columns, _OTHER_PARAMETERS, ""})

    def rows() -> Iterator[list[Any]]:
        annotators = (read_annotator(database, name) for name in annotator_ids(database))
        for annotator in filter(None, annotators):
            annotator["signs"] = "; ".join(annotator["signs"])
            link = annotator["link"]
            usual = [link.pop(parameter, None) for parameter in parameters]
            others = json.dumps(link, ensure_ascii=False) if link else None
            yield [*(annotator[column] for column in columns), *usual, others]

    return [*columns, *parameters, _OTHER_PARAMETERS], rows()


def _usual_parameters(database: sqlite3.Connection, taken: set[str]) -> list[str]:
    links = database.execute("SELECT link FROM visits")
    counts = Counter(parameter for (link,) in links for parameter in json.loads(link))
    free = [name for name, _ in counts.most_common() if name.strip().casefold() not in taken]
    return free[:_MOST_LINK_COLUMNS]
