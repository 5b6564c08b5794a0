import json
import random

import pytest

from jaxdial.systems.completions import read_completion, read_error
from jaxdial.systems.system import ReplyFailedError
from tests.systems.mock_endpoint import completion

HI = {"type": "text", "text": "Hi"}
PLAN = {"type": "text", "text": "plan"}


def read(body):
    return read_completion(body if isinstance(body, bytes) else json.dumps(body).encode())


def with_log_probs(content, *values):
    body = completion(content)
    body["choices"][0]["logprobs"] = {"content": [{"logprob": value} for value in values]}
    return body


@pytest.mark.parametrize(
    ("body", "text", "reasoning"),
    [
        (completion(" Hi\n"), "Hi", None),
        (completion("\n    x = 1\n"), "    x = 1", None),
        (completion("The tag </think> closes them."), "The tag </think> closes them.", None),
        (completion("<think>plan</think>Hi"), "Hi", "plan"),
        (completion("Hi", reasoning_content="plan"), "Hi", "plan"),
        (completion("Hi", reasoning="plan", reasoning_content="plan"), "Hi", "plan"),
        (completion("<think>plan</think>Hi", reasoning="plan\n"), "Hi", "plan"),
        (completion([HI, {"type": "image_url"}, " you", {"text": "!"}]), "Hi you!", None),
        (completion([{"type": "thinking", "thinking": [PLAN]}, HI]), "Hi", "plan"),
        (completion([{"type": "reasoning", "text": "plan"}, HI]), "Hi", "plan"),
        (completion(None, refusal="I can't."), "I can't.", None),
        (completion([{"type": "refusal", "refusal": "I can't."}]), "I can't.", None),
        (completion("Hi\0\ud83d"), "Hi\ufffd\ufffd", None),
        (b'\xef\xbb\xbf\n\n {"choices": [{"text": "Hi\xf0"}], "error": null}', "Hi\ufffd", None),
    ],
)
def test_what_can_be_read_is_read(body, text, reasoning):
    reply = read(body)
    assert (reply.text, reply.reasoning) == (text, reasoning)
    assert reply.candidates == ({"text": text, "log_prob": None, "truncated": False},)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (completion(None), "the reply was empty"),
        (completion(None, "tool_calls", tool_calls=[{}]), "called a tool"),
        (completion("<think>so", "length"), "raise max_tokens"),
        (completion("", reasoning="so"), "only thought"),
        (completion("Half a", "content_filter"), "content filter"),
        (completion("Half a", "content_filter: RECITATION"), "content filter"),
    ],
)
def test_a_response_without_an_answer_is_an_empty_reply_that_says_why(body, cause):
    reply = read(body)
    assert (reply.text, reply.served_by) == ("", "mock")
    assert cause in reply.fault


def test_only_a_known_good_end_means_whole():
    for finish in ("stop", "STOP", "eos", "end_turn"):
        assert not read(completion("a", finish)).truncated
    for finish in ("length", "model_length", "abort", "OTHER", None):
        assert read(completion("a", finish)).truncated


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (completion("Half a", "error"), "reported an error"),
        ({"choices": []}, "no choices"),
        ({"error": {"code": 402, "message": "No credits"}}, "error 402: No credits"),
        ({"error": "model not loaded", "choices": None}, "model not loaded"),
        ({"choices": [{"error": {"message": "Provider down"}}]}, "Provider down"),
        ({"object": "error", "message": "Too long"}, "Too long"),
        (b"<html>Sign in</html>", "check base_url: <html>Sign in"),
        pytest.param(b"[" * 100_000, "not a chat completion", id="nested"),
    ],
)
def test_what_cannot_be_read_has_its_cause(body, cause):
    with pytest.raises(ReplyFailedError, match=cause):
        read(body)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"error": {"message": "a", "metadata": {"raw": "b"}}}, "a: b"),
        ([{"error": {"message": "a"}}], "a"),
        ({"detail": "a"}, "a"),
        ({"detail": [{"msg": "a"}]}, '{"detail": [{"msg": "a"}]}'),
    ],
)
def test_errors_are_read_in_each_servers_shape(body, said):
    assert read_error(json.dumps(body).encode()) == said


def test_a_log_probability_is_that_of_the_answer_or_none():
    assert read(with_log_probs("Hi", -1, -0.5)).log_prob == -1.5
    for content, value in [
        ("Hi", None),
        ("Hi", -9999.0),
        ("Hi", -1e400),
        ("<think>a</think>Hi", -1),
    ]:
        assert read(with_log_probs(content, -1, value)).log_prob is None


def test_an_unusable_choice_does_not_spoil_the_others():
    bodies = [completion(None), completion("a", "length"), completion("b")]
    usage = {"prompt_tokens": 3, "completion_tokens": 2}
    reply = read({"choices": [body["choices"][0] for body in bodies], "usage": usage})
    assert (reply.text, reply.truncated, reply.usage) == ("a", True, usage)
    assert [candidate["text"] for candidate in reply.candidates] == ["a", "b"]


def test_any_value_anywhere_gives_a_storable_reply_or_a_cause():
    rng = random.Random(0)
    odd = [None, True, 10**400, float("nan"), "", "\ud800", [], {}, [None], [[1]], {"type": []}]

    def spoilt(value):
        if rng.random() < 0.1:
            return rng.choice(odd)
        if isinstance(value, dict):
            return {name: spoilt(inner) for name, inner in value.items()}
        return [spoilt(inner) for inner in value] if isinstance(value, list) else value

    whole = with_log_probs([HI, {"type": "thinking", "thinking": [PLAN]}], -1)
    whole |= {"usage": {"prompt_tokens": 3}, "error": {"code": 500, "metadata": {"raw": "a"}}}
    outcomes = set()
    for _ in range(1000):
        try:
            stored = read(spoilt(whole))
        except ReplyFailedError as error:
            stored = str(error)
        outcomes.add(isinstance(stored, str))
        assert json.dumps(stored, allow_nan=False, ensure_ascii=False).encode()
    assert outcomes == {True, False}
