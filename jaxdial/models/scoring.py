"""Teacher-forced log-probabilities of whole replies."""

import math
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxdial.batching import Batch, Pair, collate, length_batches, padded_size
from jaxdial.errors import JaxdialError
from jaxdial.models.seq2seq import Dropout, Seq2Seq

_MAX_ROWS = 64
# Bounds one batch's logits, and with them the longest reply that can be scored.
_MAX_REPLY_TOKENS = 8192


@jax.jit
def _target_log_probs(model: Seq2Seq, batch: Batch) -> Array:
    return model.target_log_probs(batch, Dropout())


def require_scorable(pairs: Sequence[Pair]) -> None:
    longest = max((len(pair.reply) for pair in pairs), default=0)
    if longest > _MAX_REPLY_TOKENS:
        raise JaxdialError(
            f"A reply to be scored has {longest:,} tokens, and the limit is "
            f"{_MAX_REPLY_TOKENS:,}. Shorten or remove it."
        )


def reply_log_probs(model: Seq2Seq, pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """log p(reply | context) of each pair, the end token included."""
    require_scorable(pairs)
    totals = np.zeros(len(pairs))
    rows = min(_MAX_ROWS, padded_size(len(pairs), smallest=1, per_doubling=1))
    for indices in length_batches([len(pair.context) for pair in pairs], rows):
        longest = max(len(pairs[index].reply) for index in indices)
        fitting = min(rows, _MAX_REPLY_TOKENS // padded_size(longest))
        for start in range(0, len(indices), fitting):
            part = indices[start : start + fitting]
            batch = collate([pairs[index] for index in part], fitting)
            per_token = np.asarray(_target_log_probs(model, batch))
            totals[part] = np.bincount(batch.rows, per_token, fitting)[: len(part)]
    return totals


def mean_loss(model: Seq2Seq, pairs: Sequence[Pair]) -> float:
    """Negative log-likelihood per reply token, with end tokens and unknown words counted."""
    return float(-reply_log_probs(model, pairs).sum() / sum(len(pair.reply) for pair in pairs))


def perplexity(loss: float) -> float:
    # A diverging run can pass the largest exponent that a float holds.
    return math.exp(min(loss, 700))
