"""A study's scores, turn flags and transcripts as files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxdial.reporting.tables import csv_text
from jaxdial.study.records import Records, read_records, replies_of
from jaxdial.support.files import json_line, make_folder, require_free, write_bytes

_WHO = ["system", "annotator", "conversation"]
SCORE_COLUMNS = [*_WHO, "score", "exchanges", "ended_at"]
FLAG_COLUMNS = [*_WHO, "turn", "good", "bad", "message", "reply"]


def score_rows(records: Records) -> list[list[Any]]:
    """A row of `SCORE_COLUMNS` per rating."""
    return [
        [*(rated[key] for key in _WHO), rated["score"], len(replies_of(rated)), rated["ended_at"]]
        for rated in records.rated
    ]


def flag_rows(records: Records) -> list[list[Any]]:
    """One per reply of the partner, with the message that it answers. Turns count from 1."""
    rows = []
    for rated in records.rated:
        who, turns = [rated[key] for key in _WHO], rated["turns"]
        for place, turn in enumerate(turns):
            if turn["speaker"] == "system":
                flags = int(turn["good"]), int(turn["bad"])
                message = turns[place - 1]["text"] if place else ""
                rows.append([*who, place // 2 + 1, *flags, message, turn["shown"]])
    return rows


FILES: dict[str, Callable[[Records], bytes]] = {
    "scores.csv": lambda records: csv_text(SCORE_COLUMNS, score_rows(records)).encode(),
    "turns.csv": lambda records: csv_text(FLAG_COLUMNS, flag_rows(records)).encode(),
    "transcripts.jsonl": lambda records: b"".join(map(json_line, records.transcripts)),
}


def export(folder: Path, out: Path, overwrite: bool) -> Records:
    """Write `FILES` into `out` from the study in `folder`, and return the records behind them."""
    records = read_records(folder)
    for name in FILES:
        require_free(out / name, "--out", overwrite, in_new_folder=True)
    make_folder(out)
    for name, content in FILES.items():
        write_bytes(out / name, content(records))
    return records
