"""Token ids as padded arrays of few different shapes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int32]


class FittedPrompt(NamedTuple):
    """A context as a model's tokens, and what was left out for them to fit.

    Attributes:
        tokens: What the model reads.
        dropped_turns: How many of the oldest turns are left out.
        message_cut: Whether a message or the persona has lost a part.
        too_long: Whether that is a cut for which users must ask.
    """

    tokens: list[int]
    dropped_turns: int = 0
    message_cut: bool = False
    too_long: bool = False


class Pair(NamedTuple):
    """A context and its reply as token ids. The reply includes its end token."""

    context: list[int]
    reply: list[int]


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens the two have in common at their beginning."""
    differing = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def padded_size(size: int, smallest: int = 32, per_doubling: int = 2) -> int:
    """Round up to the series 32, 48, 64, 96, 128, …, since each new shape costs a compilation."""
    if size <= smallest:
        return smallest
    spacing = max(1, 2 ** ((size - 1).bit_length() - 1) // per_doubling)
    return -(-size // spacing) * spacing


def rows_for(count: int, most: int, devices: int) -> int:
    """The batch size for `count` items: `most`, or less if they are few, in equal device shares."""
    rows = min(most, padded_size(count, smallest=1, per_doubling=1))
    return -(-rows // devices) * devices


def pad(sequences: Sequence[Sequence[int]], rows: int, width: int, padding: int = 0) -> Tokens:
    """[rows, width] with a sequence at the start of each row, as far as there are any."""
    padded = np.full((rows, width), padding, np.int32)
    for row, sequence in zip(padded, sequences, strict=False):
        row[: len(sequence)] = sequence
    return padded


def length_batches(
    lengths: Sequence[int], batch_size: int, rng: np.random.Generator | None = None
) -> list[list[int]]:
    """Split indices into batches of like padded length; with `rng`, in a random order.

    A bucket's remainder moves up to the next bucket, so only one batch can be short.
    """
    buckets = defaultdict(list)
    for index in range(len(lengths)) if rng is None else rng.permutation(len(lengths)).tolist():
        buckets[padded_size(lengths[index])].append(index)
    ordered = [index for size in sorted(buckets) for index in buckets[size]]
    batches = [ordered[start : start + batch_size] for start in range(0, len(ordered), batch_size)]
    return batches if rng is None else [batches[i] for i in rng.permutation(len(batches))]
