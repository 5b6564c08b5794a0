import csv
import json
import re

import pytest

import jaxdial
from jaxdial.reporting.calibration_plots import calibration_figures
from jaxdial.reporting.tables import TextTable, latex, markdown
from tests.helpers import ROOT, assert_refused

NAMES = ["=1+1", r"<b>$a_\x$ & co"]


@pytest.fixture
def ratings(tmp_path):
    rows = [(NAMES[n % 2], f"<i>{n // 4}", 1 + n % 2 + n % 3, 4 - n % 2 - n % 3) for n in range(40)]
    with (tmp_path / "r.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("system", "rater", "score", "fun/joy"), *rows])
    return tmp_path / "r.csv"


def test_several_questions_in_one_run(cli, ratings):
    both = ["calibrate", ratings, "--score", "score", "--score", "fun/joy", "--draws", 300]
    questions = json.loads(cli(*both, "--json").out)["questions"]
    assert {q: found["systems"][0]["name"] for q, found in questions.items()} == {
        "score": NAMES[1],
        "fun/joy": NAMES[0],
    }
    rows = list(csv.DictReader(cli(*both, "--format", "csv", "--table", "pairs").out.splitlines()))
    assert [(row["question"], row["a"]) for row in rows] == [
        ("score", NAMES[1]),
        ("fun/joy", "'=1+1"),
    ]
    assert float(rows[0]["difference"]) == questions["score"]["pairs"][0]["difference"]
    assert r"fun/joy & 1 & =1+1 & 20 & " in cli(*both, "--format", "latex").out


def test_the_page_and_the_plots_keep_names_as_text_and_replace_nothing(cli, ratings, tmp_path):
    page, plots = tmp_path / "report.html", tmp_path / "new/plots"
    assert cli("calibrate", ratings, "--report", page, "--plots", plots).code == 0
    html = page.read_text("utf-8")
    assert r"&lt;b&gt;$a_\x$ &amp; co" in html
    assert not re.search("<[bi]>", html)
    assert re.findall(r'<td>(\d)</td><td class="text">(.)', html) == [("1", "&"), ("2", "=")]
    assert re.findall(r'(?:src|href)="(.{10})', html) == ["data:image"] * 4
    starts = sorted(path.read_bytes()[:4] for path in plots.iterdir())
    assert starts == [b"%PDF"] * 4 + [b"\x89PNG"] * 4
    assert_refused(cli("calibrate", ratings, "--report", page), "--overwrite")
    assert_refused(cli("calibrate", ratings, "--plots", plots), "--overwrite")
    assert_refused(cli("calibrate", ratings, "--report", ratings, "--overwrite"), "is the input")
    assert_refused(cli("calibrate", ratings, "--plots", plots, "--plot-system", "x"), "=1+1")


def test_figure_2_has_a_row_per_annotator(ratings):
    (axes,) = calibration_figures(jaxdial.calibrate(ratings, draws=100), "=1+1")["annotators"].axes
    shown = dict(
        zip((x.get_text() for x in axes.get_yticklabels()), axes.lines[0].get_xdata(), strict=True)
    )
    assert (len(shown), shown["<i>0"], shown["<i>1"]) == (10, 2, 1.5)


def test_markup_in_names_is_escaped():
    table = TextTable(["a"], [["[<x_1>|$5 & 10%\\\n"]])
    assert markdown(table).splitlines()[2] == r"| \[\<x\_1\>\|\$5 \& 10%\\  |"
    expected = r"{[}\textless{}x\_1\textgreater{}\textbar{}\$5 \& 10\%\textbackslash{}  \\"
    assert expected in latex(table).splitlines()


def test_thirty_systems_fit_a_terminal(cli, reference_data):
    lines = cli("calibrate", reference_data / "ratings/kulikov2019.csv").out.splitlines()
    assert len(lines) < 90
    assert re.fullmatch(r" 1 +m02 .* 2–30", lines[4])


def test_a_plan_from_a_pilot_or_from_spreads(cli):
    pilot = ROOT / "examples/simulated_ratings.csv"
    found = json.loads(cli("plan", pilot, "--difference", 0.3, "--json").out)
    assert (found["systems"], found["noise"]) == (3, pytest.approx(0.6, abs=0.06))
    stated = ["--noise", found["noise"], "--bias", found["bias"], "--systems", 3]
    assert json.loads(cli("plan", *stated, "--difference", 0.3, "--json").out) == found
    assert_refused(cli("plan", "--difference", 0.3), "pilot")
    assert_refused(cli("plan", *stated, "--difference", 0), "--difference")
    assert_refused(cli("plan", *stated, "--difference", 0.3, "--power", 80), "--power")
