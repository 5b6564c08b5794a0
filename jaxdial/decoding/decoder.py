"""The search and the scorer at the level of text: token ids in, checked replies out."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial import __version__
from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import Candidate, Reply
from jaxdial.decoding.selection import BY_SCORE, Selector
from jaxdial.models.batching import Pair, length_batches, pad, rows_for
from jaxdial.models.loading import DialogueModel, open_model
from jaxdial.models.settings import PRECISIONS
from jaxdial.search import SearchResult, Strategy, search
from jaxdial.search.constraints import SpecialTokens
from jaxdial.support.devices import on_each_device, one_device, replicate
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike
from jaxdial.support.progress import elapsed
from jaxdial.support.tuning import tuning

# A second batch fills the cores while the first is in a serial part. Several devices must meet
# in the same order, so they take one at a time.
_BATCHES_IN_FLIGHT = 2
_NOT_A_NUMBER = "The model yields NaN. Its weights are damaged: restore them or train it again."


def load_decoder(
    name: PathLike | None, precision: str, mesh: Mesh | None = None, relative_to: Path = Path()
) -> "Decoder":
    return Decoder(open_model(name, relative_to), precision, mesh or one_device())


class Decoder:
    """A model at one precision, on the devices of `mesh`."""

    def __init__(self, model: DialogueModel, precision: str, mesh: Mesh) -> None:
        if precision not in PRECISIONS:
            raise JaxdialError(f"precision must be one of {', '.join(PRECISIONS)}: {precision!r}")
        self.model, self.precision, self.mesh = model, precision, mesh
        self.stepper = model.stepper(precision, mesh)
        self._programs: dict[tuple[Strategy, int, int], Callable[..., SearchResult]] = {}
        self._compiling = threading.Lock()

    def batch_rows(self, strategy: Strategy, contexts: int, batch_size: int | None) -> int:
        """How many of `contexts` to search at once: about `batch_size`, if it is given."""
        if batch_size is None:
            fitting = tuning().hypotheses_per_batch // strategy.to_rules().hypotheses
            batch_size = min(self.model.largest_batch, max(1, fitting)) * self.mesh.size
        if batch_size < 1:
            raise JaxdialError(f"batch_size must be at least 1, not {batch_size}.")
        return rows_for(contexts, batch_size, self.mesh.size)

    def signature(self, strategies: Sequence[Strategy], selector: Selector = BY_SCORE) -> str:
        """One line that names everything behind a reported number."""
        searches = [
            f"{strategy.name}:"
            + ",".join(f"{name}={value}" for name, value in asdict(strategy).items())
            for strategy in strategies
        ]
        if selector != BY_SCORE:
            searches.append(f"select:{selector.label}")
        about = f"model:{self.model.digest}|max_context:{self.model.max_context}"
        return "|".join([f"jaxdial:{__version__}", about, f"precision:{self.precision}", *searches])

    def answer(
        self,
        contexts: Sequence[Context],
        strategy: Strategy,
        rows: int,
        selector: Selector = BY_SCORE,
    ) -> list[Reply]:
        replies = self.search(self.encode(contexts, strategy), strategy, rows)
        return selector.select(contexts, replies, self.priors)

    def priors(self, texts: list[str]) -> list[float]:
        """log p(text | empty context) of each."""
        return self.score([self.pair(Context((), ()), text) for text in texts]).tolist()

    def encode(self, contexts: Sequence[Context], strategy: Strategy) -> list[list[int]]:
        room = strategy.to_rules().max_length
        return [self.model.encode_context(context, room) for context in contexts]

    def pair(self, context: Context, reply: str) -> Pair:
        tokens = self.model.encode_reply(reply)
        return Pair(self.model.encode_context(context, len(tokens)), tokens)

    def search(
        self,
        contexts: Sequence[list[int]],
        strategy: Strategy,
        rows: int,
        on_progress: Callable[[int], object] = lambda count: None,
    ) -> list[Reply]:
        """A reply to each context, searched for in batches of `rows` contexts of like length."""

        def run(indices: list[int]) -> SearchResult:
            chosen = [contexts[index] for index in indices]
            # Copies fill a short batch, since they add no steps.
            chosen += chosen[:1] * (rows - len(chosen))
            padded = pad(chosen, rows, self.model.width(max(map(len, chosen))), self.model.padding)
            program = self._program(strategy, *padded.shape)
            return jax.device_get(program(self.stepper, replicate(padded, self.mesh)))

        batches = length_batches([len(context) for context in contexts], rows)
        replies: dict[int, Reply] = {}
        pool = ThreadPoolExecutor(_BATCHES_IN_FLIGHT if self.mesh.size == 1 else 1)
        try:
            for indices, found in zip(batches, pool.map(run, batches), strict=True):
                replies.update(
                    (index, self._reply(found, row)) for row, index in enumerate(indices)
                )
                on_progress(len(indices))
        finally:
            pool.shutdown(cancel_futures=True)
        return [replies[index] for index in range(len(contexts))]

    def prepare(self, contexts: Sequence[list[int]], strategy: Strategy, rows: int) -> None:
        """Compile now for the shapes that these contexts have."""
        for width in {self.model.width(len(context)) for context in contexts}:
            self._program(strategy, rows, width)

    def _program(self, strategy: Strategy, rows: int, width: int) -> Callable[..., SearchResult]:
        if (key := (strategy, rows, width)) not in self._programs:
            blank = replicate(np.zeros((rows, width), np.int32), self.mesh)
            # Whoever gets the lock second finds the program in JAX's own cache.
            with self._compiling, elapsed(f"compiling {strategy.name}"):
                traced = _search.lower(self.stepper, blank, strategy, self.model.special, self.mesh)
                self._programs[key] = traced.compile()
        return self._programs[key]

    def score(self, pairs: Sequence[Pair]) -> NDArray[np.float64]:
        log_probs = self.model.score(self.stepper, pairs, self.mesh)
        if np.isnan(log_probs).any():
            raise JaxdialError(_NOT_A_NUMBER)
        return log_probs

    def _reply(self, found: SearchResult, row: int) -> Reply:
        if found.saw_nan[row]:
            raise JaxdialError(_NOT_A_NUMBER)
        fields = (found.tokens, found.lengths, found.log_probs, found.scores)
        valid = (field[row][found.valid[row]].tolist() for field in fields)
        by_text: dict[str, Candidate] = {}
        for ids, length, log_prob, score in zip(*valid, strict=True):
            # Other tokens, or another end token, can spell the same reply. The best one stays.
            text = self.model.decode(ids[:length])
            by_text.setdefault(text, Candidate(text, log_prob, score, length == len(ids)))
        candidates = tuple(by_text.values())
        return Reply(candidates[0].text if candidates else "", candidates)


@partial(jax.jit, static_argnames=("strategy", "special", "mesh"))
def _search(
    model: Any, contexts: Array, strategy: Strategy, special: SpecialTokens, mesh: Mesh
) -> SearchResult:
    def run(model: Any, contexts: Array) -> SearchResult:
        return search(model, contexts, strategy, **special._asdict(), seeds=_fingerprints(contexts))

    return on_each_device(run, mesh, model, contexts)


def _fingerprints(contexts: Array) -> Array:
    """A hash of each context, for sampling. Padding is at most 0, and adds nothing to it."""
    factors = np.random.RandomState(0).randint(2**32, size=contexts.shape[1], dtype=np.uint32)
    return (contexts.clip(0).astype(np.uint32) * factors).sum(axis=1, dtype=np.uint32)
