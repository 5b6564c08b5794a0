import csv
import io
import json
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxdial import JaxdialError
from jaxdial.calibration.audit.scores import flaws
from jaxdial.ratings import make_request, names, read_ratings
from jaxdial.tables import table

HEADER = "system,annotator,score\n"


def read(source, scale=None, **named):
    (ratings,) = read_ratings(source, make_request(scale=scale, **named))
    return ratings


def rows_of(ratings):
    return [
        (ratings.system_names[s], ratings.annotator_names[a], score)
        for s, a, score in zip(ratings.system, ratings.annotator, ratings.score, strict=True)
    ]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "r.csv").write_bytes(text.encode())
        return tmp_path / "r.csv"

    return save


@pytest.mark.parametrize("seed", range(60))
def test_a_table_reads_alike_however_it_is_saved(saved, seed):
    rng = random.Random(seed)
    systems, annotators = ["a,b", 'the "best"', "x;y|z", "two\nlines"], ["007", "7", "NA", "zoë"]
    rows = [(rng.choice(systems), rng.choice(annotators), rng.randint(2, 8) / 2) for _ in range(12)]
    header = rng.choice([["system", "annotator", "score"], ["MODEL", "WorkerId", " Rating "]])
    order, mark, padding = rng.sample(range(4), 4), rng.choice(".,"), rng.choice(["", " "])
    text = io.StringIO()
    text.write(rng.choice(["", "\ufeff"]) + rng.choice(["", "Study 2, score per system\n\n"]))
    writer = csv.writer(
        text,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    for cells in [header, *((s, a, str(score).replace(".", mark)) for s, a, score in rows)]:
        writer.writerow([(*cells, "note")[column] + padding for column in order])
        writer.writerows(rng.choice([[], [[]], [[""] * 4]]))
    assert rows_of(read(saved(text.getvalue()))) == rows


def test_blank_scores_are_skipped_and_counted_and_equal_rows_are_kept(saved):
    ratings = read(saved(f"{HEADER}a,x,2\na,x,2\nb,y,\n{HEADER}b,y,NA\n"))
    assert (rows_of(ratings), ratings.skipped) == ([("a", "x", 2)] * 2, 2)
    assert ratings.warnings == [
        "Rows skipped for a blank score: 2 (line 4, line 6).",
        "Systems left out, as they have no score: 'b'.",
    ]


def test_a_dataframe_with_named_columns():
    frame = pd.DataFrame({"bot": ["a", "b"], "who": [7, 8], "fun": [50, None]})
    ratings = read(frame, (0, 100), annotator="who", score="Fun")
    assert (rows_of(ratings), ratings.skipped) == ([("a", "7", 50)], 1)
    with pytest.raises(JaxdialError, match=r"row 0: .* --scale"):
        read(frame, annotator="who", score="fun")


@pytest.mark.parametrize("twin", ["Beam", "beam.", "ｂｅａｍ"])
def test_names_that_hardly_differ_are_pointed_out(saved, twin):
    warning = flaws(read(saved(f"{HEADER}{twin},x,2\nbeam,x,3\n")))[0]
    assert repr(twin) in warning
    assert "spell them alike" in warning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'title\n{HEADER}"a\nb",x,1\n\na,x,5\n', "line 6: the score 5 is off the scale.*--scale"),
        (f"{HEADER}a,x,good\n", "line 2: the score 'good' is not a number"),
        (f"{HEADER}a,x,inf\n", "line 2: the score 'inf' is not a number"),
        (f"{HEADER}a,x,2,5\n", "line 2: has 4 cells"),
        (f"{HEADER[:-1]},note\na,x,2,\na,x,3,5,\n", "line 3: has 5 cells"),
        (f"a,x,1\n{HEADER}z,x,2\n", "line 1: looks like a rating"),
        (f"{HEADER}a,2\n", "holds no scores.*fewer cells.*line 2"),
        (f"{HEADER}a,,2\n", "line 2: has a score but no annotator"),
        (f'{HEADER}a,x,1\n"a,x,2\nb,x,3\n', "line 3: .* quotes"),
        ("system,annotator,fun\na,x,2\n", "no column is the score.*'fun'.*--score"),
        ("system,model,rater,score\na,b,x,2\n", "2 columns could be the system.*--system"),
        (f"{HEADER}a,x,0\na,x,3\n", "line 2: the score 0 is off the scale"),
        (f"{HEADER}a,x,yes\na,x,3\n", "line 2: the score 'yes' is not a number"),
        ("rater,variant,fun\nx,a,2\n", "no column is the system.*'variant'.*--system.*--wide"),
        ("bot,rater,turn,score\na,x,1,0\na,x,,1\n", "line 3: has a score but no turn"),
        ("bot,rater,turn,turn_id,score\na,x,1,1,0\n", "could be the turn.*--turn"),
        (f"{HEADER}a,x,1\n{HEADER[:-1]},note\nb,x,2,ok\n", "line 3: has 4 cells"),
        (f"a,x,1\n{HEADER[:-1]},note\nb,x,2,ok\n", "line 1: looks like a rating"),
        ("rater,code,answer\nx,1,3\nx,2,4\n", "no column is the system.*--wide"),
        (HEADER, "holds no scores"),
        ("\n", "is empty"),
        (",,\n", "no column is the system"),
    ],
)
def test_a_bad_table_names_the_place_and_the_cause(saved, text, message):
    with pytest.raises(JaxdialError, match=message):
        read(saved(text))


def test_a_mark_is_ambiguous_only_when_both_readings_are_on_the_scale(saved):
    path = saved(f'{HEADER}a,x,"1,250"\n')
    assert read(path).score.tolist() == [1.25]
    with pytest.raises(JaxdialError, match="thousands mark"):
        read(path, (0, 2000))


