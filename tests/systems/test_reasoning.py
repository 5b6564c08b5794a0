import random

import pytest

from jaxdial.conversation.replies import Candidate, Reply
from jaxdial.systems.bots import ReplyFailedError
from jaxdial.systems.reasoning import split_reasoning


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
        ("So <think> a </think> yes", "So  yes", "a"),
        ("<think>a</think>b</think>Hi", "Hi", "a\n\nb"),
        ("[THINK]plan[/THINK]Hi", "Hi", "plan"),
        ("<thought>plan</thought>Hi", "Hi", "plan"),
        ("<think>a</think>Close it with `</think>`.", "Close it with `</think>`.", "a"),
    ],
)
def test_thoughts_are_parted_from_the_answer(text, answer, reasoning):
    assert split_reasoning(text) == (answer, reasoning)


@pytest.mark.parametrize(
    "text",
    [
        "I think 1 < 2 :)",
        "Qwen writes `<think>` and `</think>` around its thoughts.",
        "Like this:\n```\n<think>\nplan\n</think>\n```\nSee?",
        "The <think> tag opens them.",
    ],
)
def test_an_answer_may_speak_of_the_tags(text):
    assert split_reasoning(text) == (text, "")


def test_whatever_a_model_thinks_stays_out_of_whatever_it_answers():
    rng, pieces = random.Random(0), ["`", "```", "\n", " ", "<", ">", "think", "word", "é", "</b>"]
    for _ in range(500):
        thought, answer = ("x".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(2))
        for opening in ("<think>\n", ""):
            parted = split_reasoning(f"{opening}{thought}\n</think>\n\n{answer}")
            assert parted == (answer.strip(), thought.strip())


def test_a_local_model_that_thinks_shows_only_its_answer():
    from jaxdial.systems.model_bot import bot_reply

    def searched(text):
        return Reply(text, (Candidate(text, -1.0, -1.0, False),))

    text, details = bot_reply(searched("plan\n</think>\n\nHi"))
    assert (text, details["reasoning"], details["candidates"][0]["text"]) == ("Hi", "plan", "Hi")
    assert "reasoning" not in bot_reply(searched("Hi")).details
    with pytest.raises(ReplyFailedError, match="max_length"):
        bot_reply(searched("<think>cut off in"))
