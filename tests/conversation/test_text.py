import pytest

from jaxdial.conversation.text import RESERVED, UNKNOWN, Vocabulary, tokenize


def test_words_and_single_marks():
    assert tokenize("I'm  Zoë, 42!?") == ["i", "'", "m", "zoë", ",", "42", "!", "?"]


@pytest.mark.parametrize("spelling", ["__SILENCE__", "__ SILENCE __"])
def test_silence_is_one_token(spelling):
    assert tokenize(spelling) == ["__silence__"]


def test_typed_control_tokens_are_ordinary_text():
    typed = " ".join(RESERVED[:-1])
    vocabulary = Vocabulary.from_texts([typed])
    assert min(vocabulary.encode(typed)) >= len(RESERVED)


def test_the_most_frequent_words_are_kept():
    vocabulary = Vocabulary.from_texts(["b c c a b c __SILENCE__"], len(RESERVED) + 2)
    assert vocabulary.tokens[len(RESERVED) :] == ("c", "b")
    assert vocabulary.encode("a") == [UNKNOWN]
