"""The one splitter of words behind every figure and selector. In English it is the paper's."""

import unicodedata
from collections.abc import Sequence
from typing import TypeVar

import regex

from jaxdial.conversation.text import tokenize

Token = TypeVar("Token")

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
# Unlike that of `re`, this \w holds the vowel signs of Indic scripts. \X is a whole emoji.
_TOKEN = regex.compile(rf"[^\W{_UNSPACED}]+|(?=\S)\X")


def tokens_of(text: str) -> list[str]:
    """Lower-cased words and marks. In a script without spaces, each character is a token."""
    if text.isascii():
        return tokenize(text)  # the same tokens, sooner
    return _TOKEN.findall(unicodedata.normalize("NFC", text).lower())


def is_word(token: str) -> bool:
    """Whether a token is more than punctuation."""
    return token.isalnum() or any(map(str.isalnum, token))


def ngrams(tokens: Sequence[Token], n: int) -> list[tuple[Token, ...]]:
    """Each run of `n` of the `tokens`, in order."""
    return list(zip(*[tokens[start:] for start in range(n)], strict=False))
