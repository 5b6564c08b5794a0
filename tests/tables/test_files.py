"""What all readers share: formats, headers, quotes and limits."""

import csv
import io
import json
import logging
import random

import pandas as pd
import pytest

from jaxdial import JaxdialError
from jaxdial.ratings import make_request, read_table
from jaxdial.replies import read_replies
from jaxdial.tables.files import open_records
from jaxdial.tables.formulas import guarded, unguarded

COLUMNS = ["prompt", "reply"]


@pytest.fixture
def cells(tmp_path):
    def read(text, name="t.tsv"):
        (tmp_path / name).write_bytes(text.encode())
        return cells_in(tmp_path / name)

    return read


def cells_in(path):
    (records,) = open_records(path, "row", COLUMNS).splits.values()
    return [list(record.values()) for _, record in records]


def random_rows(rng, pieces):
    def text():
        return "".join(rng.choices(pieces, k=rng.randint(1, 4)))

    return [[f"q{number}{text()}", text()] for number in range(rng.randint(1, 6))]


def written(rows, **how):
    csv.writer(text := io.StringIO(), **how).writerows([COLUMNS, *rows])
    return text.getvalue()


def test_a_tsv_without_quoting_reads_as_it_was_written(cells):
    rng = random.Random(0)
    for _ in range(400):
        rows = random_rows(rng, ['"', '"', "a", " ", ",", "'"])
        text = "\n".join("\t".join(row) for row in [COLUMNS, *rows])
        found = cells(text)
        if found != rows:
            # Then a program that quotes has written the very same file, or Excel has.
            with_quotes = [cell.strip() for row in rows for cell in row if '"' in cell]
            assert all(cell[0] == cell[-1] == '"' for cell in with_quotes)
            assert any('""' in cell or "," in cell for cell in with_quotes)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(("name", "delimiter"), [("t.tsv", "\t"), ("t.txt", "\t"), ("t.csv", ";")])
def test_a_table_with_quoting_reads_as_it_was_written(cells, quoting, name, delimiter):
    rng = random.Random(1)
    for _ in range(150):
        rows = random_rows(rng, ['"', "a", " ", ",", ";", "\n", "\n\t", "\u2028", "字"])
        assert cells(written(rows, delimiter=delimiter, quoting=quoting), name) == rows


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (['"To be or not', "fine", 'the screen is 5"', "ok"], None),
        (['"Hello"', "fine"], None),
        (['"To be, or not"', "yes, fine"], None),
        (['"To be, or not"', "fine"], ["To be, or not", "fine"]),
        (['"say ""hi"""', "fine"], ['say "hi"', "fine"]),
        (['"if x:\n\treturn"', 'a 5" screen'], ["if x:\n\treturn", 'a 5" screen']),
    ],
)
def test_the_rule_for_quotes_in_a_tsv(cells, replies, expected):
    text = "prompt\treply\n" + "".join(f"q\t{reply}\n" for reply in replies)
    assert cells(text) == [["q", reply] for reply in expected or replies]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.tsv", 'prompt\treply\nq\t"so" I say\nq\t"two\nlines"', "line 2: has text after"),
        ("t.csv", 'prompt,reply\nq,a\nq,"so\nq,b', "line 3: opens quotes that are never closed"),
        ("t.csv", "prompt,reply,,\nName fruits,apples, pears,", "line 2: has 'pears' in column 3"),
        ("t.csv", "prompt,reply\nName fruits,apples, pears", "line 2: has 3 cells"),
        ("t.csv", "1,a,b\nid,prompt,reply\n2,c,d", "line 1: .* stands above the header"),
        ("t.csv", "prompt,reply,reply\na,b,c", "has 'reply' twice"),
        ("t.txt", "Why?\tSo.\nWho?\tMe.", "is a table, and has no header"),
        ("t.jsonl", '{"a": 1\n{"a": 2}', "line 1: is not valid JSON"),
        ("t.ods", "", "Save the table as CSV"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(cells, name, text, message):
    with pytest.raises(JaxdialError, match=message):
        cells(text, name)


def test_every_format_gives_the_same_records(tmp_path):
    rows = [["Indent it.", "    x = 1"], ["None", "007"], ["long", "x" * 30_000]]
    frame = pd.DataFrame(rows, columns=COLUMNS)
    writers = {
        "t.csv": lambda path: frame.to_csv(path),
        "t.csv.gz": lambda path: frame.to_csv(path, index=False, sep=";"),
        "t.txt": lambda path: frame.to_csv(path, index=False, sep="\t"),
        "t.xlsx": lambda path: frame.to_excel(path, index=False, startrow=2, startcol=1),
        "t.parquet": frame.to_parquet,
        "t.json": lambda path: frame.to_json(path, orient="records", indent=1),
        "t.jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
    }
    for name, write in writers.items():
        write(tmp_path / name)
        assert cells_in(tmp_path / name) == rows, name


def test_a_cell_may_be_very_long(cells):
    rows = [["q", "a, b\n" * 40_000], ["r", "x" * 200_000]]
    assert cells(written(rows), "t.csv") == rows


def test_spaces_after_a_separator_are_padding_if_the_header_has_them(cells):
    assert cells('prompt, reply\nq, "a, b"', "t.csv") == [["q", "a, b"]]


def test_lines_in_a_text_are_taken_for_rows_only_where_quotes_can_swallow_any(tmp_path, caplog):
    caplog.set_level(logging.INFO, "jaxdial")
    vote = {"model_a": "oak", "model_b": "elm", "winner": "left", "why": "Or:\nkeep, drop, first"}
    (tmp_path / "v.jsonl").write_text(json.dumps(vote))
    pd.DataFrame([vote]).to_excel(tmp_path / "v.xlsx", index=False)
    for source in (tmp_path / "v.jsonl", tmp_path / "v.xlsx", pd.DataFrame([vote])):
        assert read_table(source, make_request())[0].warnings == []
    assert caplog.messages[-1] == (
        "DataFrame: took 'model_a' as the left system, 'model_b' as the right system, 'winner'. "
        "Not read: 'why'"
    )


@pytest.mark.parametrize("cell", ["=1+1", "'=1", "''-x", "'plain", "\t@a", "", -1])
def test_the_guard_against_formulas_can_be_undone(cell):
    assert unguarded(guarded(cell)) == cell
    assert not isinstance(cell, str) or not guarded(cell).startswith(tuple("=+-@\t"))


def test_a_stray_quote_on_a_short_row_swallows_no_rows(tmp_path):
    path = tmp_path / "replies.tsv"
    path.write_text('prompt\treply\tnote\nq1\t"To be\nq2\tfine\tx\nq3\tit is 5"\nq4\tok\ty\n')
    with pytest.raises(JaxdialError, match=r"line 2: lacks cells, and its quote runs on"):
        read_replies(path)
