import csv
import io
import json
import random
import re

import openpyxl
import pandas as pd
import pytest

from jaxdial import JaxdialError
from jaxdial.ratings import Preferences, directed, make_request, read_table

HEADER = "left,right,winner\n"
SPELLINGS = [
    {1: "left", 0: "right", 0.5: "tie"},
    {1: "model_a", 0: "model_b", 0.5: "tie (bothbad)"},
    {1: "A", 0: "B", 0.5: "both_bad"},
    {1: "Response A is better", 0: "Response B is better", 0.5: "No preference"},
    {1: "LEFT", 0: "Right", 0.5: "Draw"},
]


def read(source, **named):
    (found,) = read_table(source, make_request(**named))
    return found


def rows_of(choices):
    assert isinstance(choices, Preferences)
    names, sides = choices.system_names, (choices.left, choices.right, choices.outcome)
    return [(names[left], names[right], won) for left, right, won in zip(*sides, strict=True)]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="p.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("seed", range(60))
def test_preferences_read_alike_however_they_are_saved(saved, seed):
    rng = random.Random(seed)
    systems = ["a,b", 'the "best"', "x;y|z", "007", "7", "NA", "zoë"]
    rows = [(*rng.sample(systems, 2), rng.choice([0, 0.5, 1])) for _ in range(12)]
    raters = [rng.choice(["ann", "07", "7"]) for _ in rows]
    words, by_name = rng.choice(SPELLINGS), rng.random() < 0.3
    header = rng.choice([["left", "right", "winner"], ["Model A", "model_b", " Preference "]])
    table = [[*header, "WorkerId", "comment"]]
    for (left, right, won), rater in zip(rows, raters, strict=True):
        winner = {1: left, 0: right}.get(won, words[won]) if by_name else words[won]
        table.append([left, right, winner, rater, rng.choice(["", "close, really", "tie"])])
    table.insert(rng.randint(1, len(table)), rng.choice([[""] * 5, table[0]]))
    order, padding, text = rng.sample(range(5), 5), rng.choice(["", " "]), io.StringIO()
    text.write(rng.choice(["", "\ufeff", "Choices, second round\n\n"]))
    writer = csv.writer(
        text, delimiter=rng.choice(",;\t"), lineterminator=rng.choice(["\n", "\r\n"])
    )
    writer.writerows([row[column] + padding for column in order] for row in table)
    found = read(saved(text.getvalue()))
    assert rows_of(found) == rows
    assert [found.annotator_names[index] for index in found.annotator] == raters


def test_every_format_gives_the_same_choices(saved, tmp_path):
    frame = pd.DataFrame({"left": ["x", "y"], "right": ["y", "z"], "winner": ["right", "tie"]})
    frame.to_parquet(tmp_path / "p.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on the study"])
    sheet = book.create_sheet("choices")
    for row in [list(frame), *frame.to_numpy().tolist()]:
        sheet.append(row)
    book.save(tmp_path / "p.xlsx")
    lines = saved(frame.to_json(orient="records", lines=True), "p.jsonl")
    for source in (frame, lines, tmp_path / "p.parquet", tmp_path / "p.xlsx"):
        assert rows_of(read(source)) == [("x", "y", 0), ("y", "z", 0.5)]


def test_chatbot_arenas_battles(saved):
    winners = ["model_a", "model_b", "tie", "tie (bothbad)", "both_bad"]
    battle = {"model_a": "x", "model_b": "y", "conversation_a": [{"role": "user"}], "turn": 1}
    battles = [battle | {"winner": w, "judge": f"arena_user_{len(w)}"} for w in winners]
    found = read(saved(json.dumps(battles), "battles.json"))
    assert list(found.outcome) == [1, 0, 0.5, 0.5, 0.5]
    assert len(found.annotator_names) == 4
    assert "'judge' was taken for the annotator" in found.guesses[0]
    verdicts = read(saved("model_a,model_b,winner,judge\nx,y,model_a,model_b\nx,y,tie,tie\n"))
    assert not verdicts.has_annotators


def test_arenas_column_for_each_outcome(saved):
    header = "model_a,model_b,winner_model_a,winner_model_b,winner_tie\n"
    assert list(read(saved(f"{header}x,y,0,1,0\nx,y,0,0,1\nx,y,1,0,0\n")).outcome) == [0, 0.5, 1]
    with pytest.raises(JaxdialError, match=r"line 3: must have 1 in one"):
        read(saved(f"{header}x,y,0,1,0\nx,y,1,1,0\n"))


