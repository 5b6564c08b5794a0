"""GloVe vectors, streamed so that only the vocabulary's rows are ever held."""

import logging
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdial.conversation.text import RESERVED, Vocabulary
from jaxdial.support import downloads
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike, read_lines
from jaxdial.support.progress import progress_bar

log = logging.getLogger(__name__)

PAPER_VECTORS = "840B"

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_COUNT_LINE = re.compile(r"\d+ \d+")
_SPACES = re.compile(" +")


class WordVectors(NamedTuple):
    """The vectors that a file has for the words of a vocabulary."""

    ids: NDArray[np.int64]  # [N] the vocabulary's rows that the file has
    vectors: NDArray[np.float32]  # [N, width]


def load_glove(source: str, vocabulary: Vocabulary) -> WordVectors:
    """Read the vectors of a vocabulary's words, and log how many were found.

    Args:
        source: `840B` for the paper's vectors, which are downloaded, or a file.
        vocabulary: The words to keep.

    Returns:
        The first vector of each word that the file has.
    """
    cure = "Without a network, pass --glove FILE or --glove none."
    path = downloads.fetch(downloads.GLOVE_840B, cure) if source == PAPER_VECTORS else source
    found: dict[int, NDArray[np.float32]] = {}
    with progress_bar("reading GloVe", None, "words") as bar:
        for number, line, width in _vector_lines(path):
            bar.update()
            if vocabulary.ids.get(line.partition(" ")[0], 0) >= len(RESERVED):
                word, vector = _parse(line, width, f"{path}, line {number}")
                if word in vocabulary.ids:
                    found.setdefault(vocabulary.ids[word], vector)
    if not found:
        raise JaxdialError(
            f"{path}: has no word of the vocabulary. Check that it holds GloVe vectors."
        )
    words = len(vocabulary) - len(RESERVED)
    log.info("GloVe covers %d of %d words (%.1f%%)", len(found), words, 100 * len(found) / words)
    return WordVectors(np.array(list(found)), np.stack(list(found.values())))


def _vector_lines(path: PathLike) -> Iterator[tuple[int, str, int]]:
    """(number, line, width) of each vector's line. The first one sets the width."""
    width = 0
    for number, raw in read_lines(path):
        # Not `split()`: some keys are, or hold, other white space.
        line = raw.replace("\t", " ").strip(" ")
        if "  " in line:
            line = _SPACES.sub(" ", line)
        if not line or (not width and _COUNT_LINE.fullmatch(line)):
            continue
        if not width:
            _, *after_the_word = line.split(" ")
            width = len(list(takewhile(_NUMBER.fullmatch, reversed(after_the_word))))
        if not width or line.count(" ") < width:
            raise _malformed(f"{path}, line {number}", width)
        yield number, line, width


def _parse(line: str, width: int, place: str) -> tuple[str, NDArray[np.float32]]:
    # Split from the right, since some keys of GloVe 840B contain spaces.
    word, *numbers = line.rsplit(" ", width)
    surplus = " " in word and _NUMBER.fullmatch(word.rpartition(" ")[2])
    if surplus or not all(map(_NUMBER.fullmatch, numbers)):
        raise _malformed(place, width)
    vector = np.array(numbers, np.float64)
    if np.abs(vector).max() > np.finfo(np.float32).max:
        raise _malformed(place, width)
    return word, vector.astype(np.float32)


def _malformed(place: str, width: int) -> JaxdialError:
    return JaxdialError(
        f"{place}: expected a word and {width or 'its'} numbers, with spaces between them. "
        "Mend or remove the line."
    )
