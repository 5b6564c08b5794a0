import asyncio
from collections import Counter
from functools import partial

import pytest

from jaxdial import Candidate, JaxdialError, Reply
from jaxdial.conversation.dialogues import Context
from jaxdial.decoding.code_labels import label_of
from jaxdial.replies.reply_sets import Item, SystemReply
from jaxdial.systems.asking import Asker
from jaxdial.systems.endpoint import EndpointSystem
from jaxdial.systems.function import FunctionSystem
from jaxdial.systems.system import AskingLimits, NotAskedError, ReplyFailedError, System


def items(count):
    return [Item(str(n), Context([str(n)], ["Be brief."])) for n in range(count)]


def ask_all(system, count):
    found = []
    asyncio.run(Asker(system).ask_all(items(count), found.extend))
    assert sorted(int(item.id) for item, _ in found) == list(range(count))
    return [reply for _, reply in found]


@pytest.mark.parametrize("status", [400, 401, 413, 422])
def test_any_failure_that_goes_on_ends_the_asking(endpoint, status):
    endpoint.script += ["Hi"]
    endpoint.answer = lambda _: status
    replies = ask_all(EndpointSystem(endpoint.system(concurrency=1)), 40)
    assert len(endpoint.requests) == 13
    assert sum(isinstance(reply, NotAskedError) for reply in replies) == 27


def test_a_run_of_items_that_fail_does_not_bar_the_rest():
    def fails_at_first(messages):
        return 1 // (int(messages[-1]["content"]) >= 30) * "Hi"

    replies = ask_all(FunctionSystem(fails_at_first), 300)
    assert Counter(map(type, replies)) == {ReplyFailedError: 30, SystemReply: 270}
    assert "ZeroDivisionError" in str(replies[0])
    assert "test_asking.py, line" in str(replies[0])


def test_empty_replies_are_kept_and_end_only_a_run_without_any_answer():
    assert Counter(map(type, ask_all(FunctionSystem(lambda _: ""), 30)))[SystemReply] == 12
    once = FunctionSystem(lambda messages: "Hi" if messages[-1]["content"] == "0" else None)
    assert [reply.text for reply in ask_all(once, 30)] == ["Hi", *[""] * 29]


def test_items_that_wait_together_share_a_batch_and_not_a_failure():
    class Batching(System):
        limits, sizes = AskingLimits(batch_size=4), []

        async def answer(self, items):
            self.sizes.append(len(items))
            return [
                ReplyFailedError() if item.id == "1" else SystemReply(item.id) for item in items
            ]

    async def together():
        asker = Asker(Batching())
        asked = [asyncio.create_task(asker.ask(item)) for item in items(7)]
        await asyncio.sleep(0)
        asked[0].cancel()
        return await asyncio.gather(*asked[1:], return_exceptions=True)

    failure, *replies = asyncio.run(together())
    assert isinstance(failure, ReplyFailedError)
    assert ([reply.text for reply in replies], Batching.sizes) == (list("23456"), [3, 3])


async def later(messages):
    return f"<think>so</think>{messages[0]['content']}"


@pytest.mark.parametrize(
    ("function", "text", "candidates"),
    [
        (later, "Be brief.", ["Be brief."]),
        (lambda _: ["a", "b"], "a", ["a", "b"]),
        (lambda _: (text for text in "ab"), "a", ["a", "b"]),
        (lambda _: {"role": "assistant", "content": "a"}, "a", ["a"]),
        (lambda _: [{"text": "a", "log_prob": -1}, Candidate("b", 0, 0, False)], "a", ["a", "b"]),
        (lambda _: Reply("b", tuple(Candidate(x, 0, 0, False) for x in "ab")), "b", ["a", "b"]),
        (lambda _: [], "", []),
    ],
)
def test_a_function_gives_a_reply_or_candidates(function, text, candidates):
    (reply,) = ask_all(FunctionSystem(function), 1)
    assert (reply.text, [one["text"] for one in reply.candidates]) == (text, candidates)


def test_a_function_that_gives_no_text_is_refused():
    with pytest.raises(JaxdialError, match="must return a text"):
        ask_all(FunctionSystem(lambda _: 4), 1)


def test_a_functions_label_changes_with_its_code_and_constants_but_not_by_calls():
    def greeter(greeting):
        def greet(messages, end="!"):
            calls.append(messages)
            return greeting + end

        calls = []
        return greet

    hi, label = greeter("Hi"), label_of(greeter("Hi"))
    hi([])
    assert label_of(hi) == label
    others = [greeter("Yo"), partial(hi, end="?"), lambda _: "a", lambda _: "b"]
    assert len({label, *map(label_of, others)}) == 5
