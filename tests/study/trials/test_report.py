"""What `calibrate DIR` makes of `rate` and `compare`."""

import csv
import json
import shlex
from dataclasses import replace

import pandas as pd
import pytest

import jaxdial
from benchmarks.annotator import Annotator
from jaxdial.calibration.analysis import analyse
from jaxdial.cli.calibrate_output import print_results, print_study
from jaxdial.ratings import make_request, read_table
from jaxdial.study.report import read_report
from jaxdial.study.store import exclusions, exports
from tests.helpers import ROOT, assert_refused, json_lines
from tests.study.trials.helpers import SCORE, WHY, WINNER, WRONG, reply_set, writers
from tests.study.trials.test_results import CHECK, by_number


def by_length(trial):
    left, right = map(len, trial["replies"])
    return "left" if left > right else "right"


def test_the_guides_three_commands_give_a_ranking(cli, serve, tmp_path, monkeypatch, capsys):
    lines = (ROOT / "docs/guide.md").read_text("utf-8").replace("$ ", "").splitlines()
    init, serving, calibrate = (shlex.split(one)[1:] for one in lines if one.startswith("jaxdial "))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    assert cli(*init).code == 0
    assert serving == ["study", "serve", init[2]]
    server = serve(folder := tmp_path / init[2])
    assert_refused(cli(*calibrate), "no ratings yet")
    for name in ("ann", "bob", "cy"):
        annotator = Annotator(server.url).join(name).do("start", {})
        while trial := annotator.state.get("trial"):
            annotator.do(f"trials/{trial['id']}/answers", {"answers": {"winner": by_length(trial)}})
    done = cli(*calibrate)
    assert "winner: 24 choices by 3 annotators on 8 items, among 2 systems" in done.out
    assert done.out.index("1   thorough") < done.out.index("2   brief")
    assert "Which reply is better?" in done.out

    # A study can have preferences and scores, whose tables have different columns.
    winner = jaxdial.calibrate(folder, winner="winner")
    table = pd.DataFrame({"system": [*"aabb"], "annotator": [*"uvuv"], "score": [4, 3, 1, 1]})
    results = [winner, jaxdial.calibrate(table, method="fitted")]
    capsys.readouterr()
    print_results(results, "csv", None)
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    found = [(row["question"], row["name"], row["wins"]) for row in rows[::2]]
    assert found == [("winner", "thorough", "24"), ("score", "a", "")]
    print_results(results, "markdown", "systems")
    for part in capsys.readouterr().out.split("\n\n"):
        assert len({line.count("|") for line in part.splitlines()}) == 1


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("preferences.csv", {"winner": "winner"}),
        ("scores.csv", {"score": "wrong", "lower_is_better": True}),
    ],
)
def test_a_study_is_calibrated_as_its_exports_are_by_item(study_of, tmp_path, file, flags):
    settings = {"questions": [WRONG, WHY, WINNER], "protocol": {"check_every": 2}}
    study = study_of("compare", reply_set(3, 2), checks=[CHECK], **settings)
    for name in ("ann", "bob", "cy"):
        study.work(name, by_number)
    exclusions.decide(tmp_path, ["bob"], True, "a test")
    exports.export(tmp_path, tmp_path / "export", overwrite=False)
    assert len(json_lines(tmp_path / "export/trials.jsonl")) == 21
    (expected,) = read_table(tmp_path / "export" / file, make_request(item="item", **flags))
    assert [one.question for one in read_report(tmp_path).questions] == ["winner", "wrong"]
    (found,) = read_report(tmp_path, [expected.question]).questions
    assert found.warnings == ["Excluded annotators: 1. Their ratings, which are left out: 6."]
    assert found.annotator_names == ["ann", "cy"]
    for name, value in vars(replace(found, warnings=[])).items():
        assert repr(value) == repr(getattr(expected, name)), name


def test_nothing_is_guessed_from_names(study_of, tmp_path):
    replies = reply_set(2, 3)
    replies.replies = dict(zip(["right", "left"], replies.replies.values(), strict=True))
    study = study_of("compare", replies)
    study.work("mean", lambda view: {"winner": by_number(view)["winner"]})
    (choices,) = read_report(tmp_path).questions
    assert (choices.annotator_names, choices.system_names) == (["mean"], ["left", "right"])
    assert list(choices.outcome) == list(choices.left == 0)


def test_a_study_that_has_just_begun_says_what_it_lacks(study_of, cli, tmp_path, capsys):
    study = study_of("rate", reply_set(3, 2), questions=[WHY, SCORE | {"scale": [0, 2]}])
    study.work("ann", lambda view: {"score": writers(view)[0]}, most=2)
    report = read_report(tmp_path)
    (scores,) = report.questions
    (unrated,) = {"system-0", "system-1", "system-2"} - set(scores.system_names)
    assert scores.warnings == [f"Systems left out, as they have no rating yet: {unrated!r}."]
    assert (scores.scale, list(scores.item)) == ((0, 2), [0, 0])
    # Without items the fit needs no compiling.
    results = [analyse(replace(scores, item=None), "fitted", 100, 0)]
    print_study(report, results, "json")
    assert list(json.loads(capsys.readouterr().out)["questions"]) == ["score"]
    print_study(report, results, "markdown")
    shown = capsys.readouterr().out
    assert "| score | How good? (0: bad, 2: fine) |" in shown
    assert f"| 1 | {max(scores.system_names)} | 1 |" in shown
    assert_refused(cli("calibrate", tmp_path, "--score", "why"), "free text", "'score'")
    assert_refused(cli("calibrate", tmp_path, "--winner", "good"), "'good' was not asked")
    assert_refused(cli("calibrate", tmp_path, "--item", "item"), "Leave out --item")
