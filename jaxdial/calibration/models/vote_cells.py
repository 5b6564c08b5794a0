"""What makes choices hang together: how well a prompt suits a system, and annotators' tastes.

    U_ik ~ N(0, interaction²) for system i on item k      T_ij ~ N(0, taste²) before annotator j

However many choices a study has, its K prompts leave a system's quality uncertain by
interaction / √K, and its J annotators by taste / √J. A cell is a system on an item, or before an
annotator.
"""

from typing import NamedTuple

import numpy as np

from jaxdial.ratings import Preferences
from jaxdial.ratings.judged_values import Floats
from jaxdial.ratings.values import Indices

INTERACTION, TASTE = "interaction", "taste"
# Each spread is ~ |N(0, ·²)|, in logits.
SPREAD_PRIORS = {INTERACTION: 1.5, TASTE: 0.75}


class VoteCells(NamedTuple):
    """The cells of one kind that have choices, in order of system."""

    system: Indices  # [cells]
    of_choice: Indices  # [2, choices] the cell on the left, and that on the right
    group: Indices  # [choices] the item or the annotator

    @classmethod
    def of(cls, choices: Preferences, group: Indices) -> "VoteCells":
        """Each system within each `group` [choices]."""
        size = group.max() + 1
        keys = np.stack([choices.left, choices.right]) * size + group
        used, cell = np.unique(keys, return_inverse=True)
        return cls(used // size, cell.reshape(2, -1), group)

    @classmethod
    def of_both(cls, choices: Preferences) -> "VoteCells":
        """Each system on each item, before each annotator."""
        assert choices.item is not None
        return cls.of(choices, choices.item * len(choices.annotator_names) + choices.annotator)


def cells_of(choices: Preferences) -> dict[str, VoteCells]:
    """The cells behind each spread. A kind whose cells never recur is part of the noise."""
    # One person's taste cannot be told from quality, so the result then speaks for that person.
    annotator = choices.annotator if len(choices.annotator_names) > 1 else None
    groups = {INTERACTION: choices.item, TASTE: annotator}
    cells = {
        name: VoteCells.of(choices, group) for name, group in groups.items() if group is not None
    }
    return {name: one for name, one in cells.items() if len(one.system) < one.of_choice.size}


def sum_by(group: Indices, values: Floats) -> Floats:
    """[groups] the sum of `values` in each `group`, against which they are broadcast."""
    return np.bincount(group.ravel(), np.broadcast_to(values, group.shape).ravel()).astype(float)
