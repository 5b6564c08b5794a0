"""`decode`, `select` and `compare` as functions, with users' own code."""

import csv
import io
import json

import pytest

import jaxdial
from jaxdial.api import comparing
from jaxdial.dialogues import read_dialogues
from tests.helpers import assert_refused, json_lines
from tests.replies.reply_helpers import write_json_lines

NOISY = """
import os

import jaxdial

print("loading")
narrow = jaxdial.Greedy(max_length=4)


def last(context, candidates):
    print("choosing")
    return -1


def length(reply):
    os.write(1, b"measuring")
    return len(reply)


def echo(messages):
    print("answering")
    return messages[-1]["content"]
"""


@pytest.fixture
def noisy(tmp_path):
    (tmp_path / "mine.py").write_text(NOISY)


def test_a_message_gets_the_replies_of_the_loaded_model(cli, tiny_model):
    bot = jaxdial.load(tiny_model)
    messages = [{"role": "system", "content": "cat lover."}, {"role": "user", "content": "hi !"}]
    result = jaxdial.decode(messages, model=bot, strategy=jaxdial.Beam())
    assert result.replies["beam"].text == bot.reply(messages, strategy="beam").text
    flags = ["--model", tiny_model, "--strategy", "beam", "--persona", "cat lover.", "hi !"]
    assert str(result) == cli("decode", *flags).out


def test_a_sweep_is_one_table_in_every_format(tiny_model, dialogues_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    sweep = ["beam:length_penalty=0", "beam:length_penalty=2"]
    dialogues = read_dialogues(dialogues_file)[:3]
    how = {"output": "~/saved.jsonl", "plots": "~/plots"}
    result = jaxdial.decode(data=dialogues, model=tiny_model, strategy=sweep, **how)
    assert list(result.strategies["name"]) == sweep
    assert (tmp_path / "plots/likelihood-diversity.png").is_file()
    assert [text.get_text() for text in result.plot().legends[0].texts][:2] == sweep
    f1 = result["strategies"][sweep[1]]["f1"]
    rows = csv.DictReader(io.StringIO(result.render("csv")))
    cells = {(row["strategy"], row["baseline"], row["figure"]): row["value"] for row in rows}
    assert float(cells[sweep[1], "", "f1"]) == f1 == result.strategies["f1"][1]
    for text in (*map(result.render, ("text", "markdown", "latex", "html")), result._repr_html_()):
        assert f"{f1:.3f}" in text
    again = jaxdial.select("~/saved.jsonl", select=[lambda _, found: 0, lambda _, found: -1])
    first, last = again.strategies["log_prob_mean"][:2]
    assert first == result["strategies"][sweep[0]]["log_prob_mean"] > last


def test_own_ideas_stand_beside_the_built_in_ones(tiny_model, dialogues_file):
    bot = jaxdial.load(tiny_model)
    (hello,) = bot.tokenize("hello")

    def no_hello(logits, tokens, length):
        return logits.at[hello].set(-float("inf"))

    systems = {
        "mine": jaxdial.Greedy(processors=[no_hello]),
        "echo": lambda messages: messages[-1]["content"],
        "several": lambda messages: ["yes", "no"],
    }
    result = jaxdial.compare(
        data=dialogues_file, systems=systems, strategy="greedy", model=tiny_model, limit=1
    )
    said = dict(zip(result.replies["system"], result.replies["reply"], strict=True))
    assert list(said) == ["mine", "echo", "several", "greedy"]
    assert "hello" in said["greedy"]
    assert "hello" not in said["mine"]
    assert (said["echo"], said["several"]) == (read_dialogues(dialogues_file)[0].turns[0], "yes")
    systems["greedy"] = jaxdial.Greedy(max_length=9)
    with pytest.raises(jaxdial.JaxdialError, match=r"max_length=40 and is greedy:max_length=9"):
        jaxdial.compare(
            data=dialogues_file, systems=systems, model=tiny_model, limit=1, output=result.output
        )


@pytest.mark.usefixtures("noisy")
def test_what_users_code_prints_stays_out_of_the_result(cli, tiny_model, dialogues_file, tmp_path):
    data = ["--data", dialogues_file, "--limit", 1, "--json"]
    (tmp_path / "s.toml").write_text('[[systems]]\nname = "echo"\nfunction = "mine.py:echo"')
    own = ["--model", tiny_model, "--strategy", "mine.py:narrow"]
    for arguments, printed in [
        (["decode", *data, *own, "--select", "mine.py:last", "--output", "c.jsonl"], "choosing"),
        (["select", "c.jsonl", "--select", "mine.py:last", "--json"], "choosing"),
        (
            ["compare", *data, *own, "--systems", "s.toml", "--metric", "mine.py:length"],
            "answering",
        ),
    ]:
        done = cli(*arguments)
        assert "loading" in done.err
        assert printed in done.err
        report = json.loads(done.out)
        assert "mine.py:narrow" in report.get("strategies", report.get("systems"))
    assert "max_length=4" in json_lines(tmp_path / "c.jsonl")[0]["signature"]


def test_many_systems_need_a_baseline(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(comparing, "MOST_SYSTEMS_WITHOUT_BASELINE", 3)
    rows = [{"system": name, "prompt": "hi", "reply": name} for name in "abcd"]
    path = write_json_lines(tmp_path / "r.jsonl", rows)
    assert_refused(cli("compare", path, "--json"), "4 systems", "at most 3", "--baseline")
    assert len(jaxdial.compare(path, baseline="a")["differences"]) == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "Pass one of"),
        ({"data": []}, "data must be a file"),
        ({"data": ["hi"]}, "data must be a file"),
        ({"data": "d.txt", "limit": 0}, "--limit must be at least 1"),
        ({"data": "d.txt", "output": "saved.csv"}, "End its name in .jsonl"),
        ({"message": "hi", "beams": 2}, "has no setting beams"),
        ({"message": "hi", "model": 3}, "model must be"),
    ],
)
def test_mistakes_in_a_call_are_explained(flags, message):
    with pytest.raises(jaxdial.JaxdialError, match=message):
        jaxdial.decode(**flags)


