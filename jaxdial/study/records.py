"""A study's conversations as plain values, read at one moment."""

import json
import sqlite3
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from jaxdial.study.database import snapshot
from jaxdial.support.formats import TRANSCRIPTS

Transcript = dict[str, Any]


class Records(NamedTuple):
    """A transcript per annotator and conversation, so two for a human pair; oldest first."""

    folder: Path
    scale: tuple[float, float]
    systems: list[str]
    transcripts: list[Transcript]

    @property
    def rated(self) -> list[Transcript]:
        return [transcript for transcript in self.transcripts if transcript["status"] == "rated"]


def read_records(folder: Path) -> Records:
    """Read the study in `folder`, without changing it."""
    with snapshot(folder) as database:
        low, high = database.execute("SELECT low, high FROM scale").fetchone() or (1, 4)
        systems = [name for (name,) in database.execute("SELECT name FROM systems ORDER BY rowid")]
        messages = defaultdict(list)
        for row in database.execute("SELECT * FROM messages ORDER BY conversation, position"):
            messages[row["conversation"]].append(row)
        query = "SELECT * FROM seats JOIN conversations ON conversation = id ORDER BY number"
        transcripts = [_transcript(seat, messages[seat["id"]]) for seat in database.execute(query)]
    return Records(folder, (float(low), float(high)), systems, transcripts)


def replies_of(transcript: Transcript) -> list[dict[str, Any]]:
    """The turns of the partner that is rated."""
    return [turn for turn in transcript["turns"] if turn["speaker"] == "system"]


def _transcript(seat: sqlite3.Row, messages: list[sqlite3.Row]) -> Transcript:
    personas = json.loads(seat["personas"])
    return {
        "format_version": TRANSCRIPTS.version,
        **{key: seat[key] for key in ("system", "annotator", "conversation", "status", "score")},
        "failed_replies": seat["failures"],
        "started_at": _timestamp(seat["started_at"]),
        "ended_at": seat["ended_at"] and _timestamp(seat["ended_at"]),
        "annotator_persona": personas[seat["side"]],
        "system_persona": personas[1 - seat["side"]],
        "turns": [_turn(seat, message) for message in messages],
    }


def _turn(seat: sqlite3.Row, message: sqlite3.Row) -> dict[str, Any]:
    turn = {"text": message["text"], "sent_at": _timestamp(message["sent_at"])}
    if message["position"] % 2 == seat["side"]:
        return {"speaker": "annotator", **turn}
    flags = {
        flag: message["position"] in json.loads(seat[flag])
        for flag in ("good", "bad")
        if seat[flag] is not None
    }
    details = json.loads(message["details"])
    return {"speaker": "system", **turn, "shown": message["shown"], **flags, **details}


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
