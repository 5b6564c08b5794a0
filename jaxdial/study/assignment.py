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
    """Count the conversations of each system, in all and for `annotator`."""
    rows = database.execute(
        "SELECT system, annotator = ? AS own, status IN ('open', 'rated') AS holds_place, "
        "failures > 0 AS had_failure, count(*) FROM seats JOIN conversations ON conversation = id "
        "GROUP BY system, own, holds_place, had_failure",
        [annotator],
    )
    seen = Seen(Counter(), Counter(), Counter())
    for system, own, holds_place, had_failure, count in rows:
        if holds_place:
            seen.by_study[system] += count
        if own and holds_place:
            seen.by_annotator[system] += count
        elif own and had_failure:
            seen.failed[system] += count
    return seen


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
