"""The search as compiled programs over padded prompts, checked against the memory there is."""

import threading
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxdial.decoding.prefills import Prefilled
from jaxdial.decoding.strings import stop_patterns, word_patterns
from jaxdial.models.loading import DialogueModel
from jaxdial.search import SearchResult, Strategy
from jaxdial.search.constraints import NO_TOKEN
from jaxdial.search.engine import run
from jaxdial.search.slots import SearchRequest
from jaxdial.support.devices import on_each_device, replicate
from jaxdial.support.errors import JaxdialError
from jaxdial.support.memory import free_bytes, working_bytes
from jaxdial.support.progress import elapsed
from jaxdial.support.settings import flag_name
from jaxdial.support.tuning import tuning

# A second batch fills the cores while the first is in a serial part.
_BATCHES_IN_FLIGHT = 2
_KEPT_STRATEGIES, _KEPT_PROGRAMS = 64, 256
# The settings that multiply the memory.
_SIZES = ("iterations", "groups", "samples", "beam_size", "n_best", "max_length")
_UNPOLISHED: dict[str, Any] = {"xla_backend_optimization_level": 0}
# Odd, so that no two repeats of a context share a seed.
_SEED_STEP = np.uint32(0x9E3779B9)

Widths = tuple[int, int]  # S and P of `Prompts`


class Prompts(NamedTuple):
    """What differs among the B searches of a batch."""

    tokens: Any  # [B, S] padded
    repeats: Any  # [B] how often each has come before, which gives it other random numbers
    fed: Any  # [B, P] as `Prefilled` takes them; P is 0 if there is nothing to feed

    @classmethod
    def blank(cls, rows: int, widths: Widths) -> "Prompts":
        tokens, fed = (np.zeros((rows, width), np.int32) for width in widths)
        return cls(tokens, np.zeros(rows, np.uint32), fed)


class _Program(NamedTuple):
    run: Callable[..., SearchResult]
    working_bytes: int  # kept, since asking for it takes milliseconds


class Programs:
    """The searches of one model. Strategies that differ in no shape share their programs."""

    def __init__(self, model: DialogueModel, stepper: Any, mesh: Mesh) -> None:
        self._model, self._stepper, self._mesh = model, stepper, mesh
        self._spellings = cache(model.spellings)
        self._request = lru_cache(_KEPT_STRATEGIES)(self._new_request)
        self._compiled: dict[Hashable, _Program] = {}  # the one used last comes last
        self._compiling = threading.Lock()

    def run(self, strategy: Strategy, prompts: Prompts) -> SearchResult:
        """Search, and bring the result to the host."""
        program = self._program(strategy, (*prompts.tokens.shape, prompts.fed.shape[1])).run
        arrays = self._stepper, self._request(strategy)
        return jax.device_get(program(arrays, replicate(prompts, self._mesh)))

    def prepare(self, strategy: Strategy, rows: int, widths: set[Widths]) -> int:
        """Compile for these shapes, and say how many batches may run at once."""
        # The widest first, so that what cannot fit is refused before the others are compiled.
        widest_first = sorted(widths, reverse=True)
        room = min((self._require_room(strategy, rows, one) for one in widest_first), default=1)
        # Several devices must meet in the same order, so they take one batch at a time.
        return min(room, _BATCHES_IN_FLIGHT) if self._mesh.size == 1 else 1

    def _require_room(self, strategy: Strategy, rows: int, widths: Widths) -> int:
        """How many batches of this shape the free memory holds, which must be at least one."""
        devices = self._mesh.local_devices
        needed = max(1, self._program(strategy, (rows, *widths)).working_bytes)
        if devices[0].platform == "cpu":  # whose devices share one memory
            needed *= len(devices)
        free = free_bytes(devices[0])
        if needed <= free:
            return free // needed
        sizes = {"batch_size": rows // self._mesh.size} | strategy.settings
        to_lower = [
            f"{flag_name(name)} (now {rows if name == 'batch_size' else sizes[name]:,})"
            for name in ("batch_size", *_SIZES)
            if sizes.get(name, 1) > 1
        ]
        raise JaxdialError(
            f"{strategy.name} would need {needed / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB are free. Lower {' or '.join(to_lower)}."
        )

    def _new_request(self, strategy: Strategy) -> SearchRequest:
        model = self._model
        spellings = self._spellings() if strategy.stop or strategy.banned_words else []
        # A model that writes whole words must not find a stop string inside one.
        find_stops = word_patterns if model.lower_cases else stop_patterns
        stop = find_stops([*map(model.as_written, strategy.stop)], spellings)
        banned_words = word_patterns([*map(model.as_written, strategy.banned_words)], spellings)
        with _naming_the_file(strategy):
            request = SearchRequest.of(
                strategy, model.special, stop, banned_words, spellings=self._spellings
            )
            return replicate(request, self._mesh)

    def _program(self, strategy: Strategy, shape: tuple[int, ...]) -> _Program:
        with self._compiling:
            request = self._request(strategy)
            leaves, structure = jax.tree.flatten(request)
            key = structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves), shape
            program = self._compiled.pop(key, None) or self._compile(strategy, request, shape)
            self._compiled[key] = program
            if len(self._compiled) > _KEPT_PROGRAMS:
                del self._compiled[next(iter(self._compiled))]
            return program

    def _compile(
        self, strategy: Strategy, request: SearchRequest, shape: tuple[int, ...]
    ) -> _Program:
        blank = replicate(Prompts.blank(shape[0], (shape[1], shape[2])), self._mesh)
        static = self._model.padding, self._model.window, self._mesh
        options = None if tuning().polish_search else _UNPOLISHED
        with elapsed(f"compiling {strategy.name}"), _naming_the_file(strategy):
            compiled = _search.lower((self._stepper, request), blank, *static).compile(options)
        return _Program(compiled, working_bytes(compiled))


@contextmanager
def _naming_the_file(strategy: Strategy) -> Iterator[None]:
    """A mistake in the code of `FILE.py:NAME` gets one message, with the line that it came from."""
    try:
        yield
    except Exception as error:
        if not strategy.source:
            raise
        file = strategy.source.partition(":")[0]
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {one.lineno}" for one in frames if Path(one.filename).name == file]
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise JaxdialError(f"{file}{''.join(lines[-1:])}: {cause}") from error


@partial(jax.jit, static_argnames=("padding", "window", "mesh"))
def _search(
    arrays: tuple[Any, SearchRequest], batch: Prompts, padding: int, window: int | None, mesh: Mesh
) -> SearchResult:
    def search_own(arrays: tuple[Any, SearchRequest], batch: Prompts) -> SearchResult:
        model, request = arrays
        contexts, repeats, fed = batch
        prompts = jnp.where(contexts == padding, NO_TOKEN, contexts)
        seeds, sizes = _fingerprints(contexts) + repeats * _SEED_STEP, tuning().step_sizes
        if fed.shape[1]:
            model, contexts = Prefilled(model), (contexts, fed)
            prompts = jnp.hstack([prompts, fed[:, 1:]])
            seeds += _fingerprints(jnp.where(fed == NO_TOKEN, 0, fed)[:, 1:])
        found: SearchResult = run(model, contexts, request, seeds, prompts, window, sizes)
        return found

    return on_each_device(search_own, mesh, arrays, batch)


def _fingerprints(contexts: Array) -> Array:
    """A hash of each context, for sampling. Padding is at most 0, and adds nothing to it."""
    factors = np.random.RandomState(0).randint(2**32, size=contexts.shape[1], dtype=np.uint32)
    return (contexts.clip(0).astype(np.uint32) * factors).sum(axis=1, dtype=np.uint32)
