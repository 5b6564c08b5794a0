"""The default models of scores and flags, against textbook cases and simulated truths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxdial
from jaxdial.calibration.methods import fit
from jaxdial.calibration.models import groups
from tests.calibration.simulated_scores import (
    KINDS,
    LOGIT,
    Design,
    Study,
    covered,
    differences,
    every_reply,
    some_of_each,
)


def table(ratings):
    return pd.DataFrame(
        {"system": ratings.system, "annotator": ratings.annotator, "score": ratings.score}
    )


@pytest.mark.parametrize(
    ("kind", "method", "model"),
    [
        ("stars", "ordinal", "ordinal"),
        ("points", "fitted", "star"),
        ("flags", "fitted", "binary"),
        ("slider", "fitted", "slider"),
    ],
)
def test_the_ratings_choose_the_model_and_the_signature_names_it(kind, method, model):
    ratings, truth = Study(kind, 3, 100, 6, qualities=(45, 55)).simulate(0)
    result = jaxdial.calibrate(table(ratings), scale=KINDS[kind])
    assert (result.method, result.model, result.warnings) == (method, model, [])
    assert f"|method:{method}|model:{model}|" in result.signature
    assert f"|{'importance' if model == 'star' else 'ep'}:8000|" in result.signature
    assert not any("--" in remark for remark in result.audit)
    found = result.systems.sort_values("name")
    np.testing.assert_array_less(np.abs(found["mean"] - truth), 3 * found["sd"])


def test_points_agree_with_their_definition_by_brute_force():
    rng = np.random.default_rng(0)
    design = some_of_each(rng, 2, 4, 4)
    scores = rng.normal(50 + rng.normal(0, 8, (2, 4))[design.system, design.annotator], 5)
    unit = np.sqrt((16 * scores.var() + (100 / 3) ** 2) / 17 / 2)
    met, same = np.eye(2)[design.system], design.annotator[:, None] == design.annotator
    # Spreads from their priors, weighted by the likelihood of all ratings as one Gaussian.
    noise, bias, taste = spreads = rng.exponential([1.5, 1.0, 0.3], (60_000, 3)).T
    parts = np.stack([np.eye(16), same, same * (met @ met.T)])
    covariances = 16 * met @ met.T + np.tensordot(np.maximum(spreads.T, 0.01) ** 2, parts, 1)
    precisions, values = np.linalg.inv(covariances), (scores - scores.mean()) / unit
    solved, contrast = precisions @ values, 16 * met @ [1, -1]
    misfit = solved @ values + np.linalg.slogdet(covariances)[1] + (0.25 / noise) ** 2
    lead, variance = solved @ contrast, 32 - precisions @ contrast @ contrast
    moments = np.stack([lead, lead**2 + variance, noise, bias, taste])
    lead, square, *expected = np.average(moments, 1, np.exp(-misfit / 2))

    found = fit(design.ratings(scores, (0, 100)), draws=10_000)
    drawn = differences(found.scores) / unit
    assert drawn.mean() == pytest.approx(lead, abs=0.02)
    assert drawn.std() == pytest.approx(np.sqrt(square - lead**2), rel=0.04)
    np.testing.assert_allclose([*found.spreads.values()], unit * np.array(expected), rtol=0.06)


def test_a_yes_rate_is_the_share_over_all_annotators():
    rng = np.random.default_rng(0)
    design = some_of_each(rng, 2, 1500, 6)
    felt = np.array([-2.8, -1.8])[design.system] + rng.normal(0, 1.7, 1500)[design.annotator]
    ratings = design.ratings(rng.logistic(felt) > 0, KINDS["flags"])
    shares = np.bincount(design.system, ratings.score) / 4500
    np.testing.assert_allclose(fit(ratings).scores.mean(axis=0), shares, atol=0.005)
    np.testing.assert_allclose(shares, [0.13, 0.23], atol=0.015)  # sigmoid(M) is 0.06 and 0.14


@pytest.mark.parametrize("kind", ["flags", "stars", "points"])
def test_the_turns_of_a_chat_count_for_as_much_as_a_test_over_chats_says(kind):
    ratings, _ = Study(kind, 2, 1, 120, turns=10, chat=1.5 * LOGIT, qualities=(50, 50)).simulate(0)
    means = ratings.score.reshape(60, 2, 10).mean(axis=2)
    expected = np.sqrt(means.var(axis=0, ddof=1).sum() / 60)
    assert differences(fit(ratings).scores).std() == pytest.approx(expected, rel=0.1)
    assert differences(fit(replace(ratings, conversation=None)).scores).std() < 0.65 * expected


@pytest.mark.parametrize("kind", ["flags", "stars", "points"])
def test_tastes_give_the_interval_of_a_paired_test_over_annotators(kind):
    ratings, _ = Study(kind, 2, 40, 40, taste=6, qualities=(48, 52)).simulate(0)
    means = table(ratings).pivot_table("score", "annotator", "system").to_numpy()
    expected = stats.sem(means[:, 0] - means[:, 1])
    assert differences(fit(ratings).scores).std() == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("raters", [1, 3])
def test_a_system_that_is_excellent_or_useless_gets_its_mean_and_its_doubt(raters):
    rng = np.random.default_rng(0)
    shares = [
        [0.25, 0.02, 0.03, 0.1, 0.6],
        [0.01, 0.04, 0.3, 0.55, 0.1],
        [0.02, 0.1, 0.5, 0.3, 0.08],
    ]
    replies = np.array([rng.choice(5, 300, p=own) + 1 for own in shares])
    design = every_reply(rng, 3, 20, 300, raters)
    slips = rng.choice([-1, 0, 1], len(design.system), p=[0.1, 0.8, 0.1])
    scores = np.clip(replies[design.system, design.item] + slips, 1, 5)
    found = fit(design.ratings(scores, KINDS["stars"]), draws=300).scores
    means = scores.reshape(3, 300, raters).mean(axis=2)
    np.testing.assert_allclose(found.mean(axis=0), means.mean(axis=1), atol=0.04)
    assert 0.9 < differences(found)[:, 0].std() / stats.sem(means[0] - means[1]) < 1.3


def test_the_spreads_and_the_biases_are_found():
    rng = np.random.default_rng(0)
    design, biases = some_of_each(rng, 8, 400, 4), rng.normal(0, 20, 400)
    found = fit(design.ratings(rng.normal(50 + biases[design.annotator], 10), (-99, 199)))
    assert found.spreads == pytest.approx({"noise": 10, "bias": 20}, rel=0.08)
    mean, square = found.bias_moments
    assert np.std((mean - biases) / np.sqrt(square - mean**2)) == pytest.approx(1, abs=0.1)


def test_turning_the_scale_over_turns_the_scores_over():
    ratings, _ = Study("stars", 3, 30, 4).simulate(0)
    upright, turned = (
        fit(one).scores for one in (ratings, replace(ratings, score=6 - ratings.score))
    )
    np.testing.assert_allclose(upright.mean(axis=0), 6 - turned.mean(axis=0), atol=0.01)


@pytest.mark.parametrize("count", [12, 1000])
def test_unanimous_flags_get_about_the_interval_of_a_binomial(count):
    design = some_of_each(np.random.default_rng(0), 2, count, 2)
    found = fit(design.ratings(np.ones(2 * count), KINDS["flags"]))
    doubt = 1 - np.quantile(found.scores, 0.025, axis=0)
    np.testing.assert_allclose(doubt, 3 / count, rtol=0.3)
    assert found.warnings() == []


ROWS = np.arange(600)
AWKWARD = {
    "constant": np.full(600, 3),
    "all at the top": np.full(600, 5),
    "each system has its own score": 1 + 2 * (ROWS % 3),
    "each annotator has their own score": 1 + ROWS // 6 % 5,
    "one odd rating": 5 - (ROWS == 0),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("count", [6, 600])
def test_ratings_without_noise_converge_to_intervals_with_a_width(name, count):
    design, scores = Design(ROWS[:count] % 3, ROWS[:count] // 6), AWKWARD[name][:count]
    found = fit(design.ratings(scores, KINDS["stars"]), draws=300)
    assert found.warnings() == []
    raw = np.bincount(design.system, scores) / (count / 3)
    np.testing.assert_array_less(
        np.abs(found.scores.mean(axis=0) - raw), 3 * found.scores.std(axis=0)
    )
    assert found.scores.std(axis=0).min() > 1 / count


def test_bundling_a_group_that_does_not_fit_keeps_the_intervals(monkeypatch):
    ratings, _ = Study("points", 3, 40, 3, items=200, taste=4).simulate(0)
    whole = fit(ratings, draws=300)
    monkeypatch.setattr(groups, "MOST_DENSE_EFFECTS", 50)
    monkeypatch.setattr(groups, "_BUNDLES", 60)
    bundled = fit(ratings, draws=300)
    assert (whole.inference["bundled"], bundled.inference["bundled"]) == (None, "taste")
    expected, found = differences(whole.scores), differences(bundled.scores)
    np.testing.assert_allclose(found.std(axis=0), expected.std(axis=0), rtol=0.2)
    np.testing.assert_allclose(
        found.mean(axis=0), expected.mean(axis=0), atol=expected.std(axis=0).max()
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "study",
    [
        Study("", 10, 300, 4, confounded=True),
        Study("", 8, 30, 3, items=15),
        Study("", 8, 20, 40, taste=5, unruly=True),
    ],
    ids=["confounded", "prompts", "tastes"],
)
def test_intervals_of_differences_cover_the_truth(kind, study):
    studies = (study._replace(kind=kind).simulate(seed) for seed in range(40))
    shares = [covered(fit(ratings, draws=300).scores, truth) for ratings, truth in studies]
    assert 0.91 < np.mean(shares) < 0.985


@pytest.mark.slow
@pytest.mark.parametrize(
    "study", [Study("stars", 4, 40, 5, confounded=True), Study("flags", 4, 30, 12, taste=4)]
)
def test_the_approximation_agrees_with_nuts(study):
    from tests.calibration.sampled_model import discrepancy, sampled_scores

    ratings, _ = study.simulate(0)
    shift, least, most, _ = discrepancy(fit(ratings).scores, sampled_scores(ratings, 2000))
    assert shift < 0.25
    assert 0.88 < least <= most < 1.12
