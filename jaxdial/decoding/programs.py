"""The search as compiled programs over padded prompts, checked against the memory there is."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxdial.models.batching import Tokens
from jaxdial.models.loading import DialogueModel
from jaxdial.search import SearchResult, Strategy
from jaxdial.search.constraints import NO_TOKEN, SpecialTokens
from jaxdial.search.engine import run_rules
from jaxdial.search.rules import Rules
from jaxdial.search.steering import Steering
from jaxdial.support.devices import on_each_device, replicate
from jaxdial.support.errors import JaxdialError
from jaxdial.support.memory import free_bytes, working_bytes
from jaxdial.support.progress import elapsed
from jaxdial.support.settings import flag_name
from jaxdial.support.tuning import tuning

# A second batch fills the cores while the first is in a serial part.
_BATCHES_IN_FLIGHT = 2
# The settings that multiply the memory.
_SIZES = ("iterations", "groups", "samples", "beam_size", "n_best", "max_length")
_UNPOLISHED: dict[str, Any] = {"xla_backend_optimization_level": 0}


class _Program(NamedTuple):
    run: Callable[..., SearchResult]
    working_bytes: int  # kept, since asking for it takes milliseconds


class Programs:
    """One strategy and its steering on one model, compiled for each shape when that is needed."""

    def __init__(
        self,
        model: DialogueModel,
        stepper: Any,
        strategy: Strategy,
        steering: Steering,
        mesh: Mesh,
    ) -> None:
        self._strategy, self._mesh = strategy, mesh
        self._arrays = stepper, replicate(steering, mesh)
        self._static = strategy.to_rules(), model.special, model.padding, model.window, mesh
        self._compiled: dict[tuple[int, ...], _Program] = {}
        self._compiling = threading.Lock()

    def run(self, prompts: Tokens) -> SearchResult:
        """Search padded `prompts` [B, S], and bring the result to the host."""
        program = self._program(prompts.shape).run
        return jax.device_get(program(self._arrays, replicate(prompts, self._mesh)))

    def prepare(self, rows: int, widths: set[int]) -> int:
        """Compile for these shapes, and say how many batches may run at once."""
        # The widest first, so that what cannot fit is refused before the others are compiled.
        needs = (self._require_room(rows, width) for width in sorted(widths, reverse=True))
        room = min(needs, default=1)
        # Several devices must meet in the same order, so they take one batch at a time.
        return min(room, _BATCHES_IN_FLIGHT) if self._mesh.size == 1 else 1

    def _require_room(self, rows: int, width: int) -> int:
        """How many batches of this shape the free memory holds, which must be at least one."""
        devices = self._mesh.local_devices
        needed = max(1, self._program((rows, width)).working_bytes)
        if devices[0].platform == "cpu":  # whose devices share one memory
            needed *= len(devices)
        free = free_bytes(devices[0])
        if needed <= free:
            return free // needed
        sizes = {"batch_size": rows // self._mesh.size} | self._strategy.settings
        to_lower = [
            f"{flag_name(name)} (now {rows if name == 'batch_size' else sizes[name]:,})"
            for name in ("batch_size", *_SIZES)
            if sizes.get(name, 1) > 1
        ]
        raise JaxdialError(
            f"{self._strategy.name} would need {needed / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB are free. Lower {' or '.join(to_lower)}."
        )

    def _program(self, shape: tuple[int, ...]) -> _Program:
        with self._compiling:
            if shape not in self._compiled:
                blank = replicate(np.zeros(shape, np.int32), self._mesh)
                options = None if tuning().polish_search else _UNPOLISHED
                with elapsed(f"compiling {self._strategy.name}"):
                    compiled = _search.lower(self._arrays, blank, *self._static).compile(options)
                self._compiled[shape] = _Program(compiled, working_bytes(compiled))
            return self._compiled[shape]


@partial(jax.jit, static_argnames=("rules", "special", "padding", "window", "mesh"))
def _search(
    arrays: tuple[Any, Steering],
    contexts: Array,
    rules: Rules,
    special: SpecialTokens,
    padding: int,
    window: int | None,
    mesh: Mesh,
) -> SearchResult:
    def run(arrays: tuple[Any, Steering], contexts: Array) -> SearchResult:
        model, steering = arrays
        prompts = jnp.where(contexts == padding, NO_TOKEN, contexts)
        seeds = _fingerprints(contexts)
        sizes = tuning().step_sizes
        return run_rules(model, contexts, rules, special, steering, seeds, prompts, window, sizes)

    return on_each_device(run, mesh, arrays, contexts)


def _fingerprints(contexts: Array) -> Array:
    """A hash of each context, for sampling. Padding is at most 0, and adds nothing to it."""
    factors = np.random.RandomState(0).randint(2**32, size=contexts.shape[1], dtype=np.uint32)
    return (contexts.clip(0).astype(np.uint32) * factors).sum(axis=1, dtype=np.uint32)
