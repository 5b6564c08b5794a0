import csv
import io
import random

import pandas as pd
import pytest

from jaxdial import JaxdialError
from jaxdial.ratings import read_ratings, reader

HEADER = "system,annotator,score\n"


def read(source, scale=(1, 4), **named):
    return read_ratings(source, scale, {"system": None, "annotator": None, "score": None} | named)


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
    assert ratings.warnings() == ["Rows skipped for a blank score: 2."]


def test_a_dataframe_with_named_columns():
    frame = pd.DataFrame({"bot": ["a", "b"], "who": [7, 8], "fun": [50, None]})
    ratings = read(frame, (0, 100), annotator="who", score="Fun")
    assert (rows_of(ratings), ratings.skipped) == ([("a", "7", 50)], 1)
    with pytest.raises(JaxdialError, match=r"row 0: .* --scale"):
        read(frame, annotator="who", score="fun")


def test_names_that_differ_only_in_case_are_pointed_out(saved):
    (warning,) = read(saved(f"{HEADER}Beam,x,2\nbeam,x,3\n")).warnings()
    assert "'Beam' and 'beam'" in warning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'title\n{HEADER}"a\nb",x,1\n\na,x,5\n', "line 6: the score 5 is off the scale.*--scale"),
        (f"{HEADER}a,x,good\n", "line 2: the score 'good' is not a number"),
        (f"{HEADER}a,x,inf\n", "line 2: the score 'inf' is not a number"),
        (f"{HEADER}a,x,2,5\n", "line 2: has 4 cells"),
        (f"{HEADER[:-1]},note\na,x,2,\na,x,3,5,\n", "line 3: has 5 cells"),
        (f"a,x,1\n{HEADER}z,x,2\n", "line 1: looks like a rating"),
        (f"{HEADER}a,2\n", "line 2: has 2 cells"),
        (f"{HEADER}a,,2\n", "line 2: has a score but no annotator"),
        (f'{HEADER}a,x,1\n"a,x,2\nb,x,3\n', "line 3: .* quotes"),
        ("system,annotator,fun\na,x,2\n", "no column is the score.*'fun'.*--score"),
        ("system,model,rater,score\na,b,x,2\n", "2 columns could be the system.*--system"),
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
    monkeypatch.setattr(reader, "MAX_ROWS", 200)
    with pytest.raises(JaxdialError, match="more than 200 rows"):
        read(path)
