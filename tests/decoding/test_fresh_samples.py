"""A context that comes again gets other samples, the same ones by every road."""

import pytest

import jaxdial
from jaxdial import Responder, Sample
from jaxdial.conversation.dialogues import Dialogue
from jaxdial.decoding.decoder import Decoder
from jaxdial.simulation import corpus
from jaxdial.systems import model
from tests.decoding.test_own_models import RNN, Letters
from tests.helpers import json_lines
from tests.replies.reply_helpers import write_json_lines

SAMPLES = Sample(samples=16, max_length=3)
PROMPTS = ["a b", "c", "a b", "a b", "a b", "c", "a b"]


@pytest.fixture(scope="module")
def bot():
    return Responder.from_model(RNN, Letters(), bos=1, eos=0, max_context=8)


@pytest.fixture(scope="module")
def expected(bot):
    replies = bot.reply_batch(PROMPTS, strategy=SAMPLES)
    return [{one.text: one.count for one in reply.candidates} for reply in replies]


@pytest.fixture
def data(tmp_path):
    records = [{"id": f"q{n}", "prompt": prompt} for n, prompt in enumerate(PROMPTS)]
    return write_json_lines(tmp_path / "prompts.jsonl", records)


def counts(record):
    return {one["text"]: one["count"] for one in record["candidates"]}


def test_each_repeat_differs_and_the_first_is_as_if_alone(bot, expected):
    assert [expected.count(one) for one in expected] == [1] * len(PROMPTS)
    alone = bot.reply("c", strategy=SAMPLES)
    assert {one.text: one.count for one in alone.candidates} == expected[1]


def test_decode_draws_them_too_in_small_batches_and_across_a_resume(
    bot, expected, data, tmp_path, monkeypatch
):
    searched, search = [], Decoder.search

    def interrupted(decoder, contexts, *more):
        searched.extend(contexts)
        if len(searched) == 4:
            raise KeyboardInterrupt
        return search(decoder, contexts, *more)

    monkeypatch.setattr(Decoder, "search", interrupted)
    monkeypatch.setattr(corpus, "_CHUNK", 2)
    monkeypatch.setattr(model, "_BATCHES_AT_ONCE", 1)
    how = {"data": data, "model": bot, "strategy": SAMPLES, "output": tmp_path / "saved.jsonl"}
    with pytest.raises(KeyboardInterrupt):
        jaxdial.decode(**how, batch_size=1)
    jaxdial.decode(**how, batch_size=1, resume=True)
    assert len(searched) == len(PROMPTS) + 1
    assert [counts(line["strategies"]["sample"]) for line in json_lines(how["output"])] == expected


def test_self_chats_that_open_alike_differ_and_their_transcripts_count(bot, tmp_path):
    personas = [Dialogue((line,), ("hi", "hello")) for line in "ab"]
    how = {"data": personas, "conversations": 6, "exchanges": 1, "output": tmp_path / "chats.jsonl"}
    jaxdial.decode(model=bot, strategy=SAMPLES, self_chat=True, **how)
    openings = [counts(chat["turns"][0]) for chat in json_lines(how["output"])]
    assert [openings.count(one) for one in openings] == [1] * 6
    assert {sum(found.values()) for found in openings} == {16}


def test_compare_draws_them_too_when_it_adds_to_a_file(bot, expected, data, tmp_path):
    how = {"data": data, "model": bot, "systems": {"s": SAMPLES}, "output": tmp_path / "r.jsonl"}
    jaxdial.compare(**how, limit=1)
    jaxdial.compare(**how)
    assert [*map(counts, json_lines(how["output"]))] == expected