def test_a_winner_that_is_a_side_and_a_name_is_settled_by_the_other_rows(saved):
    assert rows_of(read(saved(f"{HEADER}B,A,A\nA,C,C\n")))[0] == ("B", "A", 0)
    assert rows_of(read(saved(f"{HEADER}B,A,A\nC,D,B\n")))[0] == ("B", "A", 1)
    unsettled = read(saved(f"{HEADER}B,A,A\nA,B,A\n"))
    assert list(unsettled.outcome) == [0, 1]
    assert "taken for the system of that name" in unsettled.guesses[0]
    assert list(read(saved(f"{HEADER}B,A,A\nA,B,B\n"), label={"A": 1, "B": 0}).outcome) == [1, 0]
    with pytest.raises(JaxdialError, match=r"line 2: .* could be a side or a system"):
        read(saved(f"{HEADER}B,A,A\nC,D,B\nC,D,C\n"))


def test_numbers_are_no_winners_until_they_are_labelled(saved):
    path = saved(f"{HEADER}x,y,1\nx,y,2\nx,y,0\n")
    with pytest.raises(JaxdialError, match=r"line 2: the winner '1' is not .* --label"):
        read(path)
    assert list(read(path, label={"1": 1, "2": 0, "0": 0.5}).outcome) == [1, 0, 0.5]
    with pytest.raises(JaxdialError, match="--label 2=2"):
        read(path, label={"2": 2})


def test_what_is_left_out_is_counted(saved):
    found = read(saved(f"{HEADER}x,y,left\nx,z,\nx,x,tie\nTotal,,3\n"))
    assert (rows_of(found), found.skipped) == ([("x", "y", 1)], 1)
    expected = ["summaries: .*line 5", "blank winner: .*line 3", "one system: .*line 4", "'z'"]
    assert len(found.warnings) == len(expected)
    for pattern, warning in zip(expected, found.warnings, strict=True):
        assert re.search(pattern, warning)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (f"{HEADER}x,y,left\nx,y,z\n", {}, "line 3: the winner 'z' is not left, right, tie, 'x'"),
        (f"{HEADER}x,,left\n", {}, "line 2: has a winner but no system"),
        (f"{HEADER}x,y,\n", {}, "holds no choice"),
        (f"x,y,left\n{HEADER}x,y,left\n", {}, "line 1: .* above the header"),
        (f"{HEADER}x,y,left\n", {"scale": (1, 5)}, "--scale is for scores"),
        (f"{HEADER}x,y,left\n", {"left": "right"}, "'right'"),
        ("left,right,winner,prompt\nx,y,left,\n", {"item": "prompt"}, "line 2: .* no item"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused(saved, text, flags, message):
    with pytest.raises(JaxdialError, match=message):
        read(saved(text), **flags)


def test_several_questions_and_columns_of_any_name(saved):
    path = saved("one,two,better,ruder,lang\nx,y,one,two,en\ny,x,tie,,en\nx,y,two,two,de\n")
    request = make_request(
        left="one",
        right="two",
        winner=["better", "ruder"],
        where="lang=en",
    )
    better, ruder = directed(read_table(path, request), "ruder", None)
    assert (rows_of(better), better.lower_is_better) == ([("x", "y", 1), ("y", "x", 0.5)], False)
    assert (rows_of(ruder), ruder.lower_is_better) == ([("x", "y", 0)], True)


@pytest.mark.parametrize(
    "rows",
    [
        "left,right,winner,prompt\nx,y,left,p\nx,y,tie,q\nx,y,left,p\n",
        "system,rater,score,prompt\nx,u,1,p\nx,u,2,q\ny,u,3,p\n",
        "rater,prompt,x,y\nu,1,1,\nu,2,2,\nv,1,,3\n",
    ],
)
def test_prompts_are_used_unless_declined(saved, rows):
    found = read(saved(rows))
    assert (list(found.item), found.system_names) == ([0, 1, 0], ["x", "y"])
    assert not any("--item" in warning for warning in found.warnings)
    assert read(saved(rows), item="none").item is None


def test_prompts_that_group_no_rows_are_not_modelled(saved):
    assert read(saved("left,right,winner,question_id\nx,y,left,1\nx,y,tie,2\n")).item is None


def test_conversations_are_numbered_within_each_system(saved):
    flags = read(saved("system,rater,chat,score\nx,u,1,0\nx,u,1,1\ny,u,1,0\ny,u,,1\ny,u,,1\n"))
    assert list(flags.chat) == [0, 0, 1, 2, 3]


def test_scores_of_items_need_no_annotators(saved):
    long = read(saved("system,item,score\nx,p,1\ny,p,2\nx,q,3\ny,q,4\n"))
    wide = read(saved("prompt,x,y\np,1,2\nq,3,4\n"), item="prompt")
    for found in (long, wide):
        assert (list(found.item), list(found.score)) == ([0, 0, 1, 1], [1, 2, 3, 4])
        assert not found.has_annotators
        assert "no bias was removed" in found.guesses[-1]
