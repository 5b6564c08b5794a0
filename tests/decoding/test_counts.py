"""Each sample is counted for the candidate that it gave."""

import json
import re

import numpy as np
import pytest

import jaxdial
from jaxdial import Candidate, JaxdialError, Reply, Responder, Sample
from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import without_thoughts
from jaxdial.decoding.selection import selector_of
from jaxdial.replies.reply_files import read_replies
from jaxdial.search import search
from tests.decoding.test_own_models import RNN, Letters
from tests.helpers import json_lines

SAMPLES = Sample(samples=16, max_length=3)


class OneLetter(Letters):
    def decode(self, ids):
        return " ".join("a" for _ in ids)


@pytest.fixture(scope="module")
def bot():
    return Responder.from_model(RNN, Letters(), bos=1, eos=0, max_context=8)


def test_counts_follow_the_models_probabilities():
    strategy = Sample(samples=1000, min_length=0, max_length=2)
    found = search(RNN, np.array([[3, 4]]), strategy, bos=1, eos=0)
    assert found.counts.sum() == 1000
    assert ((found.counts > 0) == found.valid).all()
    ended = found.valid & (found.lengths < 2)
    assert ended.sum() > 3
    assert found.counts[ended] / 1000 == pytest.approx(np.exp(found.log_probs[ended]), abs=0.04)


def test_counts_add_up_where_other_tokens_give_the_same_text(bot):
    whole = bot.reply("a b", strategy=SAMPLES).candidates
    alike = Responder.from_model(RNN, OneLetter(), bos=1, eos=0, max_context=8)
    found = alike.reply("a b", strategy=SAMPLES).candidates
    assert len(found) < len(whole) < 16
    assert sum(one.count for one in whole) == sum(one.count for one in found) == 16


def test_other_thoughts_before_the_same_answer_add_up():
    texts = {"<think>a</think>Yes.": 2, "No.": 1, "<think>b</think>Yes.": 3}
    found = without_thoughts(
        [Candidate(t, -1, -1, False, count=n) for t, n in texts.items()], False
    )
    assert [(one.text, one.reasoning, one.count) for one in found] == [
        ("Yes.", "a", 5),
        ("No.", "", 1),
    ]


@pytest.mark.parametrize("name", ["mbr", "fresh:0"])
def test_agreement_is_with_every_sample(name):
    def chosen(count):
        texts = {"red fox": 1, "red hen": 1, "blue jay": count}
        reply = Reply("", tuple(Candidate(t, -1, -1, False, count=n) for t, n in texts.items()))
        return selector_of(name).select([Context(["hi"], [])], [reply], None)[0].text

    assert (chosen(1), chosen(2)) == ("red fox", "blue jay")


def test_a_replies_file_keeps_the_count_of_an_only_candidate(tmp_path):
    prompts, saved = tmp_path / "in.txt", tmp_path / "replies.csv"
    prompts.write_text("hi")
    sure = {"sure": lambda messages: Candidate("Yes.", -1, -1, False, count=16)}
    jaxdial.compare(data=prompts, systems=sure, output=saved)
    (reply,) = read_replies([saved]).replies["sure"].values()
    assert [one["count"] for one in reply.candidates] == [16]


def test_counts_are_printed_saved_and_read(bot, tmp_path):
    result = jaxdial.decode("a b", model=bot, strategy=SAMPLES)
    counts = [one.count for one in result.replies["sample"].candidates]
    assert [*map(int, re.findall(r"^ *\d+ +(\d+) ", str(result), re.MULTILINE))] == counts
    prompts, saved, again = (tmp_path / name for name in ("in.jsonl", "a.jsonl", "b.jsonl"))
    prompts.write_text('{"prompt": "a b"}\n')
    jaxdial.decode(data=prompts, model=bot, strategy=SAMPLES, output=saved)
    jaxdial.select(saved, select="mbr", output=again)
    (reply,) = read_replies([again]).replies["sample"].values()
    assert [one["count"] for one in reply.candidates] == counts

    (line,) = json_lines(saved)
    line["strategies"]["sample"]["candidates"][0]["count"] = 0
    saved.write_text(json.dumps(line))
    with pytest.raises(JaxdialError, match="count must be at least 1"):
        jaxdial.select(saved)
