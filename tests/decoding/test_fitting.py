"""What a model has no room for is marked or refused, and its thoughts are no answer."""

import json
import random
import re

import pytest

import jaxdial
from jaxdial.conversation.dialogues import Context, InstructedTurn
from jaxdial.conversation.replies import Candidate, without_thoughts
from jaxdial.models.loading import open_model
from tests.helpers import assert_refused, json_lines
from tests.models.transformers.tiny import TEMPLATE, write_model
from tests.replies.reply_helpers import write_json_lines

DOCUMENT = "Translate: " + "word " * 200 + "Thanks."
SHORT = jaxdial.Greedy(max_length=4)


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture(params=["chat_model", "tiny_model"])
def model(request):
    return request.getfixturevalue(request.param)


def test_a_message_that_cannot_fit_is_refused_by_every_road(cli, model, tmp_path):
    data = write_json_lines(tmp_path / "data.jsonl", [{"prompt": "hi"}, {"prompt": DOCUMENT}])
    bot, flags = jaxdial.load(model), ("--model", model, "--strategy", "greedy:max_length=4")
    with pytest.raises(jaxdial.JaxdialError, match="cut_messages"):
        bot.reply(DOCUMENT, strategy=SHORT)
    with pytest.raises(jaxdial.JaxdialError, match="cut_messages"):
        bot.log_prob("hi", DOCUMENT)
    assert_refused(cli("decode", *flags, DOCUMENT), "--cut-messages")
    assert_refused(cli("decode", *flags, "--data", data), "--cut-messages")
    asked = ("compare", *flags, "--data", data, "--output", tmp_path / "out.jsonl", "--json")
    (own,) = json.loads(cli(*asked).out)["systems"].values()
    assert (own["items"], len(own["failures"])) == (1, 1)

    assert jaxdial.load(model, cut_messages=True).reply(DOCUMENT, strategy=SHORT).message_cut
    assert "[a message was cut to fit]" in cli("decode", *flags, "--cut-messages", DOCUMENT).out
    cli(*asked, "--cut-messages")
    assert [row.get("message_cut") for row in json_lines(tmp_path / "out.jsonl")] == [None, True]


def test_dropped_turns_are_marked_and_stored(model, tmp_path):
    turns = [f"turn number {n} is here" for n in range(41)]
    reply = jaxdial.load(model).reply(turns, strategy=SHORT)
    assert 20 < reply.dropped_turns < 41
    assert not reply.message_cut
    assert jaxdial.load(model).reply(turns[-1:], strategy=SHORT).dropped_turns == 0
    roles = ["user", "assistant"] * 21
    messages = [{"role": role, "content": turn} for role, turn in zip(roles, turns, strict=False)]
    data = write_json_lines(tmp_path / "data.jsonl", [{"messages": messages}])
    saved = tmp_path / "out.jsonl"
    jaxdial.decode(model=model, data=data, prompts=True, strategy=SHORT, output=saved)
    assert json_lines(saved)[0]["strategies"]["greedy"]["dropped_turns"] == reply.dropped_turns
    assert jaxdial.compare(saved).replies["dropped_turns"].tolist() == [reply.dropped_turns]


def test_a_document_before_a_question_does_not_vanish_as_an_old_turn(chat_model):
    model = open_model(chat_model)
    prompt = model.encode_context(Context(["Hi", "Yes?", DOCUMENT, "OK", "Why?"], []))
    assert (prompt.too_long, prompt.dropped_turns) == (True, 2)
    text = model.decode(prompt.tokens)
    assert all(part in text for part in ("u:Translate: ", " [...] ", "Thanks.", "u:Why?"))


def test_the_system_message_of_a_dropped_turn_still_holds(chat_model):
    model = open_model(chat_model)
    turns = ["a", "b", InstructedTurn("c" * 50, before="French."), "d" * 50, "e"]
    assert "s:French." in model.decode(model.encode_context(Context(turns, [])).tokens)


def test_whatever_is_left_out_of_a_prompt_is_reported(model):
    model, rng = open_model(model), random.Random(0)
    for _ in range(100):
        sizes = [rng.choice([1, 5, 20, 120]) for _ in range(rng.choice([2, 4, 8]))]
        persona, *turns = (" ".join(["i"] * size) for size in sizes)
        prompt = model.encode_context(Context(turns, [persona]))
        assert len(prompt.tokens) <= model.max_context
        seen, kept = model.decode(prompt.tokens), sizes[0] + sum(sizes[1 + prompt.dropped_turns :])
        words = sum(word in ("i", "unk") for word in re.split(r"[^a-z]+", seen))
        assert words < kept if prompt.message_cut else words == kept


def test_thoughts_that_our_prompt_opened_are_no_answer(tmp_path):
    model = write_model(tmp_path, TEMPLATE.replace("<|turn|>a:", "<|turn|>a:<think>\n"))
    reply = jaxdial.load(model).reply("hi", strategy=SHORT)
    assert reply.text == ""
    assert reply.chosen.reasoning
    data = write_json_lines(tmp_path / "data.jsonl", [{"prompt": "hi"}])
    systems = {"a": {"model": model, "strategy": SHORT}}
    jaxdial.compare(data=data, systems=systems, output=tmp_path / "out.jsonl")
    (row,) = json_lines(tmp_path / "out.jsonl")
    assert (row["reply"], row["reasoning"]) == ("", reply.chosen.reasoning)
    assert "only thought" in row["fault"]


def test_candidates_are_told_apart_and_chosen_by_their_answers():
    written = ["cut off", "a\n</think>\n\nYes.", "b\n</think>\n\nYes.", "c\n</think>\n\nNo."]
    found = without_thoughts([Candidate(text, 0, 0, False) for text in written], opened=True)
    assert [(one.text, one.reasoning) for one in found] == [("Yes.", "a"), ("No.", "c")]