def test_compare_takes_dialogues_that_were_read(dialogues_file):
    def answered(data):
        systems = {"echo": lambda messages: messages[-1]["content"]}
        return jaxdial.compare(data=data, systems=systems, limit=3).replies

    assert answered(read_dialogues(dialogues_file)).equals(answered(dialogues_file))
    with pytest.raises(jaxdial.JaxdialError, match="data must be a file"):
        answered(["hi"])


def test_select_leaves_the_thoughts_in_a_released_file_out(tmp_path):
    texts = ["<think>\nso it is\n</think>\n\nyes", "<think>\nhm\n</think>\n\nyes", "no"]
    found = [{"text": one, "log_prob": -1, "score": -1, "truncated": False} for one in texts]
    turn = {"format_version": 1, "episode": 0, "turn": 0, "persona": [], "history": ["ok?"]}
    turn |= {"reference": "yes", "signature": "jaxdial:0.1.0|thinking:on"}
    turn["strategies"] = {"beam": {"text": texts[0], "candidates": found}}
    write_json_lines(tmp_path / "old.jsonl", [turn])
    result = jaxdial.select(tmp_path / "old.jsonl", output=tmp_path / "new.jsonl")
    assert result["strategies"]["beam"]["f1"] == 1
    (saved,) = json_lines(tmp_path / "new.jsonl")
    first, second = saved["strategies"]["beam"]["candidates"]
    assert (first["text"], first["reasoning"], first["count"]) == ("yes", "so it is", 2)
    assert second["text"] == "no"


def test_a_message_that_is_too_long_is_refused_before_any_search(tiny_model, tmp_path):
    data, output = tmp_path / "prompts.txt", tmp_path / "out.jsonl"
    data.write_text("hello\n" + "hello " * 2000)
    with pytest.raises(jaxdial.JaxdialError, match="does not fit"):
        jaxdial.decode(data=data, model=tiny_model, strategy="greedy", output=output)
    assert not list(tmp_path.glob("out*"))
