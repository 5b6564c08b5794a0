"""From `[[systems]]` tables to bots that reply."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from jaxdial.decoding.selection import selector_of
from jaxdial.systems.bots import Bot
from jaxdial.systems.config import EndpointSystem, ModelSystem, System

if TYPE_CHECKING:
    from jaxdial.decoding.decoder import Decoder

# A second search fills the cores while the first is in a serial part.
_SEARCHES_IN_FLIGHT = 2


class BotLoader:
    """Makes bots that share their models' weights. Paths are relative to `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._searchers = folder, ThreadPoolExecutor(_SEARCHES_IN_FLIGHT)
        self._decoders: dict[tuple[str | None, str], Decoder] = {}

    def load(self, system: ModelSystem | EndpointSystem) -> Bot:
        """The system's bot, or `JaxdialError` if its model or its key is not to be had."""
        # Imported only where used, as JAX takes seconds.
        if system.kind == "endpoint":
            from jaxdial.systems.endpoint_bot import EndpointBot

            return EndpointBot(system)
        from jaxdial.systems.model_bot import ModelBot

        selector = selector_of(system.select, self._folder)
        return ModelBot(system, self._decoder(system), selector, self._searchers)

    def _decoder(self, system: ModelSystem) -> "Decoder":
        from jaxdial.decoding.decoder import load_decoder
        from jaxdial.support.cache import keep_compiled_programs

        model = (system.model, system.precision)
        if model not in self._decoders:
            keep_compiled_programs()
            self._decoders[model] = load_decoder(*model, relative_to=self._folder)
        return self._decoders[model]


def answering(systems: Iterable[System]) -> list[ModelSystem | EndpointSystem]:
    """Those of `systems` that can be asked for a reply: the models and the endpoints."""
    return [system for system in systems if isinstance(system, ModelSystem | EndpointSystem)]


def load_bots(systems: Iterable[System], folder: Path) -> dict[str, Bot]:
    """A bot for each model and endpoint, by name.

    Args:
        systems: The systems. Those of other kinds are passed over.
        folder: What their paths are relative to.
    """
    loader = BotLoader(folder)
    return {system.name: loader.load(system) for system in answering(systems)}
