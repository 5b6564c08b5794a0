"""The figures that need no reference: length, repetition, and distinct-n over all replies."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxdial.metrics.jackknife import Figure, Floats, ItemSample, Mask, Scale, mean_of
from jaxdial.metrics.words import is_word, ngrams, tokens_of

Integers = NDArray[np.integer[Any]]

_LENGTH = Scale(0)
# A few replies that repeat themselves decide distinct-2 and distinct-3. A small sample may have
# none of them, and nothing in it then shows how far they would move the figure.
FEWEST_FOR_DISTINCT = 100
_CUT_ORDER = 2  # the n of the one figure that is also given at equal length
# Sorting n-grams takes about 60 bytes for each, so a long text is counted in parts of this many.
_TOKENS_PER_PART = 250_000


class _Ngrams:
    """Where some of the `n`-grams of a system's replies stand.

    Args:
        tokens: The numbers of all replies' tokens, one reply after the other.
        starts: [items], the place of each reply's first token.
        lasts: The rising places of the tokens that end the n-grams to take.
        n: Their order.
    """

    def __init__(self, tokens: Integers, starts: Integers, lasts: Integers, n: int) -> None:
        items = starts.searchsorted(lasts, "right") - 1
        is_whole = lasts - starts[items] >= n - 1
        lasts, items = lasts[is_whole], items[is_whole]
        keys = np.zeros(len(lasts), np.uint64)
        for back in range(n):
            # Exact up to 2 million different tokens, and a hash beyond.
            keys = keys * np.uint64(2**21 + 1) + tokens[lasts - back].astype(np.uint64)
        order = np.argsort(keys, kind="stable")
        keys, lasts, items = keys[order], lasts[order], items[order]
        is_new = _changes(keys)
        first_in_reply = is_new | _changes(items)
        is_new, lasts, items = is_new[first_in_reply], lasts[first_in_reply], items[first_in_reply]
        # Most n-grams are in one reply only. Those need no search for their other replies.
        single = is_new & np.roll(is_new, -1)
        self._single_lasts = np.sort(lasts[single]).astype(np.min_scalar_type(len(tokens)))
        # The others have an entry for each reply that holds them, and equal ones stand together.
        self._is_new, self._items = is_new[~single], _compact(items[~single])
        # Replies that are never cut hold all their n-grams, wherever they stand.
        self._positions = _compact((lasts - starts[items])[~single]) if n == _CUT_ORDER else None
        self._starts = starts

    def different(self, sample: ItemSample, lengths: Integers) -> Floats:
        """[1 + groups]: how many the replies' first `lengths` [items] tokens hold."""
        bounds = np.array([self._starts, self._starts + lengths], self._single_lasts.dtype)
        before, through = self._single_lasts.searchsorted(bounds)
        return sample.sums(through - before) + self._different_shared(sample, lengths)

    def _different_shared(self, sample: ItemSample, lengths: Integers) -> Integers:
        limits = _compact(lengths).take(self._items)
        kept = np.flatnonzero(limits if self._positions is None else self._positions < limits)
        is_first = _changes(np.cumsum(self._is_new, dtype=np.int32).take(kept))
        first_groups = sample.groups[self._items[kept[is_first]]]
        last_groups = sample.groups[self._items[kept[np.roll(is_first, -1)]]]
        # A group's items stand together, so an n-gram is its own if it has the first and the last.
        own = np.bincount(first_groups[first_groups == last_groups], minlength=sample.size)
        return len(first_groups) - np.append(0, own)


class Distinct:
    """A `Figure`: different n-grams over tokens, in all of a system's replies (Li et al. 2016).

    Args:
        tokens: The numbers of all replies' tokens, one reply after the other.
        lengths: [items], how many of them each reply has.
        known: [items], whether there is a reply.
        n: The order of the n-grams.
    """

    def __init__(self, tokens: Integers, lengths: Integers, known: Mask, n: int) -> None:
        self.lengths, self.known = lengths, known
        self.scale = Scale(0, 1, fewest=2 if n == 1 else FEWEST_FOR_DISTINCT)
        starts, parts = np.cumsum(lengths) - lengths, 1 + len(tokens) // _TOKENS_PER_PART
        # Equal n-grams end in the same token, so they fall into the same part.
        part_of = _compact(np.arange(tokens.max(initial=0) + 1) % parts)[tokens]
        self._parts = [
            _Ngrams(tokens, starts, np.flatnonzero(part_of == part), n) for part in range(parts)
        ]

    def resampled(self, sample: ItemSample, lengths: Integers | None = None) -> Floats:
        """With `lengths` [items], for bigrams only, each reply is first cut to so many tokens."""
        lengths = np.where(sample.chosen, self.lengths if lengths is None else lengths, 0)
        different = sum(part.different(sample, lengths) for part in self._parts)
        with np.errstate(invalid="ignore"):
            return different / sample.sums(lengths)


def diversity_figures(texts: Sequence[str | None]) -> dict[str, Figure]:
    """One system's figures.

    Args:
        texts: Its reply to each item, or None. The items of a conversation stand together.
    """
    numbers: dict[str, int] = defaultdict(count().__next__)
    numbered, lengths, repetition = array("i"), np.zeros(len(texts), int), np.zeros(len(texts))
    for index, text in enumerate(texts):
        own = tokens_of(text or "")
        numbered.extend(map(numbers.__getitem__, own))
        lengths[index], repetition[index] = len(own), _repetition(own)
    tokens = np.asarray(numbered)
    known = np.array([text is not None for text in texts])
    characters = np.array([len((text or "").strip()) for text in texts])
    return {
        "mean_length": mean_of(np.where(known, lengths, np.nan), _LENGTH),
        "mean_characters": mean_of(np.where(known, characters, np.nan), _LENGTH),
        **{f"distinct_{n}": Distinct(tokens, lengths, known, n) for n in (1, 2, 3)},
        "repetition": mean_of(
            np.where(known, repetition, np.nan), Scale(0, 1, not repetition.any())
        ),
    }


def _repetition(tokens: list[str]) -> float:
    """The share of a reply's word trigrams that it has said before.

    Marks are left out, as those of a table or a list repeat by design.
    """
    trigrams = ngrams(list(filter(is_word, tokens)), 3)
    return (len(trigrams) - len(set(trigrams))) / max(len(trigrams), 1)


def _changes(values: Integers) -> Mask:
    """Whether each value differs from the one before it. The first does."""
    return np.append(np.ones_like(values[:1], bool), values[1:] != values[:-1])


def _compact(values: Integers) -> Integers:
    """In the smallest type that holds them, since every system's n-grams are kept for the pairs."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))
