"""Beam searches and sampling, over any model that has `start` and `step`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxdial.search.strategies import (
    Beam,
    DiverseBeam,
    Greedy,
    IdeaBeam,
    IterativeBeam,
    PhraseBeam,
    Sample,
    Strategy,
)

if TYPE_CHECKING:
    from jaxdial.search.beams import Kept
    from jaxdial.search.choice import Rule, keep_best
    from jaxdial.search.engine import SearchResult, advance, begin, done, drop, put, rank, search
    from jaxdial.search.slots import Slots

__all__ = [
    "Beam",
    "DiverseBeam",
    "Greedy",
    "IdeaBeam",
    "IterativeBeam",
    "Kept",
    "PhraseBeam",
    "Rule",
    "Sample",
    "SearchResult",
    "Slots",
    "Strategy",
    "advance",
    "begin",
    "done",
    "drop",
    "keep_best",
    "put",
    "rank",
    "search",
]

_HOMES = {"Kept": "beams", "Rule": "choice", "keep_best": "choice", "Slots": "slots"}


def __getattr__(name: str) -> Any:
    # The engine imports JAX, which code that only names a strategy should not wait for.
    if name in __all__:
        return getattr(import_module(f"jaxdial.search.{_HOMES.get(name, 'engine')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
