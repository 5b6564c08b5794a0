"""`study init` with replies, and what a `study.toml` may say of them."""

import json
import re

import pytest

from jaxdial.replies import write_replies
from jaxdial.study.config import read_config
from jaxdial.study.trials.pins import study_units
from jaxdial.support.errors import JaxdialError
from tests.study.trials.helpers import SCORE, WHY, WINNER, reply_set, write_trial_study

CHECK = {"prompt": "Hi?", "replies": ["Hi."], "expect": {"score": 5}}


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text('prompt,reply\nHi?,"Two\nlines"\nBye?,=1+1\n')
    (tmp_path / "new.jsonl").write_text(json.dumps({"prompt": "Hi?", "reply": "  Hello"}))


@pytest.mark.parametrize("repeat", [[], ["--replies"]])
def test_a_study_keeps_its_own_copy_of_several_files(cli, outputs, tmp_path, repeat):
    done = cli("study", "init", "s", "--replies", "old.csv", *repeat, "new.jsonl")
    assert "Systems: 'old', 'new'. Items: 2. Pairs to compare: 1.\nSome items" in done.out
    (tmp_path / "old.csv").unlink()
    (unit,) = study_units(tmp_path / "s", read_config(tmp_path / "s"))
    assert (unit.systems, unit.replies) == (("new", "old"), ("  Hello", "Two\nlines"))


@pytest.mark.parametrize("task", ["chat", "rate", "compare"])
def test_the_templates_examples_work_once_they_are_uncommented(cli, outputs, tmp_path, task):
    replies = ["--replies", "old.csv", "new.jsonl"] * (task != "chat")
    assert cli("study", "init", "s", "--task", task, *replies).code == 0
    path = tmp_path / "s/study.toml"
    examples = re.compile(r"^# \[\[(questions|checks)\]\].*\n(#.*\n)+", re.MULTILINE)
    path.write_text(examples.sub(lambda m: re.sub("(?m)^# ", "", m[0]), path.read_text()))
    config = read_config(path.parent)
    expected = (task, 2, 0) if task == "chat" else (task, 3, 1)
    assert (config.task, len(config.asked), len(config.checks)) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("s --task rate", "--task rate needs replies"),
        ("s --task chat --replies old.csv", "--replies goes with --task rate or compare"),
        ("s old.csv", "any files after --replies"),
        ("--replies old.csv new.jsonl s", "Name the study's folder before --replies"),
        ("s --replies old.csv", "a comparison needs two systems"),
        ("s --replies old.csv lost.csv", "lost.csv"),
    ],
)
def test_a_mistaken_command_writes_nothing(cli, outputs, tmp_path, arguments, message):
    done = cli("study", "init", *arguments.split())
    assert (done.code, message in done.err) == (2, True), done.err
    assert not (tmp_path / "s").exists()


def test_a_file_in_the_copys_place_is_used_as_it_is_and_never_replaced(cli, outputs, tmp_path):
    write_replies(own := tmp_path / "replies.jsonl", reply_set(2, 2))
    own.write_bytes(content := own.read_bytes() + b"\n")
    assert "exists" in cli("study", "init", ".", "--replies", own, "old.csv").err
    assert cli("study", "init", ".", "--replies", own).code == 0
    assert own.read_bytes() == content


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("chat", {}, "replies is not a setting of the task 'chat'"),
        ("rate", {"protocol": {"scale": [1, 7]}}, "scale is not a setting of the task 'rate'"),
        ("rate", {"questions": [WHY]}, 'needs a "scale" or a "yes-no"'),
        ("rate", {"questions": [WINNER]}, '"compare", and no other, needs a "preference"'),
        ("compare", {"questions": [SCORE]}, '"compare", and no other, needs a "preference"'),
        ("rate", {"questions": [SCORE, WHY | {"name": "Score"}]}, "'Score' is taken"),
        ("rate", {"questions": [SCORE | {"name": "item"}]}, "'item' is taken"),
        ("rate", {"questions": [SCORE | {"name": "a b"}]}, "questions number 1 name"),
        ("rate", {"checks": [CHECK, CHECK]}, "two checks have the same"),
        ("compare", {"checks": [CHECK]}, "checks number 1: replies must list two replies"),
        ("rate", {"checks": [CHECK | {"expect": {"good": 1}}]}, "can name only score"),
        ("rate", {"checks": [CHECK | {"expect": {"score": True}}]}, "some, but not all, of: 1, 2"),
        ("rate", {"checks": [CHECK | {"expect": {"score": [1, 2, 3, 4, 5]}}]}, "but not all"),
    ],
)
def test_settings_that_do_not_fit_are_refused(tmp_path, task, settings, message):
    with pytest.raises(JaxdialError, match=message):
        read_config(write_trial_study(tmp_path, task, **settings))
