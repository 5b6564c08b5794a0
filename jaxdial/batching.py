"""Conversations as token ids, and token ids as padded arrays of few different shapes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdial.dialogue import Example
from jaxdial.text import END, PAD, PARTNER, PERSONA, SELF, SILENT, START, Vocabulary

Tokens = NDArray[np.int32]

# Replies typically fill a little over half of their padded array.
_TARGET_SHARE = 0.6


class Pair(NamedTuple):
    """A context and its reply as token ids. The reply includes its end token."""

    context: list[int]
    reply: list[int]


class Batch(NamedTuple):
    """B pairs, padded. The N real reply tokens are listed apart, to spare the output layer."""

    contexts: Tokens  # [B, S]
    inputs: Tokens  # [B, T] the start token, then the reply
    rows: Tokens  # [N] which pair each target belongs to
    positions: Tokens  # [N] and where in its reply it stands
    targets: Tokens  # [N] PAD past the last real one


def encode_context(
    vocabulary: Vocabulary, history: Sequence[str], persona: Sequence[str], max_tokens: int
) -> list[int]:
    """The persona, then the newest turns that fit, each behind its speaker's token.

    The last turn is the partner's, and an empty or missing one counts as silence. If it does
    not fit it loses its beginning. The persona is cut only to leave it a quarter of the room.
    """
    newest = vocabulary.encode(history[-1] if history else "") or [SILENT]
    lines = filter(None, map(vocabulary.encode, persona))
    opening = [token for line in lines for token in (PERSONA, *line)]
    del opening[max_tokens - min(len(newest) + 1, max_tokens // 4) :]
    room = max_tokens - len(opening)
    turns = [PARTNER, *newest[-(room - 1) :]]
    for age in range(1, len(history)):
        words = vocabulary.encode(history[-1 - age]) or [SILENT]
        if len(turns) + 1 + len(words) > room:
            break
        turns = [SELF if age % 2 else PARTNER, *words, *turns]
    return opening + turns


def encode_examples(
    vocabulary: Vocabulary, examples: Iterable[Example], max_context: int
) -> list[Pair]:
    return [
        Pair(
            encode_context(vocabulary, example.history, example.persona, max_context),
            [*vocabulary.encode(example.reply), END],
        )
        for example in examples
    ]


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


def pad(sequences: Sequence[Sequence[int]], rows: int, width: int, padding: int = PAD) -> Tokens:
    padded = np.full((rows, width), padding, np.int32)
    for row, sequence in zip(padded, sequences, strict=False):
        row[: len(sequence)] = sequence
    return padded


def collate(pairs: Sequence[Pair], rows: int) -> Batch:
    """Pad up to `rows` pairs into one batch."""
    context_width = padded_size(max(len(pair.context) for pair in pairs))
    reply_width = padded_size(max(len(pair.reply) for pair in pairs), smallest=24)
    # The room for targets follows from the width, so that it adds no shapes of its own.
    targets = sum(len(pair.reply) for pair in pairs)
    while (capacity := int(_TARGET_SHARE * rows * reply_width)) < targets:
        reply_width = padded_size(reply_width + 1)
    replies = pad([pair.reply for pair in pairs], rows, reply_width)
    real = np.nonzero(replies != PAD)
    packed = np.full((3, capacity), PAD, np.int32)
    packed[:, : len(real[0])] = np.stack([*real, replies[real]])
    return Batch(
        pad([pair.context for pair in pairs], rows, context_width),
        pad([[START, *pair.reply[:-1]] for pair in pairs], rows, reply_width),
        *packed,
    )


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
