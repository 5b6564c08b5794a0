"""Tables as crowd platforms, survey tools and spreadsheets export them."""

import csv
import io
import random

import pandas as pd
import pytest

from jaxdial import JaxdialError
from tests.ratings.test_reader import HEADER, ROWS, read, rows_of, workbook


@pytest.fixture
def rows(tmp_path):
    """Read a text in which ` / ` separates the lines."""

    def read_text(text, **flags):
        (tmp_path / "r.csv").write_text(text.replace(" / ", "\n"), "utf-8")
        ratings = read(tmp_path / "r.csv", **flags)
        return rows_of(ratings), " ".join(ratings.warnings)

    return read_text


SIDE_BY_SIDE = "worker,sys1,q1,sys2,q2 / u,oak,4,elm,1 / v,elm,2,oak,3"
FOUR = [("oak", "u", 4), ("elm", "u", 1), ("elm", "v", 2), ("oak", "v", 3)]


def test_pairs_of_columns_are_stacked(rows):
    assert rows(SIDE_BY_SIDE, system=["sys1", "sys2"], score=["q1", "q2"]) == (FOUR, "")
    found, _ = rows("bot,r1,s1,r2,s2 / oak,u,4,v,3", annotator=["r1", "r2"], score=["s1", "s2"])
    assert found == [("oak", "u", 4), ("oak", "v", 3)]


def test_turns_and_conversations_stack_too():
    columns = ["bot", "rater", "c1", "t1", "g1", "c2", "t2", "g2"]
    frame = pd.DataFrame([["oak", "u", "c", 1, 0, "d", 2, 1]], columns=columns)
    ratings = read(frame, score=["g1", "g2"], turn=["t1", "t2"], conversation=["c1", "c2"])
    assert (ratings.turn.tolist(), ratings.conversation) == ([0, 1], ["c", "d"])
    assert (ratings.question, ratings.score.tolist()) == ("g1 + g2", [0, 1])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"system": ["sys1", "sys2"], "score": "q1"}, "--system names 2 columns.*--score names 1"),
        ({"system": ["sys1", "sys2"], "score": ["q1", "q1"]}, "'q1' cannot have two roles"),
        ({"label": ["Good"]}, "TEXT=NUMBER"),
        ({"label": ["Good=nan"]}, "TEXT=NUMBER"),
        ({"label": ["Good=4", "good=3"]}, "another number"),
        ({"where": "q1>=2"}, "COL=VALUE or COL!=VALUE"),
        ({"system": "sys1", "score": "q1", "where": "lang=en"}, "no column is 'lang'.*--where"),
        ({"system": "sys1", "score": "q1", "where": "worker=x"}, "No row has 'x'.*'u', 'v'"),
    ],
)
def test_flags_that_do_not_fit(rows, flags, message):
    with pytest.raises(JaxdialError, match=message):
        rows(SIDE_BY_SIDE, **flags)


@pytest.mark.parametrize(
    "text",
    [
        'system,annotator,score,note / oak,u,4,"good / oak,v,3,fine / elm,u,2,so so" / elm,v,1,x',
        'system,annotator,score,note / oak,u,4,"good / oak,v,3 / elm,u,2,a, b" / elm,v,1,x',
        'system,annotator,score,note / oak,u,4,"good / oak,v,3 - Fair,so" / elm,v,1,x',
        'note,system,annotator,score / "good,oak,u,4 / so so",elm,u,2 / x,elm,v,1',
    ],
)
def test_swallowed_rows_are_pointed_out(rows, text):
    assert "line 2 holds lines that look like ratings" in rows(text)[1]


def test_a_comment_of_several_lines_is_no_swallowed_row(rows):
    assert rows('system,rater,score,note / oak,u,4,"good, / but 2, or 3, were odd"')[1] == ""


def test_summaries_in_a_long_table_are_left_out(rows):
    found, notes = rows(
        f"{HEADER}oak,Max,4 / oak,Average,3.5 / oak,SD,0.5 / elm,Max,1 / elm,Mean score:,1 / "
        "elm Total,,9 / Grand Total,,20"
    )
    assert found == [("oak", "Max", 4), ("elm", "Max", 1)]
    assert "summaries: 5 ('Average' on line 3, 'SD' on line 4" in notes


def test_a_system_that_may_be_a_summary_stays_and_is_named(rows):
    text = f"{HEADER}oak,u,4 / Mean,u,3"
    assert "'Mean' was taken for a system" in rows(text)[1]
    assert rows(text, where="system!=Mean")[0] == [("oak", "u", 4)]


QUALTRICS = [
    ["StartDate", "Progress", "Finished", "ResponseId", "oak", "elm"],
    ["Start Date", "Progress", "Finished", "Response ID", "How good,\nin all?", "And this?"],
    [f'{{"ImportId":"{name}"}}' for name in ("startDate", "p", "f", "_recordId", "QID1", "QID2")],
    ["2024-01-02", "100", "True", "u", "4 - Good", "1 - Bad"],
    ["2024-01-02", "50", "False", "v", "3 - Fair", ""],
]


def test_a_qualtrics_export(rows, tmp_path):
    csv.writer(text := io.StringIO()).writerows(QUALTRICS)
    found, notes = rows(text.getvalue())
    assert found == [*FOUR[:2], FOUR[3]]
    assert "--annotator" in notes
    assert rows(text.getvalue(), where="Finished=true")[0] == FOUR[:2]
    # Its workbooks have the questions, but no import ids.
    workbook(tmp_path / "q.xlsx", answers=QUALTRICS[:2] + QUALTRICS[3:])
    assert rows_of(read(tmp_path / "q.xlsx")) == found


