"""The effects of items, which make intervals speak for new prompts. For system i and item k:

    P_k ~ N(0, item²)      U_ik ~ N(0, interaction²)

P is how hard a prompt is for all systems, and cancels in a comparison. U is how well it suits one
system. However many ratings a study has, its K prompts leave a system's quality uncertain by
interaction / √K. A cell is a system on an item.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.ops import segment_sum

from jaxdial.calibration.models.effects import INFORMATION, normal_effects
from jaxdial.calibration.models.evidence import Floats
from jaxdial.calibration.sampling.sampler import Guess, free_coordinates
from jaxdial.ratings.values import Indices

# The names of the two spreads, as sites and in a result.
ITEM, INTERACTION = "item", "interaction"
_SPREAD_PRIOR = 1.5  # in logits


class ItemCells(NamedTuple):
    """The cells that have ratings, in order of system."""

    system: Any  # [cells]
    item: Any  # [cells]
    counts: Floats  # [cells] their ratings
    per_system: Floats  # [systems]
    per_item: Floats  # [items]


class Items(NamedTuple):
    """Where each row of a logistic model's data finds its item effects."""

    cells: ItemCells
    item: Any  # [rows]
    cell: Any | None  # [rows], or None if no cell has two ratings: U is then part of the noise


class ItemEffects(NamedTuple):
    """One draw of P and U, in logits. The caller moves both levels into other terms."""

    offsets: Array  # [rows] P + U, less each system's level
    level: Array  # the common part of P
    system_levels: Array | float  # [systems] the common part of each system's U


def item_cells(
    system: Indices, item: Indices, weights: Floats | None = None
) -> tuple[ItemCells, Any]:
    """Group ratings into cells.

    Args:
        system: [ratings] each rating's system.
        item: [ratings] its item.
        weights: [ratings] how many ratings each counts for, if not one.

    Returns:
        The cells, and [ratings] the cell of each rating.
    """
    cells, cell = np.unique(np.stack([system, item]), axis=1, return_inverse=True)
    counts = (np.bincount(group, weights).astype(float) for group in (cell, system, item))
    cell_system, cell_item = cells.astype(np.int32)
    return ItemCells(cell_system, cell_item, *counts), cell.astype(np.int32)


def items_of_rows(system: Indices, item: Indices, repeats: Floats) -> tuple[Items, Guess]:
    """Prepare `item_effects` for rows of `repeats` ratings each, with its part of the guess."""
    cells, cell = item_cells(system, item, repeats)
    guess: Guess = {
        "_P": (np.zeros_like(cells.per_item), 1.0),
        ITEM: (-0.5, 2 * (len(cells.per_item) + 8) ** -0.5),
    }
    if cells.counts.max() == 1:
        return Items(cells, item, None), guess
    return Items(cells, item, cell), guess | interaction_guess(cells)


def interaction_guess(cells: ItemCells) -> Guess:
    """The entries of `Problem.guess` that go with `interactions`."""
    width = 3 * (len(cells.counts) + 20) ** -0.5
    return {"_U": (np.zeros_like(cells.counts), 1.0), INTERACTION: (-0.5, width)}


def item_effects(items: Items) -> ItemEffects:
    """Sample P and U and their spreads, inside a NumPyro model."""
    spread = numpyro.sample(ITEM, dist.HalfNormal(_SPREAD_PRIOR))
    difficulty = normal_effects("P", spread, items.cells.per_item)
    offsets = difficulty.values[items.item]
    if items.cell is None:
        return ItemEffects(offsets, difficulty.level, 0.0)
    _, deviations, levels = interactions(items.cells)
    return ItemEffects(offsets + deviations[items.cell], difficulty.level, levels)


def interactions(cells: ItemCells) -> tuple[Array, Array, Array]:
    """Sample U and its spread, inside a NumPyro model.

    The coordinates are those of `normal_effects`, with a common level for each system.

    Returns:
        The spread, [cells] U less its system's level, and [systems] those levels.
    """

    def by_system(values: Array) -> Array:
        return segment_sum(values, cells.system, len(cells.per_system), indices_are_sorted=True)

    spread = numpyro.sample(INTERACTION, dist.HalfNormal(_SPREAD_PRIOR))
    precisions = 1 / spread**2 + INFORMATION * cells.counts
    inverse_widths, norms = jnp.sqrt(precisions), jnp.sqrt(by_system(precisions))
    free = free_coordinates("_U", len(cells.counts))
    common = by_system(free * inverse_widths) / norms
    level_spreads = spread / jnp.sqrt(by_system(jnp.ones(len(cells.counts))))
    deviations = free / inverse_widths - (common / norms)[cells.system]
    levels = common * level_spreads
    log_jacobian = jnp.log(level_spreads * norms).sum() - jnp.log(inverse_widths).sum()
    log_prior = dist.Normal(0, spread).log_prob(deviations + levels[cells.system]).sum()
    numpyro.factor("prior of U", log_prior + log_jacobian)
    return spread, deviations, levels


def item_spreads(draws: dict[str, Floats]) -> dict[str, Floats]:
    """The draws of those of the two spreads that a model has."""
    return {name: draws[name] for name in (ITEM, INTERACTION) if name in draws}
