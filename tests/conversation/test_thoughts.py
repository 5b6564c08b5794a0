import random

import pytest

from jaxdial.conversation.thoughts import opens_thoughts, split_thoughts


@pytest.mark.parametrize(
    ("text", "answer", "reasoning"),
    [
        ("<think>\nplan\n</think>\n\n**Hi**\n\n1. a", "**Hi**\n\n1. a", "plan"),
        ("\n <think> plan </think>Hi", "Hi", "plan"),
        ("<think>\n\n</think>\n\nHi", "Hi", ""),
        ("<think>cut off in", "", "cut off in"),
        ("Hi! <think>cut off in", "Hi!", "cut off in"),
        ("plan\n</think>\n\nHi", "Hi", "plan"),
        ("plan </think> Hi", "Hi", "plan"),
        ("try ```py\n</think>\n```py\nx\n```", "```py\nx\n```", "try ```py"),
        ("<think>a `tick</think>Use `x`.", "Use `x`.", "a `tick"),
        ("<think>a</think>One.<think>b</think> Two.", "One. Two.", "a\n\nb"),
        ("<think> a </think> yes", "yes", "a"),
        ("So, 4.</think>4", "4", "So, 4."),
        (
            "<think>\nWhat does </think> do?\n</think>\n\nIt ends.",
            "It ends.",
            "What does </think> do?",
        ),
        ("<think>\nWhat does </think> do", "", "What does </think> do"),
        ("<think>\n问</think>是什么\n</think>\n\n标签", "标签", "问</think>是什么"),
        ("Is <think> a tag?\n</think>\n\nYes.", "Yes.", "Is <think> a tag?"),
        ("<think>\r\na\r\n</think>\r\n\r\n    x = 1", "    x = 1", "a"),
        ("<think>a</think>End with:\n</think>\nSee?", "End with:\n</think>\nSee?", "a"),
        ("[THINK]plan[/THINK]Hi", "Hi", "plan"),
        ("<thought>plan</thought>Hi", "Hi", "plan"),
        ("<think>a</think>Close it with `</think>`.", "Close it with `</think>`.", "a"),
    ],
)
def test_thoughts_are_parted_from_the_answer(text, answer, reasoning):
    assert split_thoughts(text) == (answer, reasoning)


@pytest.mark.parametrize(
    "text",
    [
        "I think 1 < 2 :)",
        "Qwen writes `<think>` and `</think>` around its thoughts.",
        "Like this:\n```\n<think>\nplan\n</think>\n```\nSee?",
        "The <think> tag opens them.",
        "The tag </think> closes the thoughts.",
        "Put your notes between <thinking> and </thinking> tags.",
        "Wrap them as <think>notes</think> and go on.",
        "It writes <think>notes</think>Answer, in one line.",
        "<think> and </think> are Qwen's tags.",
        "One opens. </think> closes.",
        "It ends with </think>",
        "It ends with </think>\n\nThen comes the answer.",
        'Split at "</think>", or at (</think>).',
        "The closing tag is:\n\n</think>\n\nUse it once.",
        "See.\n```\n</think>\n```",
        "For example\n<think>\nplan\n</think>\n\nHi",
        "标签</think>用于结束思考。",
        '{"reason": "The reply leaks a </think> tag.", "answer": 5}',
        "    indented\n",
    ],
)
def test_an_answer_may_speak_of_the_tags(text):
    assert split_thoughts(text) == (text, "")


def test_whatever_a_model_thinks_stays_out_of_whatever_it_answers():
    rng, pieces = random.Random(0), ["`", "```", "\n", " ", "<", ">", "think", "word", "é", "</b>"]
    for _ in range(500):
        thought, answer = ("x".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(2))
        for opening in ("<think>\n", ""):
            parted = split_thoughts(f"{opening}{thought}\n</think>\n\n{answer}")
            assert (parted.answer.strip(), parted.reasoning) == (answer.strip(), thought.strip())


def test_thoughts_that_the_prompt_opened_are_no_answer_until_they_close():
    assert opens_thoughts("<|Assistant|><think>\n")
    assert not opens_thoughts("assistant\n<think>\n\n</think>\n\n")
    assert split_thoughts("Six sevens are", opened=True) == ("", "Six sevens are")
    for text in ("35 and 7\n</think>\n\n42.", "<think>\n35 and 7\n</think>\n\n42."):
        assert split_thoughts(text, opened=True) == ("42.", "35 and 7")