@pytest.mark.parametrize(
    "cell",
    ["3 - Fair", "3-fair", "3 = Fair", "3. Fair", "3 (so-so)", "3 Fair", "3 stars", "Fair (3)"],
)
def test_a_number_with_words(rows, cell):
    assert rows(f"{HEADER}a,x,{cell}")[0] == [("a", "x", 3)]


@pytest.mark.parametrize("cell", ["3-4", "3 or 4", "3/4", "3 and a half", "3rd", "GPT-4", "Fair"])
def test_words_that_may_change_the_number_are_refused(rows, cell):
    with pytest.raises(JaxdialError, match=r"line 2: .* is not a number.*--label"):
        rows(f"{HEADER}a,x,{cell}")


def test_words_get_their_numbers_from_labels(rows):
    label = {"Very good": 4, "none": 1, "yes": 3, "Can't say": None}
    found, notes = rows("rater,oak,elm / u,very  GOOD,None / v,Yes,2 / w,can't say,", label=label)
    assert sorted(found) == sorted(FOUR)
    assert "blank score: 1 (line 4)" in notes
    with pytest.raises(JaxdialError, match="Good, labelled 5, is off the scale"):
        rows(f"{HEADER}a,x,Good", label=["Good=5"])


@pytest.mark.parametrize(
    "text",
    [
        "system,annotator,score,note / oak,u,4 / elm,u,1,hm / elm,v,2 / oak,v,3, / oak,w",
        'bot\trater\tscore\tnote / oak\tu\t4\t"fine" I guess / elm\tu\t1\t"hm / '
        'elm\tv\t2\t"a" or "b" / oak\tv\t3\tso"',
        "system annotator score / oak\tu\t4 / elm\tu\t1 / elm\tv\t2 / oak\tv\t3",
        "Pilot / Model  Worker ID  Score / oak\tu\t4 / elm\tu\t1 / elm\tv\t2 / oak\tv\t3",
        "system annotator score / oak  u 4 / elm  u 1 / elm  v 2 / oak  v 3",
        "score per system / rater\toak\telm / u\t4\t1 / v\t\t2 / v\t3\t",
    ],
)
def test_loosely_written_text(rows, text):
    assert rows(text)[0] == FOUR


@pytest.mark.parametrize("delimiter", ",;\t| ")
def test_no_header(rows, delimiter):
    text = " / ".join(delimiter.join(map(str, row)) for row in FOUR)
    with pytest.raises(JaxdialError, match="--no-header"):
        rows(text.replace(" / ", "\n").replace(" ", ","))
    found, notes = rows(text, no_header=True)
    assert (found, notes[:18]) == (FOUR, "Columns 1, 2 and 3")
    swapped = [(annotator, system, score) for system, annotator, score in FOUR]
    assert rows(text, no_header=True, system=2, annotator=1, score=3) == (swapped, "")


def test_a_first_row_that_looks_like_column_numbers_is_a_rating(rows, tmp_path):
    expected = [("1", "2", 3), ("2", "2", 4)]
    assert rows("1,2,3 / 2,2,4", no_header=True)[0] == expected
    workbook(tmp_path / "r.xlsx", ratings=[[1, 2, 3], [2, 2, 4]])
    assert rows_of(read(tmp_path / "r.xlsx", no_header=True)) == expected


def test_parquet(tmp_path):
    frame = pd.DataFrame([*ROWS, ("b", "x", None)], columns=["system", "rater", "score"])
    frame.astype({"system": "category"}).to_parquet(path := tmp_path / "r.parquet")
    assert (rows_of(read(path)), read(path).skipped) == (ROWS, 1)
    path.write_text(HEADER)
    with pytest.raises(JaxdialError, match="cannot be read as Parquet"):
        read(path)


@pytest.mark.parametrize("seed", range(10))
def test_where_keeps_what_pandas_would(seed):
    rng = random.Random(seed)
    choices = {"system": "ab", "rater": "uvw", "score": [1, 4], "control": [0, 1, None]}
    choices["lang"] = ["en", "DE", "fr"]
    frame = pd.DataFrame({name: rng.choices(values, k=60) for name, values in choices.items()})
    ratings = read(frame, where=["lang=en", "Lang = de", "control!=1"])
    kept = frame[(frame["lang"] != "fr") & (frame["control"] != 1)]
    assert rows_of(ratings) == list(kept.iloc[:, :3].itertuples(index=False, name=None))
    assert f"--where Lang=de: {(frame['lang'] == 'fr').sum()} (row" in ratings.warnings[0]


def test_a_value_that_no_row_has_is_pointed_out(rows):
    found, notes = rows("rater,ok,oak,elm / u,1,4,1", where="ok!=no")
    assert found == FOUR[:2]
    assert "--where ok!=no: 0 of 1. No row has 'no' there; the values are '1'." in notes


def test_what_other_keyboards_type(rows):
    found, notes = rows(f"{HEADER}oak,zo\u00eb,１．５ / oak,zoe\u0308,2")
    assert (found, notes) == ([("oak", "zoë", 1.5), ("oak", "zoë", 2)], "")


@pytest.mark.parametrize("empty", ["", ",,"])
def test_endless_empty_rows_meet_a_limit(rows, monkeypatch, empty):
    monkeypatch.setattr("jaxdial.support.files.MAX_EMPTY_LINES", 3)
    gap = f"{empty}\n" * 3
    assert len(rows(f"{HEADER}a,x,1\n{gap}a,y,1\n{gap}")[0]) == 2
    with pytest.raises(JaxdialError, match="line 3: begins more than 3 empty lines"):
        rows(f"{HEADER}a,x,1\n{gap}{gap}")
