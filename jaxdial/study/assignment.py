"""Which system an annotator meets next."""

import random
import sqlite3
from collections import Counter
from typing import NamedTuple

from jaxdial.study.config import StudyConfig


class Seen(NamedTuple):
    """Conversations per system, open or rated. Abandoned ones have freed their place.

    So have those of an excluded annotator.
    """

    by_annotator: Counter[str]
    by_study: Counter[str]
    failed: Counter[str]  # those that this annotator left after a reply had failed


def count_seen(database: sqlite3.Connection, annotator: str | None) -> Seen:
    """Count the conversations of each system, in all and for `annotator`. None is a newcomer."""
    seats = "FROM seats JOIN conversations ON conversation = id"
    holds_place = "status IN ('open', 'rated')"

    def count(condition: str, *values: str | None) -> Counter[str]:
        query = f"SELECT system, count(*) {seats} WHERE {condition} GROUP BY system"
        return Counter(dict(database.execute(query, values).fetchall()))

    return Seen(
        by_annotator=count(f"annotator = ? AND {holds_place}", annotator),
        by_study=count(f"{holds_place} AND annotator NOT IN (SELECT annotator FROM excluded)"),
        failed=count(f"annotator = ? AND NOT {holds_place} AND failures > 0", annotator),
    )


def systems_with_room(config: StudyConfig, seen: Seen) -> list[str]:
    """The names of the systems that the protocol's quotas still allow this annotator."""
    protocol = config.protocol
    return [
        system.name
        for system in config.systems
        if seen.by_study[system.name] < protocol.conversations_per_system
        and seen.by_annotator[system.name] < protocol.max_per_annotator_and_system
        and seen.by_annotator.total() < protocol.max_per_annotator
    ]


def least_met(names: list[str], seen: Seen) -> list[str]:
    """Those of `names` that this annotator has met least.

    Failures count, or a system that is down would be drawn every time.
    """
    met = seen.by_annotator + seen.failed
    fewest = min((met[name] for name in names), default=0)
    return [name for name in names if met[name] == fewest]


def least_seen(names: list[str], seen: Seen, rng: random.Random) -> str:
    """One of `names`: least met by this annotator, then least seen by the study, then at random.

    The annotator's own count comes first, since that is what connects the design.
    """
    return min(least_met(names, seen), key=lambda name: (seen.by_study[name], rng.random()))