@pytest.mark.parametrize("scale", [(4, 1), (2, 2), (0, float("inf")), (float("nan"), 4)])
def test_a_senseless_scale(saved, scale):
    with pytest.raises(JaxdialError, match="--scale"):
        read(saved(f"{HEADER}a,x,2\n"), scale)


def test_limits(saved, monkeypatch):
    path = saved(HEADER + "".join(f"s{n},x,2\n" for n in range(201)))
    with pytest.raises(JaxdialError, match="201 systems"):
        read(path)
    monkeypatch.setitem(names.LIMITS, "annotator", 1)
    with pytest.raises(JaxdialError, match=r"line 3: .* 2 annotators"):
        read(saved(f"{HEADER}a,x,2\na,y,2\n"))
    path = saved(HEADER + "a,x,2\n" * 201)
    monkeypatch.setattr(table, "MAX_ROWS", 200)
    with pytest.raises(JaxdialError, match="more than 200 rows"):
        read(path)


ROWS = [("a", "007", 2), ("b", "7", 3.5), ("a", "NA", 4)]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_with_a_title_notes_and_an_id_that_excel_made_a_number(tmp_path):
    path = tmp_path / "r.XLSX"
    rows = [["Pilot"], [], [None, "Model", "Worker ID", "Rating"], *([None, *r] for r in ROWS)]
    book = workbook(path, notes=[["system", "made by"], ["a", "us"]], ratings=rows)
    book["ratings"]["C4"], book["ratings"]["C5"] = 7, 7
    book["ratings"]["C4"].number_format = "000"
    book.save(path)
    assert rows_of(read(path)) == ROWS
    workbook(path, first=rows, second=rows[:-1])
    with pytest.raises(JaxdialError, match=r"2 sheets.*'first', 'second'.*--sheet"):
        read(path)
    assert rows_of(read(path, sheet="Second")) == ROWS[:-1]
    path.write_text(HEADER)
    with pytest.raises(JaxdialError, match="cannot be read as a workbook"):
        read(path)


def test_json_lines_whose_records_differ_in_keys(tmp_path):
    records = [
        {"system": "a", "rater": "x"},
        *({"score": v, "system": s, "rater": a} for s, a, v in ROWS),
    ]
    (tmp_path / "r.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    (tmp_path / "r.json").write_text(json.dumps(records, indent=1))
    for name in ("r.jsonl", "r.json"):
        ratings = read(tmp_path / name)
        assert (rows_of(ratings), ratings.skipped) == (ROWS, 1)
    (tmp_path / "r.jsonl").write_text('{"system": "a"}\n3\n')
    with pytest.raises(JaxdialError, match="line 2: is not an object"):
        read(tmp_path / "r.jsonl")


def test_the_authors_array_is_on_0_to_3_and_no_pickle_is_loaded(tmp_path):
    np.save(path := tmp_path / "r.npy", np.array([[0, 5, 0], [1, 5, 1.0]]))
    ratings = read(path)
    assert (rows_of(ratings), ratings.scale) == ([("0", "5", 0), ("1", "5", 1)], (0, 3))
    assert not ratings.binary
    np.save(path, np.array([["a", "x", 1]], object))
    with pytest.raises(JaxdialError, match="array of numbers"):
        read(path)


def test_a_wide_table_says_how_it_was_read(saved):
    path = saved(
        "Rater;a;b;Mean;Comment\n007;2;;2;fine\n7;;3,5;3,5;\nNA;4;;4;\nAverage;3;3,5;;\nSD;1;1;;\n"
    )
    ratings = read(path)
    assert (rows_of(ratings), ratings.skipped) == (ROWS, 0)
    assert "one column per system: 'a', 'b'." in ratings.warnings[0]
    assert "line 5" in ratings.warnings[1]
    assert read(path, wide=["B"]).system_names == ["b"]
    pivoted = pd.DataFrame(ROWS, columns=["system", "rater", "score"]).pivot(
        index="rater", columns="system", values="score"
    )
    assert rows_of(read(pivoted)) == ROWS
    assert read(saved("rater,Base,Chat\nx,1,2\n")).system_names == ["Base", "Chat"]


@pytest.mark.parametrize(
    ("scores", "scale", "binary", "values"),
    [
        (["Yes", "no", "TRUE", "0"], None, True, [1, 0, 1, 0]),
        (["1.0", "0"], (0, 1), True, [1, 0]),
        (["1", "0"], (0, 3), False, [1, 0]),
        (["1", "0.5"], (0, 1), False, [1, 0.5]),
        (["1", "1"], None, False, [1, 1]),
    ],
)
def test_which_scores_are_binary(saved, scores, scale, binary, values):
    ratings = read(saved(HEADER + "".join(f"a,x,{score}\n" for score in scores)), scale)
    assert (ratings.binary, ratings.score.tolist()) == (binary, values)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for_and_not_guessed(tmp_path, encoding):
    (path := tmp_path / "r.csv").write_text(f"{HEADER}a,zoë,2\n", encoding)
    with pytest.raises(JaxdialError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding).annotator_names == ["zoë"]
    with pytest.raises(JaxdialError, match="not a known text encoding"):
        read(path, encoding="klingon")


def test_rows_swallowed_by_two_stray_quotes_are_pointed_out(saved):
    ratings = read(saved(f'{HEADER[:-1]},note\na,x,1,"so\na,y,2,ok\na,z,3,so"\n'))
    assert "line 2 holds lines that look like ratings" in ratings.warnings[0]
