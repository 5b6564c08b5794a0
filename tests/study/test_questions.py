import pytest
from pydantic import ValidationError

from jaxdial.study.questions import Question, checked_answers
from jaxdial.study.refusals import RefusedError

QUESTIONS = [
    Question(name="better", kind="preference", text="Which is better?"),
    Question(name="clear", kind="scale", text="How clear?", scale=(0, 2)),
    Question(name="wrong", kind="yes-no", text="Is it wrong?"),
    Question(name="why", kind="text", text="Why?"),
]
ANSWERS = {"better": "tie", "clear": [0, 2], "wrong": [True, False]}


def test_a_pair_has_a_score_for_each_reply_and_one_text():
    assert checked_answers(QUESTIONS, ANSWERS, 2) == ANSWERS | {"why": ""}
    assert checked_answers(QUESTIONS, ANSWERS | {"why": " so\n"}, 2)["why"] == "so"


@pytest.mark.parametrize(
    "wrong",
    [
        {"better": "A"},
        {"better": ["left"]},
        {"clear": 1},
        {"clear": [0, 3]},
        {"clear": [True, 1]},
        {"clear": [1.0, 1]},
        {"clear": [1, 1, 1]},
        {"wrong": [1, 0]},
        {"wrong": None},
        {"why": 3},
        {"why": "\ud800"},
        {"why": "x" * 2001},
    ],
)
def test_an_impossible_answer_is_refused_with_its_question(wrong):
    (asked,) = [question.text for question in QUESTIONS if question.name in wrong]
    with pytest.raises(RefusedError, match=f"Answer this question.*: {asked}"):
        checked_answers(QUESTIONS, ANSWERS | wrong, 2)


def test_a_required_text_must_not_be_blank():
    with pytest.raises(RefusedError, match="Why"):
        checked_answers([Question(name="a", kind="text", text="Why?", required=True)], {"a": " "})


def test_labels_name_the_ends_or_every_score():
    def scale(*labels):
        return Question(name="a", kind="scale", text="?", scale=(1, 3), scale_labels=labels)

    assert scale("bad", "good").labels == {1: "bad", 3: "good"}
    assert scale("bad", "fair", "good").labels == {1: "bad", 2: "fair", 3: "good"}
    assert scale("bad", "good").digest != scale("good", "bad").digest
    with pytest.raises(ValidationError, match="the two ends of the scale, or every score"):
        scale("bad")
    with pytest.raises(ValidationError, match="scale is not a setting of the kind 'yes-no'"):
        Question(name="a", kind="yes-no", text="?", scale=(1, 3))
