"""Conversations as the encoder-decoder's token ids, and those as training batches."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxdial.conversation.dialogues import Context, Example, instructions_in, turns_from
from jaxdial.conversation.text import END, PAD, PARTNER, PERSONA, SELF, SILENT, START, Vocabulary
from jaxdial.models.batching import FittedPrompt, Pair, Tokens, pad, padded_size

# Replies typically fill a little over half of their padded array.
_TARGET_SHARE = 0.6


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
    System messages from mid-chat join the persona, from the turn at which they were given.
    """
    newest = vocabulary.encode(history[-1] if history else "") or [SILENT]
    lines = filter(None, map(vocabulary.encode, [*persona, *instructions_in(history)]))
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


def prompt_of(vocabulary: Vocabulary, context: Context, max_tokens: int) -> FittedPrompt:
    """`encode_context`, with what that has left out.

    Where the last turn and the persona fit each by itself, they share the room as they did in
    training, and nobody need ask for that.
    """
    history, persona = context
    tokens = encode_context(vocabulary, history, persona, max_tokens)
    kept_turns = tokens.count(PARTNER) + tokens.count(SELF)
    dropped_turns = max(0, len(history) - kept_turns)
    if kept_turns > 1 or len(tokens) < max_tokens:
        return FittedPrompt(tokens, dropped_turns)
    whole = encode_context(vocabulary, turns_from(history, dropped_turns), persona, sys.maxsize)
    about = whole.index(PARTNER)
    too_long = max(about, len(whole) - about) > max_tokens
    return FittedPrompt(tokens, dropped_turns, len(whole) > max_tokens, too_long)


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
