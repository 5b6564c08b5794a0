import random

import pytest

from jaxdial import Candidate, Reply
from jaxdial.conversation.dialogues import Context
from jaxdial.decoding.selection import selector_of
from jaxdial.metrics.f1 import content_words, overlap_f1, pairwise_f1


@pytest.mark.parametrize(
    ("reply", "reference", "f1"),
    [
        ("The dog, dog runs!", "a dog sleeps .", 0.4),
        ("", "?", 0),
        ("A", "A", 1),
        ("B", "A", 0),
        ("(a)", "A.", 1),
        ("A is right", "A", 0.5),
        ("I pick A here", "A", 0.4),
        ("It is a guess: B", "A", 0),
        ("To Kill A Mockingbird", "to kill a mockingbird", 1),
        ("the **Nile**", "Nile", 1),
        ("5", "-5", 0),
        ("x = −5.", "-5", 2 / 3),
        ("答案是-5", "-5", 0.4),
        ("- 5", "5", 1),
        ("5-10", "10", 2 / 3),
        ("3.14", "14.3", 0),
        (".5", "5", 0),
        ("1,000", "1000", 1),
        ("2nd", "2", 0),
        ("<", "<", 1),
        ("<", ">", 0),
        ("我喜欢小狗", "我喜欢小猫", 0.8),
    ],
)
def test_f1_counts_what_answers_differ_in(reply, reference, f1):
    assert overlap_f1(content_words(reply), content_words(reference)) == pytest.approx(f1)


@pytest.mark.parametrize("seed", range(5))
def test_all_pairs_at_once_equal_each_pair(seed):
    rng = random.Random(seed)
    texts = [" ".join(rng.choices("bcdefg", k=rng.randint(0, 8))) for _ in range(1 + 3 * seed)]
    words = [*map(content_words, texts)]
    assert pairwise_f1(words).tolist() == [[overlap_f1(a, b) for b in words] for a in words]


def test_mbr_sees_agreement_in_chinese():
    texts = ["今天下雨", "我喜欢小狗", "我喜欢小猫", "我喜欢狗"]
    reply = Reply(texts[0], tuple(Candidate(text, -1, -1, False) for text in texts))
    (chosen,) = selector_of("mbr").select([Context(("?",), ())], [reply], list)
    assert chosen.text == "我喜欢小狗"
