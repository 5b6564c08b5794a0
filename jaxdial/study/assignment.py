"""Which system an annotator meets next."""

import random
import sqlite3
from collections import Counter
from typing import NamedTuple

from jaxdial.study.config import StudyConfig


class Seen(NamedTuple):
    """Conversations per system, open or rated. Abandoned ones have freed their place."""

    by_annotator: Counter[str]
    by_study: Counter[str]


def count_seen(database: sqlite3.Connection, annotator: str) -> Seen:
    rows = database.execute(
        "SELECT system, sum(annotator = ?), count(*) FROM seats "
        "JOIN conversations ON conversation = id WHERE status IN ('open', 'rated') GROUP BY system",
        [annotator],
    ).fetchall()
    return Seen(*(Counter({row[0]: row[column] for row in rows}) for column in (1, 2)))


def systems_with_room(config: StudyConfig, seen: Seen) -> list[str]:
    protocol = config.protocol
    return [
        system.name
        for system in config.systems
        if seen.by_study[system.name] < protocol.conversations_per_system
        and seen.by_annotator[system.name] < protocol.max_per_annotator_and_system
        and seen.by_annotator.total() < protocol.max_per_annotator
    ]


def least_seen(names: list[str], seen: Seen, rng: random.Random) -> str:
    """The annotator's own count comes first, since that is what connects the design."""
    return min(names, key=lambda n: (seen.by_annotator[n], seen.by_study[n], rng.random()))
