import json

import numpy as np
import pandas as pd
import pytest

import jaxdial
from jaxdial.calibration.sampling.diagnostics import diagnose
from tests.helpers import assert_refused


def test_calibration_can_reverse_the_raw_order():
    rows = [("A", "g", 3)] * 8 + [("B", "g", 4)] * 2 + [("A", "h", 1)] * 2 + [("B", "h", 2)] * 8
    table = pd.DataFrame(rows, columns=["system", "annotator", "score"])
    assert list(jaxdial.calibrate(table).systems["name"]) == ["B", "A"]
    result = jaxdial.calibrate(table, method="paper")
    systems, (pair,) = result.systems, result.pairs.itertuples()
    assert list(systems["name"]) == [pair.a, pair.b] == ["B", "A"]
    np.testing.assert_allclose(
        systems[["n", "raw_mean", "raw_sd"]], [[10, 2.4, 0.8], [10, 2.6, 0.8]]
    )
    np.testing.assert_allclose(systems[["mean", "sd"]], [[2.89, 0.65], [2.11, 0.65]], atol=0.02)
    np.testing.assert_allclose(
        systems["high"] - systems["low"], 2 * 1.96 * systems["sd"], rtol=0.03
    )
    assert pair.difference == pytest.approx(0.78, abs=0.03)
    assert 0.9 < pair.p_greater < 0.96
    assert result.warnings == []
    assert systems["p_best"][0] == pytest.approx(pair.p_greater)
    np.testing.assert_allclose(result.draws[["B", "A"]].mean(), systems["mean"])
    # Given M, a bias is 10/11 of the mean residual.
    residual = 3.2 - (0.8 * systems["mean"][1] + 0.2 * systems["mean"][0])
    assert list(result.annotators["name"]) == ["h", "g"]
    np.testing.assert_allclose(result.annotators["bias"][1], residual * 10 / 11, atol=0.06)


@pytest.mark.parametrize(
    ("name", "scale", "score"),
    [
        ("kulikov2019.csv", (1, 4), None),
        ("convai2_wild_scores.csv", (1, 5), None),
        ("ji2022_run1.csv", (0, 100), "interesting"),
    ],
)
def test_it_agrees_with_the_exact_posteriors(reference_data, name, scale, score):
    exact = pd.read_csv(reference_data / "ratings/exact_posteriors.csv")
    exact = exact[exact["file"] == name].sort_values("system")
    result = jaxdial.calibrate(
        reference_data / "ratings" / name, scale=scale, score=score, method="paper"
    )
    found = result.systems.sort_values("name")
    np.testing.assert_allclose(found[["n", "raw_mean"]], exact[["n", "raw_mean"]], atol=1e-3)
    tolerance = 0.02 * (scale[1] - scale[0]) / 3
    np.testing.assert_allclose(found[["mean", "sd"]], exact[["mean", "sd"]], atol=tolerance)
    assert result.diagnostics["r_hat"] < 1.01
    assert result.diagnostics["divergences"] == 0


@pytest.mark.slow
def test_the_binary_model_agrees_with_the_reference(reference_data):
    result = jaxdial.calibrate(
        reference_data / "ratings/convai2_wild_turns.csv", score="good", method="paper"
    )
    expected = [[0.676, 0.050], [0.594, 0.068], [0.656, 0.053], [0.507, 0.064]]
    found = result.systems.sort_values("name")[["mean", "sd"]]
    np.testing.assert_allclose(found, expected, atol=0.015)
    assert (result.model, list(result.spreads)) == ("binary", ["bias", "turn"])


def test_a_sampler_that_failed_is_a_warning():
    mixed = np.random.default_rng(0).normal(size=(4, 500, 2))
    assert diagnose(mixed, 0).warnings() == []
    assert "3 transitions diverged" in diagnose(mixed, 3).warnings()[0]
    apart = diagnose(mixed + np.arange(4)[:, None, None], 0)
    assert apart.r_hat > 1.4
    assert "R-hat is 1." in apart.warnings()[0]
    stuck = diagnose(np.zeros((4, 500, 2)), 0)
    assert stuck.r_hat is None
    assert "undefined" in stuck.warnings()[0]


def test_the_command_with_one_oddly_named_system(cli, tmp_path):
    path = tmp_path / "r.csv"
    path.write_text("system,annotator,score\n[red]\x1b[2J,x,5\nb,x,\n")
    assert_refused(cli("calibrate", path), "line 2", "--scale")
    report = json.loads(cli("calibrate", path, "--scale", 1, 5, "--json").out)
    assert (report["method"], report["scale"], report["skipped"]) == ("ordinal", [1, 5], 1)
    assert (report["systems"][0]["name"], report["pairs"]) == ("[red]\x1b[2J", [])
    shown = cli("calibrate", path, "--scale", 1, 5)
    assert "[red]\\x1b[2J" in shown.out
    assert f"{report['systems'][0]['mean']:.2f} ±" in shown.out
    assert "blank score: 1" in shown.err


@pytest.mark.parametrize("method", [None, "fitted"])
def test_constant_scores_have_intervals_of_some_width(method):
    rows = [(system, f"w{n}", 3) for system in "xy" for n in range(10)]
    table = pd.DataFrame(rows, columns=["system", "annotator", "score"])
    systems = jaxdial.calibrate(table, method=method).systems
    assert (systems["high"] - systems["low"] > 0.2).all()
