"""Unigram F1: the harmonic mean of the shares of two texts' words that the other has too."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import regex

from jaxdial.metrics.jackknife import Floats
from jaxdial.metrics.words import is_word, tokens_of

Words = Counter[str]

# An article stands before a further word. The answers in "A", "(a)", "A or C" and "I pick A
# here" are none.
_ARTICLE = regex.compile(
    r"(?!(?<=\b[a-z]+:? )A\b)"
    r"(?i:\b(?:an?|the)[ \t]+(?=\S*\w)(?!(?:and|or|is|was|has|because)\b))"
)
# A hyphen after a word or a bracket is no sign, as in "5-10" and "GPT-4".
_NUMBER = regex.compile(r"((?:(?<![\w)\]-])-)?(?:(?<![\w.])\.)?\b\d+(?:[.,]\d+)*\b)", regex.ASCII)
_THOUSANDS = regex.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")


@lru_cache(512)  # a turn's candidates are asked for by the selector, and then by the figures
def content_words(text: str) -> Words:
    """What F1 counts: words without case, marks and articles, and numbers whole, with their sign.

    A text of marks alone, such as `<` or an emoji, counts those. Do not change the result.
    """
    parts = _NUMBER.split(_ARTICLE.sub("", text).replace("−", "-"))
    between, numbers = parts[0::2], parts[1::2]
    words = _words(" ".join(between))
    words += [one.replace(",", "") if _THOUSANDS.fullmatch(one) else one for one in numbers]
    return Counter(words or tokens_of(text))


def convai2_words(text: str) -> Words:
    """What the F1 of the paper's tables counts: every word but a, an and the."""
    return Counter(word for word in _words(text) if word not in ("a", "an", "the"))


def _words(text: str) -> list[str]:
    return list(filter(is_word, tokens_of(text.replace("_", " "))))


def overlap_f1(said: Words, expected: Words) -> float:
    """The F1 of the words that were `said` against those `expected`."""
    shared = (said & expected).total()
    return 2 * shared / (said.total() + expected.total()) if shared else 0.0


def pairwise_f1(texts: Sequence[Words]) -> Floats:
    """[texts, texts]: `overlap_f1` of every pair, from one product of matrices.

    A word's first, second and further use each have a column, so that the product of two rows
    counts a word as often as the text that uses it less.
    """
    uses = [[(word, k) for word, count in one.items() for k in range(count)] for one in texts]
    shared_uses = (use for use, n in Counter(u for own in uses for u in own).items() if n > 1)
    columns = {use: column for column, use in enumerate(shared_uses)}
    holds = np.zeros((len(texts), len(columns)), np.float32)
    for row, own in enumerate(uses):
        holds[row, [columns[use] for use in own if use in columns]] = 1
    shared, sizes = (holds @ holds.T).astype(float), np.array([len(own) for own in uses])
    np.fill_diagonal(shared, sizes)
    return 2 * shared / np.maximum(sizes[:, None] + sizes, 1)
