"""Which ratings share an effect: those of one annotator, of one prompt, of one conversation."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from jaxdial.calibration.models.mixed import Group, Layout, nestings, parents
from jaxdial.ratings import Ratings
from jaxdial.ratings.values import Indices

BIAS, ITEM, INTERACTION = "bias", "item", "interaction"
CONVERSATION, TASTE, IMPRESSION = "conversation", "taste", "impression"

# The dense system takes this many effects. The members of a group that does not fit are bundled.
MOST_DENSE_EFFECTS = 1500
_BUNDLES, _FEWEST_BUNDLES_PER_SYSTEM = 400, 3


def find_groups(ratings: Ratings, bias_means: sparse.csr_array | None) -> list[Group]:
    """The groups that the ratings can tell from the noise, and from each other.

    Args:
        ratings: The ratings, of which only who rated what counts.
        bias_means: The biases' `Group.means`.

    Returns:
        The groups. Of two that hold the same ratings, the first stands for both.
    """
    found: list[Group] = []
    for name, member in _candidates(ratings):
        group = Group(name, member, bias_means if name == BIAS else None)
        twins = (one.size == group.size and parents(group, one) is not None for one in found)
        if name == BIAS or (group.size < len(member) and not any(twins)):
            found.append(group)
    return found


def _candidates(ratings: Ratings) -> Iterator[tuple[str, Indices]]:
    several_annotators, chat = len(ratings.annotator_names) > 1, ratings.chat
    if several_annotators:
        yield BIAS, ratings.annotator
    if ratings.item is not None and ratings.item.any():
        yield ITEM, ratings.item
        yield INTERACTION, _cells(ratings.system, ratings.item)
    if chat is not None:
        yield CONVERSATION, chat
    if several_annotators:
        yield TASTE, _cells(ratings.system, ratings.annotator)
    if several_annotators and chat is not None:
        yield IMPRESSION, _cells(chat, ratings.annotator)


def _cells(first: Indices, second: Indices) -> Indices:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def lay_out(groups: Sequence[Group], system: Indices, fixed: int) -> Layout:
    """Integrate out the nesting with the most members, and fit the rest into the dense system.

    Args:
        groups: All groups of the model.
        system: [N] each rating's system.
        fixed: The number of fixed effects.

    Returns:
        The layout. Each annotator keeps a bias of their own.
    """
    needed = {one.name for one in groups if one.name == BIAS and one.size > MOST_DENSE_EFFECTS}
    allowed = (one for one in nestings(groups) if needed <= {group.name for group in one})
    nested = max(allowed, key=lambda one: sum(group.size for group in one))
    others = [group for group in groups if group.name not in {one.name for one in nested}]
    dense, room = [], MOST_DENSE_EFFECTS
    for group in sorted(others, key=lambda group: (group.name != BIAS, group.size)):
        dense.append(group if group.size <= max(room, _BUNDLES) else _bundled(group, system))
        room -= dense[-1].size
    return Layout(nested, dense, fixed)


def _bundled(group: Group, system: Indices) -> Group:
    """Deal the members into bundles, as one may take larger clusters for a standard error.

    The ratings of a bundle share one effect, with a loading that leaves their mean its variance.
    The rest of their members' effects joins the noise.
    """
    members = np.arange(group.size)
    owner = parents(group, Group("system", system))
    if owner is None:
        bundle = members % _BUNDLES
    else:
        per_system = max(_FEWEST_BUNDLES_PER_SYSTEM, _BUNDLES // (system.max() + 1))
        rank = np.argsort(np.argsort(owner, kind="stable"))
        bundle = _cells(owner, rank % per_system)
    counts = np.bincount(group.member)
    loadings = np.sqrt(np.bincount(bundle, counts * (counts - 1))) / np.bincount(bundle, counts)
    member = bundle[group.member]
    return Group(group.name, member, loading=loadings[member])
