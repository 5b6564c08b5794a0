"""Teacher-forced log-probabilities of whole replies, through the steps that the search takes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial.conversation.text import PAD, START
from jaxdial.models.batching import Pair, length_batches, pad, padded_size, rows_for
from jaxdial.models.lstm.inference import Stepper
from jaxdial.support.devices import on_each_device, replicate
from jaxdial.support.errors import JaxdialError

# A diverging run can pass the largest exponent that a float holds.
MAX_LOSS = 700

_ROWS_PER_DEVICE = 64
_MAX_REPLY_TOKENS = 8192


def require_scorable(pairs: Sequence[Pair]) -> None:
    longest = max((len(pair.reply) for pair in pairs), default=0)
    if longest > _MAX_REPLY_TOKENS:
        raise JaxdialError(
            f"A reply to be scored has {longest:,} tokens, and the limit is "
            f"{_MAX_REPLY_TOKENS:,}. Shorten or remove it."
        )


def reply_log_probs(model: Stepper, pairs: Sequence[Pair], mesh: Mesh) -> NDArray[np.float64]:
    """log p(reply | context) of each pair, the end token included."""
    require_scorable(pairs)
    totals = np.zeros(len(pairs))
    rows = rows_for(len(pairs), _ROWS_PER_DEVICE * mesh.size, mesh.size)
    # A batch takes as many steps as its longest reply.
    order = np.argsort([len(pair.reply) for pair in pairs], kind="stable")
    for places in length_batches([len(pairs[index].context) for index in order], rows):
        sides = zip(*(pairs[index] for index in order[places]), strict=True)
        batch = tuple(pad(side, rows, padded_size(max(map(len, side)))) for side in sides)
        with_filler = np.asarray(_score(model, replicate(batch, mesh), mesh))
        totals[order[places]] = with_filler[: len(places)]
    return totals


@partial(jax.jit, static_argnames="mesh")
def _score(model: Stepper, batch: tuple[Array, Array], mesh: Mesh) -> Array:
    return on_each_device(_force, mesh, model, batch)


def _force(model: Stepper, batch: tuple[Array, Array]) -> Array:
    """Contexts [B, S] and replies [B, T], both padded, to log-probabilities [B]."""
    contexts, replies = batch
    memory, states = jax.vmap(lambda context: model.start(context, replies.shape[1]))(contexts)

    def read(position: Array, carry: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
        states, previous, totals = carry
        logits, states = jax.vmap(model.step, (0, 0, 0, None))(memory, states, previous, position)
        tokens = replies[:, position]
        log_probs = logits[jnp.arange(len(tokens)), tokens] - jax.nn.logsumexp(logits, axis=-1)
        return states, tokens, totals + jnp.where(tokens != PAD, log_probs, 0)

    first = states, jnp.full(len(replies), START, jnp.int32), jnp.zeros(len(replies), jnp.float32)
    return jax.lax.fori_loop(0, (replies != PAD).sum(axis=1).max(), read, first)[2]


def mean_loss(model: Stepper, pairs: Sequence[Pair], mesh: Mesh) -> float:
    """Negative log-likelihood per reply token, with end tokens and unknown words counted."""
    return float(-reply_log_probs(model, pairs, mesh).sum() / sum(len(p.reply) for p in pairs))


def perplexity(loss: float) -> float:
    return math.exp(min(loss, MAX_LOSS))
