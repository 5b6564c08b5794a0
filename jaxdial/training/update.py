"""The optimiser, which all models share, and the LSTM's compiled training step."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh

from jaxdial.conversation.text import PAD
from jaxdial.models.lstm.network import Dropout
from jaxdial.models.lstm.settings import ModelSettings
from jaxdial.models.lstm.text import Batch
from jaxdial.models.lstm.weights import assemble
from jaxdial.support.devices import keep_whole
from jaxdial.training.settings import TrainingSettings

Weights = dict[str, Array]

_FINAL_RATE_FRACTION = 0.02


class TrainState(NamedTuple):
    """With the step number, all that a run carries from one step to the next."""

    weights: Weights
    first_moment: Weights
    second_moment: Weights
    average: Weights  # empty when averaging is off

    @classmethod
    def fresh(cls, weights: Weights, averaged: bool) -> "TrainState":
        """The state before the first step. `averaged` starts a moving average of `weights`."""
        average = jax.tree.map(jnp.copy, weights) if averaged else {}
        return cls(weights, optax.tree.zeros_like(weights), optax.tree.zeros_like(weights), average)

    @property
    def model_weights(self) -> Weights:
        """The weights to validate and to keep."""
        return self.average or self.weights


def learning_rate(settings: TrainingSettings, step: Array) -> Array:
    """The rate of the update that follows `step` earlier ones."""
    rate = settings.learning_rate * jnp.minimum(1, (step + 1) / max(settings.warmup_steps, 1))
    if settings.decay_steps:
        decay = optax.cosine_decay_schedule(1, settings.decay_steps, _FINAL_RATE_FRACTION)
        rate *= decay(jnp.maximum(step - settings.warmup_steps, 0))
    return rate


@partial(jax.jit, static_argnames=("shape", "settings", "mesh"), donate_argnames="state")
def train_step(
    state: TrainState,
    step: Array,
    batch: Batch,
    shape: ModelSettings,
    settings: TrainingSettings,
    mesh: Mesh,
) -> tuple[TrainState, Array]:
    """Update the weights on one batch.

    Args:
        state: The state before the step. Its arrays are donated, and cannot be used afterwards.
        step: The number of earlier steps, int32 []. It decides the rate and the dropout.
        batch: The padded contexts and replies, a row per example.
        shape: The network's shape.
        settings: The optimiser's settings and the dropout rates.
        mesh: The devices that share the rows.

    Returns:
        The next state, and the loss per token, float32 []. It is NaN if the gradient is not finite.
    """

    def loss_of(weights: Weights) -> Array:
        key = jax.random.fold_in(jax.random.key(settings.seed), step)
        rates = settings.input_dropout, settings.layer_dropout, settings.output_dropout
        network, dropout = assemble(shape, weights), Dropout(key, *rates)
        log_probs = network.target_log_probs(batch, dropout, mesh, settings.precision)
        return -log_probs.sum() / jnp.sum(batch.targets != PAD)

    loss, gradient = keep_whole(jax.value_and_grad(loss_of)(state.weights), mesh)
    finite = jnp.isfinite(optax.tree.norm(gradient))
    matrices = {name: weight.ndim > 1 for name, weight in state.weights.items()}
    state = apply_gradient(state, gradient, step, settings, matrices)
    return state, jnp.where(finite, loss, jnp.nan)


def apply_gradient(
    state: TrainState,
    gradient: Weights,
    step: Array,
    settings: TrainingSettings,
    matrices: dict[str, bool],
) -> TrainState:
    """One update by AdamW, after `step` earlier ones. Weight decay applies to the `matrices`."""
    optimizer = optax.chain(
        optax.clip_by_global_norm(settings.clip_norm),
        optax.adamw(
            learning_rate(settings, step), weight_decay=settings.weight_decay, mask=matrices
        ),
    )
    # The moments are held outside optax's nested state, so that checkpoints outlive its layout.
    moments = optax.tree.set(
        optimizer.init(state.weights), count=step, mu=state.first_moment, nu=state.second_moment
    )
    updates, moments = optimizer.update(gradient, moments, state.weights)
    weights = optax.apply_updates(state.weights, updates)
    # A short memory at first, so that the random start leaves no trace in the average.
    decay = jnp.minimum(settings.average_decay, (1 + step) / (10 + step))
    average = optax.incremental_update(weights, state.average, 1 - decay) if state.average else {}
    return TrainState(
        weights, optax.tree.get(moments, "mu"), optax.tree.get(moments, "nu"), average
    )
