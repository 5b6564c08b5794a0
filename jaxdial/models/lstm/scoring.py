"""The encoder-decoder's log-probabilities of whole replies, and its perplexity."""

import math
from collections.abc import Sequence

import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial.conversation.text import PAD, START
from jaxdial.models.batching import Pair, padded_size
from jaxdial.models.lstm.inference import Stepper
from jaxdial.models.stepwise import Feeding, stepwise_log_probs

# A diverging run can pass the largest exponent that a float holds.
MAX_LOSS = 700

_FEEDING = Feeding(START, PAD, padded_size, rows_per_device=64)


def reply_log_probs(model: Stepper, pairs: Sequence[Pair], mesh: Mesh) -> NDArray[np.float64]:
    """log p(reply | context) of each pair, the end token included."""
    return stepwise_log_probs(model, pairs, mesh, _FEEDING)


def mean_loss(model: Stepper, pairs: Sequence[Pair], mesh: Mesh) -> float:
    """Negative log-likelihood per reply token, with end tokens and unknown words counted."""
    return float(-reply_log_probs(model, pairs, mesh).sum() / sum(len(p.reply) for p in pairs))


def perplexity(loss: float) -> float:
    return math.exp(min(loss, MAX_LOSS))
