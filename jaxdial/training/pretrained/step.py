"""The compiled programs of fine-tuning: one step, and the loss of a batch.

Each device takes its share of a batch's rows, one after another. So the memory is that of one row,
however large the batch is.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from jaxdial.models.transformers.architecture import Architecture
from jaxdial.training.pretrained.network import TrainableTransformer
from jaxdial.training.pretrained.packing import NO_TARGET, Packed
from jaxdial.training.pretrained.weights import assemble, is_matrix
from jaxdial.training.settings import TrainingSettings, TuningSettings
from jaxdial.training.update import TrainState, Weights, apply_gradient


class TuningPlan(NamedTuple):
    """What the programs are compiled for."""

    shape: Architecture
    tuning: TuningSettings
    training: TrainingSettings
    mesh: Mesh

    def network(self, weights: Weights) -> TrainableTransformer:
        """The network that has these weights, frozen and trained."""
        return assemble(self.shape, self.tuning, self.training.precision, weights)


@partial(jax.jit, static_argnames="plan", donate_argnames="state")
def tuning_step(
    state: TrainState, frozen: Weights, step: Array, batch: Packed, plan: TuningPlan
) -> tuple[TrainState, Array]:
    """Update the trained weights on one batch.

    Args:
        state: The state before the step. Its arrays are donated, and cannot be used afterwards.
        frozen: The weights that are not trained.
        step: The number of earlier steps, int32 [].
        batch: Packed rows, equally many for each device.
        plan: The architecture, the settings and the devices.

    Returns:
        The next state, and the loss per token, float32 []. It is NaN if the gradient is not finite.
    """
    loss, gradient = loss_and_gradient(state.weights, frozen, batch, plan)
    finite = jnp.isfinite(optax.tree.norm(gradient))
    matrices = {name: is_matrix(name) for name in gradient}
    state = apply_gradient(state, gradient, step, plan.training, matrices)
    return state, jnp.where(finite, loss, jnp.nan)


def loss_and_gradient(
    weights: Weights, frozen: Weights, batch: Packed, plan: TuningPlan
) -> tuple[Array, Weights]:
    """The loss per target of `batch`, and its gradient with respect to `weights`."""

    def of_row(given: tuple[Weights, Weights, Array], row: Packed) -> tuple[Array, Weights]:
        weights, frozen, targets = given

        def share_of_loss(weights: Weights) -> Array:
            return plan.network(frozen | weights).loss(row) / targets

        return jax.value_and_grad(share_of_loss)(weights)

    targets = jnp.sum(batch.targets != NO_TARGET)
    return _sum_over_rows(of_row, (weights, frozen, targets), batch, plan.mesh)


@partial(jax.jit, static_argnames="plan")
def summed_loss(weights: Weights, batch: Packed, plan: TuningPlan) -> Array:
    """The loss of all targets in `batch`, float32 []. `weights` holds the frozen ones too."""

    def of_row(weights: Weights, row: Packed) -> Array:
        return plan.network(weights).loss(row)

    return _sum_over_rows(of_row, weights, batch, plan.mesh)


def _sum_over_rows(of_row: Callable[..., Any], given: Any, batch: Packed, mesh: Mesh) -> Any:
    def on_one_device(given: Any, rows: Packed) -> Any:
        def add(total: Any, row: Packed) -> tuple[Any, None]:
            return optax.tree.add(total, of_row(given, row)), None

        first = jax.tree.map(lambda part: part[0], rows)
        if len(rows.tokens) == 1:  # which needs no second copy of the gradient
            return jax.lax.psum(of_row(given, first), mesh.axis_names)
        blank = optax.tree.zeros_like(jax.eval_shape(of_row, given, first))
        return jax.lax.psum(jax.lax.scan(add, blank, rows)[0], mesh.axis_names)

    whole, by_row = PartitionSpec(), PartitionSpec(*mesh.axis_names)
    shared = jax.shard_map(
        on_one_device, mesh=mesh, in_specs=(whole, by_row), out_specs=whole, check_vma=False
    )
    return shared(given, batch)
