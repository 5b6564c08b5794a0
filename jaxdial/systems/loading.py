"""From `[[systems]]` tables to bots that reply."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from jaxdial.decoding.selection import selector_of
from jaxdial.systems.bots import Bot
from jaxdial.systems.config import System

# A second search fills the cores while the first is in a serial part.
_SEARCHES_IN_FLIGHT = 2


def load_bots(systems: Iterable[System], folder: Path) -> dict[str, Bot]:
    """A bot for each model and endpoint, by name. Systems of one model share its weights.

    Args:
        systems: The systems. Those of other kinds are passed over.
        folder: What their paths are relative to.
    """

    @cache
    def decoder(model: str | None, precision: str) -> Any:
        from jaxdial.decoding.decoder import load_decoder
        from jaxdial.support.cache import keep_compiled_programs

        keep_compiled_programs()
        return load_decoder(model, precision, relative_to=folder)

    bots: dict[str, Bot] = {}
    searchers = ThreadPoolExecutor(_SEARCHES_IN_FLIGHT)
    # Imported only where used, as JAX takes seconds.
    for system in systems:
        if system.kind == "model":
            from jaxdial.systems.model_bot import ModelBot

            selector = selector_of(system.select, folder)
            model = decoder(system.model, system.precision)
            bots[system.name] = ModelBot(system, model, selector, searchers)
        elif system.kind == "endpoint":
            from jaxdial.systems.endpoint_bot import EndpointBot

            bots[system.name] = EndpointBot(system)
    return bots
