"""The search and the scorer at the level of text: token ids in, checked replies out."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial import __version__
from jaxdial.batching import Pair, length_batches, pad, padded_size, rows_for
from jaxdial.devices import on_each_device, one_device, replicate
from jaxdial.dialogue import Context
from jaxdial.errors import JaxdialError
from jaxdial.files import PathLike
from jaxdial.model_folder import BUNDLED, TrainedModel, load_model
from jaxdial.models.inference import Stepper
from jaxdial.models.scoring import reply_log_probs
from jaxdial.search import SearchResult, Strategy, search
from jaxdial.settings import PRECISIONS
from jaxdial.text import END, NEVER_IN_A_REPLY, START

# A batch runs until its slowest context ends, so on a CPU small ones waste least.
_CPU_HYPOTHESES, _ACCELERATOR_HYPOTHESES = 160, 4800
_MAX_DEFAULT_BATCH = 64
_SMALLEST_WIDTH = 128
# A second batch fills the cores while the first is in a serial part. Several devices must meet
# in the same order, so they take one at a time.
_BATCHES_IN_FLIGHT = 2
_NOT_A_NUMBER = "The model yields NaN. Its weights are damaged: restore them or train it again."


@dataclass(frozen=True)
class Candidate:
    """`log_prob` includes the end token. `truncated` marks a reply cut off at `max_length`."""

    text: str
    log_prob: float
    score: float
    truncated: bool


@dataclass(frozen=True)
class Reply:
    """The selected `text`, and all candidates, best first. With no candidate the text is empty."""

    text: str
    candidates: tuple[Candidate, ...]

    @property
    def chosen(self) -> Candidate | None:
        """The candidate that `text` is."""
        return next((one for one in self.candidates if one.text == self.text), None)


def load_decoder(
    name: PathLike | None, precision: str, mesh: Mesh | None = None, relative_to: Path = Path()
) -> "Decoder":
    folder = BUNDLED if name is None else relative_to / Path(name).expanduser()
    return Decoder(load_model(folder), precision, mesh or one_device())


class Decoder:
    """A trained model at one precision, on the devices of `mesh`."""

    def __init__(self, model: TrainedModel, precision: str, mesh: Mesh) -> None:
        if precision not in PRECISIONS:
            raise JaxdialError(f"precision must be one of {', '.join(PRECISIONS)}: {precision!r}")
        self.model, self.precision, self.mesh = model, precision, mesh
        self.stepper = Stepper.of(replicate(model.network, mesh), precision)

    def batch_rows(self, strategy: Strategy, contexts: int, batch_size: int | None) -> int:
        """How many of `contexts` to search at once: about `batch_size`, if it is given."""
        if batch_size is None:
            budget = _CPU_HYPOTHESES if jax.default_backend() == "cpu" else _ACCELERATOR_HYPOTHESES
            each = min(_MAX_DEFAULT_BATCH, max(1, budget // strategy._rules().hypotheses))
            batch_size = each * self.mesh.size
        if batch_size < 1:
            raise JaxdialError(f"batch_size must be at least 1, not {batch_size}.")
        return rows_for(contexts, batch_size, self.mesh.size)

    def width(self, context: list[int]) -> int:
        """The padded length. Short contexts share one, as compiling costs more than padding."""
        return min(padded_size(len(context), _SMALLEST_WIDTH), self.model.settings.max_context)

    def signature(self, strategies: Sequence[Strategy]) -> str:
        """One line that names everything behind a reported number."""
        searches = [
            f"{strategy.name}:"
            + ",".join(f"{name}={value}" for name, value in asdict(strategy).items())
            for strategy in strategies
        ]
        about = f"model:{self.model.digest}|max_context:{self.model.max_context}"
        return "|".join([f"jaxdial:{__version__}", about, f"precision:{self.precision}", *searches])

    def answer(self, contexts: Sequence[Context], strategy: Strategy, rows: int) -> list[Reply]:
        return self.search([self.model.encode_context(c) for c in contexts], strategy, rows)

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
            padded = pad(chosen, rows, max(map(self.width, chosen)))
            found = _search(self.stepper, replicate(padded, self.mesh), strategy, self.mesh)
            return jax.device_get(found)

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

    def score(self, pairs: Sequence[Pair]) -> NDArray[np.float64]:
        log_probs = reply_log_probs(self.stepper, pairs, self.mesh)
        if np.isnan(log_probs).any():
            raise JaxdialError(_NOT_A_NUMBER)
        return log_probs

    def _reply(self, found: SearchResult, row: int) -> Reply:
        if found.saw_nan[row]:
            raise JaxdialError(_NOT_A_NUMBER)
        fields = (found.tokens, found.lengths, found.log_probs, found.scores)
        valid = (field[row][found.valid[row]].tolist() for field in fields)
        candidates = tuple(
            Candidate(self.model.vocabulary.decode(ids[:n]), log_prob, score, n == len(ids))
            for ids, n, log_prob, score in zip(*valid, strict=True)
        )
        return Reply(candidates[0].text if candidates else "", candidates)


@partial(jax.jit, static_argnames=("strategy", "mesh"))
def _search(model: Stepper, contexts: Array, strategy: Strategy, mesh: Mesh) -> SearchResult:
    run = partial(search, strategy=strategy, bos=START, eos=END, banned=NEVER_IN_A_REPLY)
    return on_each_device(run, mesh, model, contexts)
