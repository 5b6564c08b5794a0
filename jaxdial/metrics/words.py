"""Tokens in any script. In English they are the paper's, as `decode` counts them."""

import unicodedata
from collections import Counter

import regex

from jaxdial.conversation.text import tokenize
from jaxdial.metrics.paper import ARTICLES, content_words

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
# Unlike that of `re`, this \w holds the vowel signs of Indic scripts. \X is a whole emoji.
_TOKEN = regex.compile(rf"[^\W{_UNSPACED}]+|(?=\S)\X")


def tokens_of(text: str) -> list[str]:
    """Lower-cased words and marks. In a script without spaces, each character is a token."""
    if text.isascii():
        return tokenize(text)
    return _TOKEN.findall(unicodedata.normalize("NFC", text).lower())


def is_word(token: str) -> bool:
    """Whether a token is more than punctuation."""
    return any(map(str.isalnum, token))


def scored_words(text: str) -> Counter[str]:
    """What F1 counts: `content_words`, in any script."""
    if text.isascii():
        return content_words(text)
    words = Counter(tokens_of(text.replace("_", " ")))
    return Counter({word: n for word, n in words.items() if is_word(word) and word not in ARTICLES})
