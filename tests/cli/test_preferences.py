"""Preferences and items from the file to the report. Fits share their shapes, and so a program."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxdial
from jaxdial.calibration.analysis import analyse
from jaxdial.reporting.calibration_plots import calibration_figures
from tests.calibration import simulated_scores
from tests.helpers import ROOT

EXAMPLE = ROOT / "examples/simulated_preferences.csv"


@pytest.fixture(scope="module")
def result():
    return jaxdial.calibrate(EXAMPLE, item="prompt", draws=300)


def test_the_example_has_its_true_order_side_and_careless_annotator(result):
    assert list(result.systems["name"])[::3] == ["system-D", "system-A"]
    assert (result.model, result.items) == ("pairwise", 20)
    assert result.systems["mean"].sum() == pytest.approx(0, abs=1e-9)
    assert (result.systems[["wins", "ties", "losses"]].sum(axis=1) == 180).all()
    assert list(result.pairs["n"]) == [60] * 6
    assert result.side["low"] > 0
    assert result.annotators.set_index("name")["bias"].idxmax() == "simulated-00"
    assert re.search("always give the same answer.*'simulated-00'", " ".join(result.audit))


def test_the_intervals_are_as_wide_as_the_prompts_disagree(result):
    """A pair's share of wins is close to its mean over prompts, with that mean's standard error."""
    rows = pd.read_csv(EXAMPLE)
    won = rows["winner"].map({"left": 1, "tie": 0.5, "right": 0})
    sides = [rows.assign(system=rows.left, won=won), rows.assign(system=rows.right, won=1 - won)]
    by_prompt = pd.concat(sides).pivot_table("won", "prompt", "system")
    beats = 1 / (1 + np.exp(result.draws.to_numpy()[:, None] - result.draws.to_numpy()[..., None]))
    shares, by_prompt = (beats.sum(axis=2) - 0.5) / 3, by_prompt[result.draws.columns]
    np.testing.assert_allclose(shares.mean(axis=0), by_prompt.mean(), atol=0.04)
    assert shares.std(axis=0).mean() == pytest.approx(by_prompt.sem().mean(), rel=0.2)


def test_the_plots_show_the_results_figures(result):
    figures = calibration_figures(result)
    assert list(figures) == ["strengths", "ranks", "wins", "care"]
    ranks, wins = (figures[name].axes[0].images[0].get_array() for name in ("ranks", "wins"))
    np.testing.assert_allclose(ranks[:, 0], result.systems["p_best"])
    assert wins[0, 1] == result.pairs["p_win"][0] == pytest.approx(1 - wins[1, 0])


def test_the_page_keeps_names_as_text_and_lower_is_better_mirrors(cli, result, tmp_path):
    path, page = tmp_path / "p.csv", tmp_path / "report.html"
    path.write_text(EXAMPLE.read_text().replace("system-A", r"<b>$\x$"))
    flags = ["--item", "prompt", "--draws", 300, "--lower-is-better", "--json"]
    found = json.loads(cli("calibrate", path, *flags, "--report", page).out)
    first, last = found["systems"][0], result.systems.iloc[-1]
    assert (first["name"], first["mean"]) == (r"<b>$\x$", last["mean"])
    assert (first["rank_low"], first["rank_high"]) == (5 - last["rank_high"], 5 - last["rank_low"])
    assert (found["items"], found["alpha"], found["side"]) == (20, result.alpha, result.side)
    html = page.read_text("utf-8")
    assert r"&lt;b&gt;$\x$" in html
    assert not re.search("<b>|simulated-00", html)
    assert html.count('src="data:image') == 4


def test_scores_of_few_prompts_get_the_intervals_of_a_paired_test_over_prompts():
    rng = np.random.default_rng(0)
    system, item = np.divmod(np.arange(1200) // 20, 20)
    suits = rng.normal(0, 0.4, (3, 20))
    scores = rng.normal(2.5 + rng.normal(0, 0.3, 20)[item] + suits[system, item], 0.2)
    design = simulated_scores.Design(system, np.zeros_like(system))
    ratings = replace(design.ratings(scores), item=item, annotator_names=[""])
    found = analyse(ratings, "paper", 300, 0)
    assert (found.method, found.items, len(found.annotators)) == ("fitted", 20, 0)
    residuals = suits - suits.mean(axis=0) - suits.mean(axis=1, keepdims=True) + suits.mean()
    standard_error = np.sqrt(2 * np.sum(residuals**2) / (2 * 19) / 20)
    np.testing.assert_allclose(found.pairs["sd"], standard_error, rtol=0.2)
    assert found.spreads["noise"] == pytest.approx(0.2, rel=0.1)
