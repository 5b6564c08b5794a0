"""Strengths against choix, and agreement against the krippendorff package."""

import os
from pathlib import Path

import choix
import krippendorff
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxdial
from jaxdial.calibration.audit.agreement import agreement
from jaxdial.ratings import make_request, read_table


def by_choix(choices: pd.DataFrame, names: pd.Series) -> np.ndarray:
    """The maximum-likelihood strengths of `names`, with a tie as half a win, centred on 0."""
    left, right = (pd.Index(names).get_indexer(choices[side]) for side in ("left", "right"))
    share = choices["winner"].map({"left": 1, "tie": 0.5, "right": 0})
    wins = np.zeros((len(names), len(names)))
    np.add.at(wins, (left, right), share)
    np.add.at(wins, (right, left), 1 - share)
    strengths = choix.ilsr_pairwise_dense(wins)
    return strengths - strengths.mean()


def test_where_bradley_and_terrys_model_holds_the_strengths_are_choixs():
    rng = np.random.default_rng(0)
    truth, (left, right) = rng.normal(size=8), rng.random((5000, 8)).argsort(axis=1)[:, :2].T
    winner = np.where(rng.random(5000) < expit(truth[left] - truth[right]), "left", "right")
    choices = pd.DataFrame({"left": left, "right": right, "winner": winner}).astype(str)
    systems = jaxdial.calibrate(choices).systems
    np.testing.assert_allclose(systems["mean"], by_choix(choices, systems["name"]), atol=0.02)


@pytest.mark.slow
def test_a_real_crowds_strengths_agree_with_choixs():
    if not (folder := os.environ.get("JAXDIAL_TEST_DATA")):
        pytest.skip("JAXDIAL_TEST_DATA does not name the folder of reference data")
    path = Path(folder) / "ratings/llmfao_crowd.csv"
    systems = jaxdial.calibrate(path).systems
    assert np.corrcoef(systems["mean"], by_choix(pd.read_csv(path), systems["name"]))[0, 1] >= 0.98


@pytest.mark.parametrize("seed", range(5))
def test_agreement_on_scores_is_krippendorffs_interval_alpha(seed):
    rng = np.random.default_rng(seed)
    scores = np.rint(rng.uniform(1, 4, 60) + rng.normal(0, 0.7, (5, 60))).clip(1, 4)
    scores[rng.random(scores.shape) < 0.5] = np.nan
    rater, reply = np.nonzero(~np.isnan(scores))
    columns = {"system": reply % 3, "item": reply // 3, "rater": rater}
    frame = pd.DataFrame(columns | {"score": scores[rater, reply]})
    (ratings,) = read_table(frame, make_request(item="item"))
    assert agreement(ratings) == pytest.approx(krippendorff.alpha(scores))
