"""Reports, plots and tables as others get them."""

import csv
import io
import random

import numpy as np
import pandas as pd
import pytest

from jaxdial.calibration import analysis, results
from jaxdial.calibration.audit import scores as audit
from jaxdial.ratings import make_request, read_ratings
from jaxdial.reporting.calibration_plots import busiest
from jaxdial.reporting.pseudonyms import with_pseudonyms
from jaxdial.reporting.tables import csv_text


def calibration(rows, where=None, keep=None):
    """A result with the real audit, and with draws around the raw means in place of a sampler's."""
    frame = pd.DataFrame(rows, columns=["system", "annotator", "conversation", "score"])
    (ratings,) = read_ratings(frame, make_request(scale=(1, 4), where=where, keep=keep))
    means = np.bincount(ratings.system, ratings.score) / np.bincount(ratings.system)
    draws = np.random.default_rng(0).normal(means, 0.2, (200, len(means)))
    bias = np.bincount(ratings.annotator, ratings.score - 2.5) / np.bincount(ratings.annotator)
    systems = results.systems_table(ratings, draws)
    annotators = results.annotators_table(ratings, np.array([bias, bias**2 + 0.1]))
    warnings = audit.flaws(ratings)
    return results.Calibration(
        method="paper",
        scale=ratings.scale,
        signature="made up",
        warnings=warnings,
        diagnostics={"r_hat": 1.0, "ess": 200, "divergences": 0},
        skipped=0,
        systems=systems,
        pairs=results.pairs_table(pd.DataFrame(draws, columns=ratings.system_names)[systems.name]),
        audit=warnings + audit.remarks(ratings, annotators, "paper", analysis.bias_unit("star")),
        annotators=annotators,
        ratings=results.ratings_table(ratings),
    )


def test_no_id_is_left_in_a_result_with_pseudonyms():
    ids = ["SECRET", "secret", "Secret o'neil", "secret \"x\" 'y' \\", "secret" + "9" * 60]
    rows = [
        ("ab"[n % 2], name, f"{name}-{n % 2}", 1 + k % 4)
        for k, name in enumerate(ids)
        for n in range(4)
    ]
    result = calibration([*rows, ("a", "secret once", "c", 2)], keep="doubled")
    assert sum("secret" in finding.lower() for finding in result.audit) == 6
    first, second = with_pseudonyms([result, calibration(rows[4:], keep="doubled")])
    assert "secret" not in str([first.audit, first.warnings, *first.ratings["annotator"]]).lower()
    assert list(first.annotators["name"]) == [f"annotator {n}" for n in range(1, 7)]
    assert set(first.warnings) <= set(first.audit)
    assert list(second.ratings["annotator"]) == list(first.ratings["annotator"][4:-1])
    assert result.ratings["annotator"][0] == "SECRET"


def test_annotators_who_were_filtered_out_are_not_named_either():
    rows = [("a", f"secret-{n}", f"c{n}", 1 + n) for n in range(4)]
    where = ["annotator!=secret-0", "annotator!=secret-9", "system=a"]
    (shared,) = with_pseudonyms([calibration(rows, where)])
    assert "secret" not in str(shared.audit)
    assert "by --where annotator!=… --where annotator!=…: 1 (row 0) of 4." in shared.warnings[0]
    assert "by --where system=a: 0 of 3." in shared.warnings[1]


def test_numbered_systems_keep_their_names_among_numbered_annotators():
    rows = [("1", "1", f"a{n}", 4) for n in range(3)] + [("2", "2", f"b{n}", 1) for n in range(3)]
    (shared,) = with_pseudonyms([calibration(rows)])
    findings = "\n".join(shared.audit)
    assert "lean on the prior: '1', '2'." in findings
    assert "share no annotator: ('1'), ('2')." in findings
    assert "Most generous annotators, with their bias in points: annotator 2 +1.50." in findings


@pytest.mark.parametrize("seed", range(3))
def test_any_text_stays_in_its_cell(seed):
    rng, marks = random.Random(seed), ["\r", "\n", "\r\n", '"', ",", " ", "\x85", "\u2028", "é"]
    rows = [["x" + "".join(rng.choices(marks, k=3)) for _ in range(2)] for _ in range(200)]
    text = csv_text(["a\rb", "c"], rows)
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["a\rb", "c"], *rows]
    assert pd.read_csv(io.StringIO(text, newline="")).to_numpy().tolist() == rows
    assert csv_text(["a"], [[1]]) == "a\n1\n"


def test_a_plot_of_some_annotators_does_not_favour_the_harsh():
    harshest_first = pd.DataFrame({"size": [1] * 199 + [2]})
    shown = busiest(harshest_first).index
    assert 199 in shown
    assert 0.3 < (shown < 100).mean() < 0.7
