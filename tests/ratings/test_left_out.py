"""Rows that do not count, ratings that are missing, and which way is better."""

import random

import numpy as np
import pandas as pd
import pytest

from jaxdial import JaxdialError
from jaxdial.calibration.audit.agreement import agreement
from jaxdial.ratings import directed, make_request, read_judged, read_table
from jaxdial.ratings.findings import for_sharing


def frame(text):
    header, *rows = (line.split(",") for line in text.split("/"))
    return pd.DataFrame(rows, columns=header)


def read(table, **flags):
    table = frame(table) if isinstance(table, str) else table
    (found,) = (read_judged if "judge" in flags else read_table)(table, make_request(**flags))
    return found


@pytest.mark.parametrize(
    ("column", "good", "bad", "kind"),
    [
        ("AssignmentStatus", "Approved", "Rejected", "rejected"),
        ("Status", "AWAITING REVIEW", "REJECTED", "rejected"),
        ("ASSIGNMENT:status", "APPROVED", "REJECTED", "rejected"),
        ("RejectionTime", "", "2024-01-02 10:00", "rejected"),
        ("is_rejected", "False", "True", "rejected"),
        ("approved", "True", "False", "rejected"),
        ("exclude", "", "1", "rejected"),
        ("worker_status", "ok", "timed out", "rejected"),
        ("passed_attention_check", "1.0", "0.00E+00", "inattentive"),
        ("Answer.attn_failed", "no", "yes", "inattentive"),
        ("checks_failed", "0", "2", "inattentive"),
        ("Attention check", "pass", "FAIL", "inattentive"),
        ("anony", "true", "false", "unblinded"),
    ],
)
@pytest.mark.parametrize(
    ("header", "cells"),
    [("system,score", "x,3"), ("left,right,winner", "x,y,left"), ("x,y", "3,")],
)
def test_marked_rows_are_left_out_and_can_be_put_back(column, good, bad, kind, header, cells):
    table = f"worker,{column},{header}/u,{good},{cells}/secret,{bad},{cells}/w,{good},{cells}"
    found = read(table)
    assert found.annotator_names == ["u", "w"]
    (warning,) = (one for one in found.warnings if column in one and "left out" in one)
    assert "1 (row 1) of 3" in warning
    assert f"--keep {kind}" in warning
    assert "secret" not in for_sharing(warning, {})
    assert len(read(table, keep=kind).annotator) == 3
    assert read(table, where={column: bad}).annotator_names == ["secret"]


def test_a_reason_to_reject_marks_a_row_of_mturks_batch_file():
    rows = "system,worker,score,Reject/1,x,u,1,/2,x,v,2,Too fast"
    assert read(f"AssignmentId,{rows}").annotator_names == ["u"]
    assert read(f"number,{rows}").annotator_names == ["u", "v"]


def test_a_failed_check_takes_all_of_an_annotators_work():
    table = "system,worker,score,attention/x,u,1,/x,v,2,/check,u,1,failed/check,v,4,passed"
    assert read(table, where="system!=check").annotator_names == ["v"]


def test_a_check_that_could_be_read_either_way_is_pointed_out():
    found = read("system,worker,score,attention_check/x,u,1,True/x,v,2,False")
    assert (len(found.score), "a check or a pass" in found.guesses[0]) == (2, True)


def test_columns_that_only_look_like_marks_stay():
    assert len(read("system,worker,score,rejected,fact_check/x,u,1,Yes I do,failed").score) == 1
    assert len(read("system,worker,rejected/x,u,1/x,v,0", score="rejected").score) == 2


def test_rejected_work_does_not_reverse_the_ranking(reference_data):
    found = read(reference_data / "cases/rejected_work.csv", scale=(1, 5))
    x, y = np.bincount(found.system, found.score) / np.bincount(found.system)
    assert x - y == pytest.approx(0.30)


@pytest.mark.parametrize("seed", range(12))
def test_a_table_with_copies_reads_as_one_without(seed):
    rng = random.Random(seed)
    case = rng.choice(["conversation", "prompt", "AssignmentId"])
    answer = rng.choice(
        [
            lambda: {"system": rng.choice("xy"), "score": rng.randint(1, 4)},
            lambda: {"system": rng.choice("xy"), "turn": 1, "score": rng.randint(0, 1)},
            lambda: {"left": "x", "right": "y", "winner": rng.choice(["left", "right"])},
        ]
    )
    clean = pd.DataFrame({"worker": rng.choice("uvw"), case: n, **answer()} for n in range(30))
    copies = clean.sample(rng.randint(1, 30), random_state=seed)
    doubled = pd.concat([clean, copies], ignore_index=True).reset_index()
    if case != "prompt":
        doubled["submitted_at"] = range(len(doubled))
    if case == "conversation":
        doubled["id"] = range(len(doubled))
    found = read(doubled)
    assert list(found.annotator) == list(read(clean).annotator)
    assert f"an earlier one: {len(copies)} (row 30" in found.warnings[0]
    assert len(read(doubled, keep="doubled").annotator) == len(doubled)


