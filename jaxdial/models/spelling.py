"""What a model of whole words still owes for a word that it scores as its unknown token."""

import numpy as np
from numpy.typing import NDArray

from jaxdial.conversation.text import tokenize
from jaxdial.models.loading import DialogueModel

# A word begins after this symbol and ends with it. The others are bytes.
_EDGE, _SYMBOLS = 256, 257
_PSEUDO_COUNT = 0.01


class UnknownWords:
    """Spells unknown words byte by byte, with bigram probabilities from the words that are known.

    With this loss added, a model that knows few words no longer seems to predict a text well.

    Args:
        model: Any model. One that has no unknown token owes nothing.
    """

    def __init__(self, model: DialogueModel) -> None:
        self._model = model
        counts = np.full((_SYMBOLS, _SYMBOLS), _PSEUDO_COUNT)
        if model.unknown is not None:
            known = filter(None, map(bytes.strip, model.spellings()))
            np.add.at(counts, _bigrams(*known), 1)
        self._losses = -np.log(counts / counts.sum(axis=1, keepdims=True))

    def loss(self, text: str) -> float:
        """The negative log-probability of how the unknown words in `text` are spelt."""
        if self._model.unknown is None:
            return 0.0
        unknown = [w for w in tokenize(text) if self._model.unknown in self._model.encode(w)]
        spelt = (word.encode(errors="replace") for word in unknown)
        return float(self._losses[_bigrams(*spelt)].sum())


def _bigrams(*words: bytes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first and the second symbol of each."""
    symbols = np.array([_EDGE, *(symbol for word in words for symbol in (*word, _EDGE))])
    return symbols[:-1], symbols[1:]
