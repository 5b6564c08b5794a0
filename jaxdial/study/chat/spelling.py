"""Whether a study shows every partner's messages in one common spelling."""

import logging
import sqlite3
from collections.abc import Mapping

from jaxdial.study.config import StudyConfig
from jaxdial.study.store.values import get_value, settle_value
from jaxdial.systems.system import System

log = logging.getLogger(__name__)

_NAME = "common_spelling"


def common_spelling(
    config: StudyConfig, bots: Mapping[str, System], database: sqlite3.Connection | None = None
) -> bool:
    """Whether it is in force. A study with ratings in `database` keeps the choice that it had.

    Otherwise the setting decides, and without one it is on if one of `bots` lower-cases.
    """
    wanted = config.protocol.common_spelling
    if wanted is None:
        wanted = any(bot.lower_cases for bot in bots.values())
    if database and database.execute("SELECT 1 FROM seats WHERE status = 'rated'").fetchone():
        return get_value(database, _NAME, wanted)
    return wanted


def settle_spelling(
    config: StudyConfig, bots: Mapping[str, System], database: sqlite3.Connection
) -> bool:
    """Store and return the choice, with a warning if the owner may expect the other."""
    wanted = common_spelling(config, bots)
    chosen = settle_value(database, _NAME, wanted)
    if chosen != wanted:
        value = str(chosen).lower()
        log.warning("The study has ratings, so it keeps %s = %s.", _NAME, value)
    return chosen