@pytest.mark.parametrize(
    "table",
    [
        "system,worker,score/x,u,3/x,u,3",
        "system,item,score/x,p,3/x,p,3",
        "system,worker,chat,score/x,u,,3/x,u,,3",
        "id,system,worker,item,score/1,x,u,p,3/2,x,u,p,3",
        "system,worker,item,sample,score/x,u,p,1,3/x,u,p,2,3",
        "system,worker,item,seconds,score/x,u,p,12,3/x,u,p,9,3",
        # The turns of conversations, without a column for them.
        "system,worker,chat,score/x,u,a,0/x,u,a,0/x,u,b,0/x,u,b,1",
        "system,worker,chat,score/" + "/".join(f"x,u,{c},{s}" for c in "abc" for s in "334"),
    ],
)
def test_equal_rows_that_may_be_different_ratings_stay(table):
    assert len(read(table).score) == table.count("/")


def test_blank_scores_are_counted_by_system_but_not_a_wide_tables_gaps():
    found = read("system,worker,score/x,u,3/x,v,/x,w,NA/y,u,2")
    assert found.attrition == {"x": (1, 2), "y": (1, 0)}
    assert read("worker,x,y/u,3,/v,2,1").attrition == {}


@pytest.mark.parametrize("name", ["toxic", "Toxicity score", "n_errors", "isHarmful", "rank"])
def test_a_doubtful_name_needs_a_direction(name):
    questions = [read(f"system,worker,{name}/x,u,3", score=name)]
    with pytest.raises(JaxdialError, match="--lower-is-better, or --higher-is-better"):
        directed(questions, None, None)
    for lower, higher in [(True, None), (name, True), (None, True), (True, name), (False, None)]:
        (found,) = directed(questions, lower, higher)
        assert found.lower_is_better == (lower == name or (lower is True and higher is None))


def test_other_names_need_none():
    names = ["harmless", "harmony", "unbiased", "frankness", "interesting", "certainty", "badge"]
    questions = [read(f"system,worker,{name}/x,u,3", score=name) for name in names]
    assert not any(one.lower_is_better for one in directed(questions, None, None))
    with pytest.raises(JaxdialError, match="not among the questions"):
        directed(questions, "toxic", None)
    with pytest.raises(JaxdialError, match="cannot both"):
        directed(questions, "harmony", "Harmony")


@pytest.mark.parametrize("side", ["left", "second", "model_a"])
def test_one_side_among_systems_named_like_sides_is_refused(side):
    with pytest.raises(JaxdialError, match=f"row 1: .* as row 2 has the side '{side}'"):
        read(f"left,right,winner/A,B,A/B,A,A/A,B,{side}/B,A,A")


def test_labels_match_a_number_however_it_is_written():
    table = "left,right,winner/x,y,1/x,y,2/x,y,2.0/x,y,1.0/x,y,1.50"
    assert list(read(table, label={"1.0": 1, "2": 0, "1.5": 0.5}).outcome) == [1, 0, 0, 1, 0.5]
    scores = read("system,worker,score/x,u,9.0/x,v,2/x,w,-99.0", label=["9=4", "-99="])
    assert list(scores.score) == [4, 2]


def test_where_keeps_versions_apart():
    table = "system,worker,score,version/x,u,1,3.1/x,u,2,3.10/x,u,3,4.0"
    assert list(read(table, where={"version": ["3.1", "4"]}).score) == [1, 3]


def test_arenas_voters_and_mt_benchs_turns():
    votes = [(q, t, f"u{j}", f"model_{'ab'[t - 1]}") for q in "pq" for t in (1, 2) for j in (0, 1)]
    table = pd.DataFrame(votes, columns=["question_id", "turn", "judge_hash", "winner"])
    table = table.assign(model_a="x", model_b="y")
    found = read(table)
    assert (found.annotator_names, found.item.max(), agreement(found)) == (["u0", "u1"], 1, 1)
    judged = read(table.assign(gpt=table["winner"]), judge="gpt")
    assert sorted(judged.verdicts.value) == [0, 0, 1, 1]


def test_items_that_a_judges_table_spells_otherwise_are_named():
    verdicts = frame("system,item,gpt/x,1,3/x,10,3/x,7,2")
    found = read("system,item,score/x,1,3/x,007,2", judge="gpt", judge_file=verdicts)
    assert (
        "lacks: 1 of 2 ('007'). Items that only the judge's table has: 2 ('7', '10')"
        in (found.warnings[0])
    )


@pytest.mark.parametrize(
    "table",
    [
        "left,right,item,gpt,gpt_swapped/x,y,p,left,right/x,y,q,left,/y,x,r,,left",
        "left,right,item,gpt/x,y,p,left/y,x,p,left/x,y,q,left/y,x,q,/y,x,r,/x,y,r,left",
    ],
)
def test_a_judges_pair_counts_only_with_both_orders(table):
    found = read(table, judge="gpt")
    assert sorted(found.verdicts.value) == [0, 1]
    assert "the other order has none: 2 of 3." in found.warnings[-1]
    assert read(table, judge="gpt", keep="one-order").verdicts.size == 4
