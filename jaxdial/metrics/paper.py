"""Diversity of replies, and their overlap with a reference."""

import re
from collections import Counter
from collections.abc import Iterable

from jaxdial.conversation.text import tokenize

ARTICLES = {"a", "an", "the"}


def distinct_n(replies: Iterable[str], orders: Iterable[int] = (1, 2, 3)) -> list[float]:
    """Different n-grams over tokens, in one conversation's replies, for each order n."""
    sentences = [tokenize(reply) for reply in replies]
    tokens = sum(map(len, sentences))

    def different(n: int) -> int:
        return len({tuple(s[i : i + n]) for s in sentences for i in range(len(s) - n + 1)})

    return [different(n) / tokens if tokens else 0.0 for n in orders]


def ngrams(text: str, n: int) -> list[tuple[str, ...]]:
    tokens = tokenize(text)
    return [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]


def content_words(text: str) -> Counter[str]:
    """As ConvAI2 scored replies: without case, punctuation and articles."""
    return Counter(word for word in re.findall(r"[^\W_]+", text.lower()) if word not in ARTICLES)


def overlap_f1(said: Counter[str], expected: Counter[str]) -> float:
    shared = (said & expected).total()
    return 2 * shared / (said.total() + expected.total()) if shared else 0.0
