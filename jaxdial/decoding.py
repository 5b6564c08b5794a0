"""The search and the scorer at the level of text: token ids in, checked replies out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import NDArray

from jaxdial.batching import Pair, Tokens, length_batches, pad, padded_size
from jaxdial.errors import JaxdialError
from jaxdial.model_folder import TrainedModel
from jaxdial.models.scoring import reply_log_probs
from jaxdial.search import Strategy, search
from jaxdial.text import END, NEVER_IN_A_REPLY, START

# A batch runs until its slowest context ends, so on a CPU small ones waste least.
_CPU_HYPOTHESES, _ACCELERATOR_HYPOTHESES = 160, 4800
_MAX_DEFAULT_BATCH = 64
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


def batch_rows(strategy: Strategy, contexts: int, batch_size: int | None) -> int:
    """How many of `contexts` to search at once: `batch_size` at most, if it is given."""
    if batch_size is None:
        budget = _CPU_HYPOTHESES if jax.default_backend() == "cpu" else _ACCELERATOR_HYPOTHESES
        batch_size = min(_MAX_DEFAULT_BATCH, max(1, budget // strategy._rules().hypotheses))
    if batch_size < 1:
        raise JaxdialError(f"batch_size must be at least 1, not {batch_size}.")
    return min(batch_size, padded_size(contexts, smallest=1, per_doubling=1))


def context_batches(contexts: Sequence[list[int]], rows: int) -> Iterator[tuple[list[int], Tokens]]:
    """(indices, padded contexts [rows, S]). Copies fill a short batch, as they add no steps."""
    for indices in length_batches([len(context) for context in contexts], rows):
        chosen = [contexts[index] for index in indices]
        chosen += chosen[:1] * (rows - len(chosen))
        yield indices, pad(chosen, rows, padded_size(max(map(len, chosen))))


def search_replies(model: TrainedModel, contexts: Tokens, strategy: Strategy) -> list[Reply]:
    found = jax.device_get(
        search(model.network, contexts, strategy, bos=START, eos=END, banned=NEVER_IN_A_REPLY)
    )
    if found.saw_nan.any():
        raise JaxdialError(_NOT_A_NUMBER)

    def candidate(row: int, rank: int) -> Candidate:
        length = int(found.lengths[row, rank])
        return Candidate(
            model.vocabulary.decode(found.tokens[row, rank, :length].tolist()),
            float(found.log_probs[row, rank]),
            float(found.scores[row, rank]),
            truncated=length == found.tokens.shape[-1],
        )

    replies = []
    for row, count in enumerate(found.valid.sum(axis=1)):
        candidates = tuple(candidate(row, rank) for rank in range(count))
        replies.append(Reply(candidates[0].text if candidates else "", candidates))
    return replies


def score_replies(model: TrainedModel, pairs: Sequence[Pair]) -> NDArray[np.float64]:
    log_probs = reply_log_probs(model.network, pairs)
    if np.isnan(log_probs).any():
        raise JaxdialError(_NOT_A_NUMBER)
    return log_probs
