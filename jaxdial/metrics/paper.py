"""Diversity as the paper measures it: within one conversation."""

from collections.abc import Iterable, Sequence

from jaxdial.metrics.words import ngrams, tokens_of


def distinct_n(replies: Iterable[str], orders: Iterable[int] = (1, 2, 3)) -> list[float]:
    """Different n-grams over tokens, in one conversation's `replies`, for each of the `orders`."""
    return distinct_of_tokens([tokens_of(reply) for reply in replies], orders)


def distinct_of_tokens(replies: Sequence[list[str]], orders: Iterable[int]) -> list[float]:
    """`distinct_n` of replies that are split already."""
    tokens = sum(map(len, replies))
    return [different_ngrams(replies, n) / tokens if tokens else 0.0 for n in orders]


def different_ngrams(replies: Iterable[list[str]], n: int) -> int:
    """How many different `n`-grams the tokens of the `replies` hold. None spans two replies."""
    return len(set().union(*(ngrams(reply, n) for reply in replies)))
