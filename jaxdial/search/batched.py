"""Branches and loops in code for one context, which stay such when it is mapped over a batch."""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax import Array
from jax.custom_batching import custom_vmap

Tree = TypeVar("Tree")


@custom_vmap
def batch_max(value: Array) -> Array:
    """Under `vmap`, the largest value in the batch, the same for all. Elsewhere, the value."""
    return value


@batch_max.def_vmap
def _max_over_batch(size: int, mapped: list[bool], values: Array) -> tuple[Array, bool]:
    return batch_max(values.max(axis=0, initial=0)), False


def if_any(needed: Array, full: Callable[[], Tree], shortcut: Callable[[], Tree]) -> Tree:
    """`full()` if any context of the batch has `needed` it, and otherwise `shortcut()`.

    Where it is not needed, `full` must give what `shortcut` does. A plain `cond` under `vmap`
    would compute both.
    """
    result: Tree = jax.lax.cond(batch_max(needed), full, shortcut)
    return result
