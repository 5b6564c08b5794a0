"""One message to each of a study's systems, to see that they answer and how that is shown."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from jaxdial.conversation.display import displayed
from jaxdial.study.chat.spelling import common_spelling
from jaxdial.study.config import StudyConfig, read_config, study_personas
from jaxdial.study.store.database import DATABASE, snapshot
from jaxdial.support.errors import JaxdialError
from jaxdial.systems.bots import Bot, ReplyFailedError
from jaxdial.systems.loading import BotLoader, answering


@dataclass(frozen=True)
class Outcome:
    """What came of one system's message.

    Attributes:
        system: Its name.
        shown: The reply as an annotator would get it, or nothing after a failure.
        failure: Why there is no reply, or nothing.
        seconds: How long the reply took.
        truncated: Whether the reply was cut off at a limit of length.
        thought: Whether it came with reasoning, which is not shown.
    """

    system: str
    shown: str = ""
    failure: str = ""
    seconds: float = 0
    truncated: bool = False
    thought: bool = False


def check_systems(folder: Path, message: str) -> Iterator[Outcome]:
    """Send `message` to each model and endpoint in turn. Nothing is stored."""
    config = read_config(folder)
    persona = list(study_personas(folder, config)[0])
    loader, bots = BotLoader(folder), {}
    for system in answering(config.systems):
        try:
            bots[system.name] = loader.load(system)
        except JaxdialError as error:
            yield Outcome(system.name, failure=str(error))
    respelt = _has_common_spelling(folder, config, bots)
    for name, bot in bots.items():
        began = time.monotonic()
        try:
            text, details = asyncio.run(bot.reply([message], persona))
        except (ReplyFailedError, JaxdialError) as error:
            yield Outcome(name, failure=str(error))
        else:
            yield Outcome(
                name,
                shown=displayed(text) if respelt else text,
                seconds=time.monotonic() - began,
                truncated=details["truncated"],
                thought="reasoning" in details,
            )


def _has_common_spelling(folder: Path, config: StudyConfig, bots: Mapping[str, Bot]) -> bool:
    if not (folder / DATABASE).is_file():
        return common_spelling(config, bots)
    with snapshot(folder) as database:
        return common_spelling(config, bots, database)
