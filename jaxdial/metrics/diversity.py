"""The figures that need no reference: length, distinct-n and repetition."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdial.metrics.jackknife import Figure, Floats, Mask, Sample, Scale, mean_of
from jaxdial.metrics.words import is_word, tokens_of

Integers = NDArray[np.integer[Any]]

_LENGTH = Scale(0)
_FEW_EVENTS = 5  # with fewer, their spread says little about those that were not seen


class _Ngrams(NamedTuple):
    """Each n-gram once for each reply that holds it, with equal n-grams next to each other.

    Attributes:
        is_new: Whether it is another n-gram than the entry before it.
        items: The item whose reply holds it.
        ends: How many tokens of that reply it takes to hold it.
    """

    is_new: Mask
    items: Integers
    ends: Integers


class Distinct:
    """A `Figure`: different n-grams over tokens, in all of a system's replies (Li et al. 2016).

    Args:
        ngrams: Those of the replies.
        lengths: [items], each reply's tokens.
        known: [items], whether there is a reply.
    """

    scale = Scale(0, 1)

    def __init__(self, ngrams: _Ngrams, lengths: Integers, known: Mask) -> None:
        self.lengths, self.known = lengths, known
        is_new, items, ends = ngrams
        # Most n-grams are in one reply only. Those need no search for their other replies, and
        # are kept as their sorted places in the text of all replies.
        single = is_new & np.roll(is_new, -1)
        self._shared = _Ngrams(is_new[~single], _compact(items[~single]), _compact(ends[~single]))
        self._starts = np.cumsum(lengths) - lengths
        places = np.sort(self._starts[items[single]] + ends[single])
        self._singles = places.astype(np.min_scalar_type(lengths.sum()))

    def resampled(self, sample: Sample, lengths: Integers | None = None) -> Floats:
        """With `lengths` [items], each reply is first cut to so many tokens."""
        lengths = np.where(sample.chosen, self.lengths if lengths is None else lengths, 0)
        bounds = np.array([self._starts, self._starts + lengths], self._singles.dtype)
        before, through = self._singles.searchsorted(bounds, "right")
        different = sample.sums(through - before) + self._different_shared(sample, lengths)
        with np.errstate(invalid="ignore"):
            return different / sample.sums(lengths)

    def _different_shared(self, sample: Sample, lengths: Integers) -> Integers:
        is_new, items, ends = self._shared
        kept = np.flatnonzero(ends <= _compact(lengths).take(items))
        ngrams = np.cumsum(is_new, dtype=np.int32).take(kept)
        changes = np.flatnonzero(ngrams[1:] != ngrams[:-1])
        firsts = sample.groups[items[np.append(kept[:1], kept[changes + 1])]]
        lasts = sample.groups[items[np.append(kept[changes], kept[-1:])]]
        # A group's items stand together. It takes an n-gram along if it has its first and last.
        return len(firsts) - np.append(0, np.bincount(firsts[firsts == lasts], None, sample.size))


def diversity_figures(texts: Sequence[str | None]) -> dict[str, Figure]:
    """One system's figures.

    Args:
        texts: Its reply to each item, or None. The items of a conversation stand together.
    """
    numbers: dict[str, int] = defaultdict(count().__next__)
    replies = [np.fromiter(map(numbers.__getitem__, tokens_of(t or "")), np.int64) for t in texts]
    known = np.array([text is not None for text in texts])
    lengths = np.array([len(reply) for reply in replies])
    tokens, items = np.concatenate(replies), np.repeat(np.arange(len(texts)), lengths)
    characters = np.array([len((text or "").strip()) for text in texts])
    words = np.fromiter(map(is_word, numbers), bool)[tokens]
    repetition = _repetition(tokens[words], items[words], len(texts))
    is_rare = bool(np.count_nonzero(repetition) < _FEW_EVENTS)
    return {
        "mean_length": mean_of(np.where(known, lengths, np.nan), _LENGTH),
        "mean_characters": mean_of(np.where(known, characters, np.nan), _LENGTH),
        **{
            f"distinct_{n}": Distinct(ngrams, lengths, known)
            for n, ngrams in enumerate(islice(_ngrams(tokens, items), 3), start=1)
        },
        "repetition": mean_of(np.where(known, repetition, np.nan), Scale(0, 1, is_rare)),
    }


def _repetition(words: Integers, items: Integers, size: int) -> Floats:
    """The share of each reply's word trigrams that it has said before.

    Marks are left out, as those of a table or a list repeat by design.
    """
    trigrams = next(islice(_ngrams(words, items), 2, None))
    total = np.maximum(np.bincount(items, minlength=size) - 2, 0)
    return (total - np.bincount(trigrams.items, minlength=size)) / np.maximum(total, 1)


def _ngrams(tokens: Integers, items: Integers) -> Iterator[_Ngrams]:
    """The unigrams, then the bigrams, and so on, of `tokens` that belong to the rising `items`."""
    lengths = np.bincount(items)
    ends = np.arange(1, len(tokens) + 1) - (np.cumsum(lengths) - lengths)[items]
    vocabulary = int(tokens.max(initial=0)) + 1
    shorter = np.zeros(len(tokens), np.int64)  # the number of the (n - 1)-gram that ends there
    for n in count(1):
        places = np.flatnonzero(ends >= n)
        keys = shorter[places - 1] * vocabulary + tokens[places]
        order = np.argsort(keys, kind="stable")
        places = places[order]
        is_new = np.diff(keys[order], prepend=-1) != 0
        shorter[places] = np.cumsum(is_new)
        first = is_new | (np.diff(items[places], prepend=-1) != 0)
        yield _Ngrams(is_new[first], items[places[first]], ends[places[first]])


def _compact(values: Integers) -> Integers:
    """In the smallest type that holds them, since every system's n-grams are kept for the pairs."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))
