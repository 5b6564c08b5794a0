import math
from types import SimpleNamespace

import pytest

from jaxdial.models.spelling import UnknownWords


def test_an_unknown_word_costs_its_letters_and_its_end():
    def encode(word):
        return [2 if word == "ab" else 1]

    words = UnknownWords(SimpleNamespace(unknown=1, spellings=lambda: [b"", b" ab"], encode=encode))
    seen, unseen = 1.01 / 3.57, 0.01 / 3.57
    assert words.loss("AB ab") == 0
    assert words.loss("ab abb") == pytest.approx(-math.log(seen**3 * unseen))
    assert UnknownWords(SimpleNamespace(unknown=None)).loss("abb") == 0
