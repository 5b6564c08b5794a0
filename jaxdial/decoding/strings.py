"""Stop strings and banned words, as the patterns that the search checks in each step."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax.numpy as jnp
import numpy as np
import regex

from jaxdial.search.constraints import NO_TOKEN
from jaxdial.search.patterns import ANY_BYTE, Patterns

# Banned words are looked for in text in which this stands on both sides of every space and mark.
_EDGE = b"\0"
# A vowel sign or an accent belongs to its word. The selector that follows an emoji does not.
_NOT_A_LETTER = regex.compile(r"[^\p{L}\p{M}\p{N}\udc80-\udcff]|\p{Variation_Selector}")
# Chinese, Japanese and Korean, and Thai with its neighbours.
_UNSPACED = regex.compile(r"[\p{East_Asian_Width=W}\p{East_Asian_Width=F}\p{Line_Break=SA}]")

# Each string, and whether an edge or the token's end must follow it.
Wanted = dict[bytes, bool]


def stop_patterns(strings: Sequence[str], spellings: Sequence[bytes]) -> Patterns | None:
    """Patterns for `strings` exactly as they are. `spellings` are the tokens' bytes, by id."""
    if not strings:
        return None
    wanted = dict.fromkeys((string.encode(errors="replace") for string in strings), False)
    return _patterns(_completions(wanted, spellings), spellings)


def word_patterns(words: Sequence[str], spellings: Sequence[bytes]) -> Patterns | None:
    """Patterns for `words` as whole words, in any letter case.

    A token that ends with the word's last letter counts, though a later one could add letters.
    """
    if not words:
        return None
    wanted = {}
    for word in filter(None, (" ".join(word.split()) for word in words)):
        # A capital beyond ASCII can be spelt across tokens, where folding does not reach it.
        for form in (_folded(word.encode(errors="replace")), *_with_capitals(word)):
            # An edge after a last mark would be one more byte, which nearly any token can supply.
            form = form.removesuffix(_EDGE)
            wanted[_EDGE + form if _is_spaced(word[0]) else form] = _is_spaced(word[-1])
    folded = [_folded(spelling) for spelling in spellings]
    # Denied "is Paris", a model writes "isParis". So a token's capital begins a word too.
    holds_one = _finder(wanted)
    glued = [
        (b"", token)
        for token, spelling in enumerate(spellings)
        if spelling[:1].isupper() and holds_one(_EDGE + folded[token])
    ]
    return _patterns([*_completions(wanted, folded), *glued], folded)


def cut_at_stop(text: str, strings: Sequence[str], whole_words: bool = False) -> str:
    """`text` up to the first of `strings`. With `whole_words`, none counts inside a word."""
    if not strings:
        return text
    any_of = "|".join(map(re.escape, strings))
    return re.split(rf"(?<![^\W_])(?:{any_of})(?![^\W_])" if whole_words else any_of, text)[0]


def _folded(text: bytes, lower: Callable[[str], str] = str.lower) -> bytes:
    """Lower case, with edges marked. The bytes of a partial character count as letters."""
    marked = _NOT_A_LETTER.sub("\0\\g<0>\0", lower(text.decode(errors="surrogateescape")))
    return marked.encode(errors="surrogateescape")


def _with_capitals(word: str) -> list[bytes]:
    forms = word.capitalize(), word.upper()
    return [_folded(form.encode(errors="replace"), str).lower() for form in forms]


def _is_spaced(character: str) -> bool:
    """Whether an edge shows where a word begins or ends, which in Chinese or Thai none does."""
    return not (_NOT_A_LETTER.match(character) or _UNSPACED.match(character))


def _finder(wanted: Wanted) -> Callable[[bytes], object]:
    """A function that tells whether one token's bytes hold a whole string."""
    whole = [re.escape(s) + (rb"(?![^\0])" if edge else b"") for s, edge in wanted.items()]
    return re.compile(b"|".join(whole) or b"(?!)").search


def _patterns(completions: Iterable[tuple[bytes, int]], spellings: Sequence[bytes]) -> Patterns:
    beginnings: dict[bytes, int] = {b"": 0}
    # The first entry never matches. It keeps the arrays from being empty.
    ways = {(0, NO_TOKEN)}
    for beginning, token in completions:
        ways.add((beginnings.setdefault(beginning, len(beginnings)), token))
    width = max(1, *map(len, beginnings))
    after, tokens = np.array(sorted(ways), np.int32).T
    sizes = np.array([len(spelling) for spelling in spellings], np.int32)
    parts = _backwards(spellings, width), sizes, _backwards(list(beginnings), width), after, tokens
    return Patterns(*map(jnp.asarray, parts))


def _completions(wanted: Wanted, spellings: Sequence[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each (beginning of a string, token that holds the rest of it)."""
    ordered = sorted((spelling, token) for token, spelling in enumerate(spellings))
    holds_one = _finder(wanted)
    yield from ((b"", token) for spelling, token in ordered if holds_one(spelling))
    for string, needs_edge in wanted.items():
        for split in range(1, len(string)):
            rest = string[split:]
            for index in range(bisect_left(ordered, (rest,)), len(ordered)):
                spelling, token = ordered[index]
                if not spelling.startswith(rest):
                    break
                if not needs_edge or spelling[len(rest) :][:1] in (b"", _EDGE):
                    yield string[:split], token


def _backwards(strings: Sequence[bytes], width: int) -> np.ndarray:
    rows = np.full((len(strings), width), ANY_BYTE, np.int16)
    for row, string in zip(rows, strings, strict=True):
        row[: len(string)] = list(string[::-1][:width])
    return rows
