"""Beam searches and sampling, over any model that has `start` and `step`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxdial.search.strategies import (
    Beam,
    DiverseBeam,
    Greedy,
    IterativeBeam,
    PhraseBeam,
    Sample,
    Strategy,
)

if TYPE_CHECKING:
    from jaxdial.search.engine import SearchResult, search

__all__ = [
    "Beam",
    "DiverseBeam",
    "Greedy",
    "IterativeBeam",
    "PhraseBeam",
    "Sample",
    "SearchResult",
    "Strategy",
    "search",
]


def __getattr__(name: str) -> Any:
    # The engine imports JAX, which code that only names a strategy should not wait for.
    if name in __all__:
        return getattr(import_module("jaxdial.search.engine"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
