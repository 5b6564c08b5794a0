"""Conversations as trees of tokens, dealt into steps and packed into rows.

Each reply is learnt after the very prompt that decoding would make for it. What these texts have
in common is held once, so under most templates a conversation is one chain of tokens. It branches
where a template shows an earlier reply in another way than it asks for a new one.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxdial.models.batching import Pair, Tokens, padded_size, shared_length
from jaxdial.models.transformers.scoring import GrowingTree

# Attention works on blocks of so many tokens, so a row holds whole ones.
BLOCK = 128
NO_TARGET = -1

_WIDTHS_PER_DOUBLING = 8


class Packed(NamedTuple):
    """N tokens, listed depth first, and T tokens to predict. In a batch, each is [rows, width]."""

    tokens: Tokens  # [N]
    places: Tokens  # [N] each token's place in its text
    ends: Tokens  # [N] a token is seen from its own index up to this one
    sources: Tokens  # [T] the index of the token before each target
    targets: Tokens  # [T]

    @property
    def size(self) -> int:
        """The room that one tree takes in a row."""
        return max(len(self.tokens), len(self.targets))


Conversation = list[Packed]


def conversation_of(pairs: Sequence[Pair], most: int) -> Conversation:
    """One conversation's replies as trees of at most `most` tokens: one, unless it is longer."""
    trees: list[GrowingTree] = []
    previous: list[int] = []
    for pair in sorted(pairs, key=_text):
        text = _text(pair)
        new_tokens = len(text) - shared_length(text, previous)
        if not trees or not _has_room(trees[-1], new_tokens, len(pair.reply), most):
            trees.append(GrowingTree())
        trees[-1].add(0, pair)
        previous = text
    return [
        Packed(*(np.array(getattr(tree, name), np.int32) for name in Packed._fields))
        for tree in trees
    ]


def _text(pair: Pair) -> list[int]:
    return pair.context + pair.reply[:-1]


def _has_room(tree: GrowingTree, tokens: int, targets: int, most: int) -> bool:
    return max(len(tree.tokens) + tokens, len(tree.targets) + targets) <= most


def deal(
    conversations: Sequence[Conversation], batch_size: int, rng: np.random.Generator
) -> list[list[Packed]]:
    """Deal all conversations into steps of at most `batch_size`, and return each step's trees.

    They are dealt in random rounds, in which the longest goes to the step that has the fewest
    tokens. So the steps are nearly of one size, and few shapes are compiled.
    """
    sizes = np.array([sum(tree.size for tree in trees) for trees in conversations])
    count = math.ceil(len(conversations) / batch_size)
    steps: list[list[Packed]] = [[] for _ in range(count)]
    filled, order = np.zeros(count, int), rng.permutation(len(conversations))
    for start in reversed(range(0, len(order), count)):
        longest_first = sorted(order[start : start + count], key=lambda index: -sizes[index])
        for step, index in zip(np.argsort(filled, kind="stable"), longest_first, strict=False):
            steps[step] += conversations[index]
            filled[step] += sizes[index]
    return [steps[index] for index in rng.permutation(count)]


def pack(trees: Sequence[Packed], most: int, devices: int) -> Packed:
    """One step's trees as a batch: the fewest rows of up to `most` tokens, equally per device."""
    rows = next(rows for rows in _spreads(trees, devices) if max(map(_size, rows)) <= most)
    width = padded_size(max(map(_size, rows)), BLOCK, _WIDTHS_PER_DOUBLING)
    width += -width % BLOCK
    return Packed(*map(np.stack, zip(*(_joined(row, width) for row in rows), strict=True)))


def _spreads(trees: Sequence[Packed], devices: int) -> Iterator[list[list[Packed]]]:
    """The trees spread evenly over more and more rows, until each has its own."""
    for count in range(devices, len(trees) + devices, devices):
        rows: list[list[Packed]] = [[] for _ in range(count)]
        for tree in sorted(trees, key=lambda tree: -tree.size):
            min(rows, key=_size).append(tree)
        yield rows


def _size(row: list[Packed]) -> int:
    return sum(tree.size for tree in row)


def _joined(trees: list[Packed], width: int) -> Packed:
    """Side by side in one row. A token of the padding sees only itself."""
    row = Packed(*np.zeros((len(Packed._fields), width), np.int32))
    row.ends[:], row.targets[:] = np.arange(width) + 1, NO_TARGET
    tokens = targets = slice(0, 0)
    for tree in trees:
        tokens = slice(tokens.stop, tokens.stop + len(tree.tokens))
        targets = slice(targets.stop, targets.stop + len(tree.targets))
        row.tokens[tokens], row.places[tokens] = tree.tokens, tree.places
        row.ends[tokens] = tree.ends + tokens.start
        row.sources[targets], row.targets[targets] = tree.sources + tokens.start, tree.targets
    return row


def count_targets(batch: Packed) -> int:
    """How many tokens of `batch` have a loss."""
    return int((batch.targets != NO_TARGET).sum())
