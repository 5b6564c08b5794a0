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
    failed: Counter[str]  # those that this annotator left after a reply had failed


def count_seen(database: sqlite3.Connection, annotator: str) -> Seen:
    rows = database.execute(
        "SELECT system, sum(holds AND own), sum(holds), sum(own AND failures AND NOT holds) FROM ("
        "SELECT system, failures, annotator = ? AS own, status IN ('open', 'rated') AS holds "
        "FROM seats JOIN conversations ON conversation = id) GROUP BY system",
        [annotator],
    ).fetchall()
    return Seen(*(Counter({row[0]: row[column] for row in rows}) for column in (1, 2, 3)))


def systems_with_room(config: StudyConfig, seen: Seen) -> list[str]:
    protocol = config.protocol
    return [
        system.name
        for system in config.systems
        if seen.by_study[system.name] < protocol.conversations_per_system
        and seen.by_annotator[system.name] < protocol.max_per_annotator_and_system
        and seen.by_annotator.total() < protocol.max_per_annotator
    ]


def least_met(names: list[str], seen: Seen) -> list[str]:
    """By this annotator. Failures count, or a system that is down would be drawn every time."""
    met = seen.by_annotator + seen.failed
    return [name for name in names if met[name] == min(met[other] for other in names)]


def least_seen(names: list[str], seen: Seen, rng: random.Random) -> str:
    """The annotator's own count comes first, since that is what connects the design."""
    return min(least_met(names, seen), key=lambda name: (seen.by_study[name], rng.random()))
