"""With equal systems, at most 1 report in 20 calls any difference clear."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from jaxdial.calibration.results import Calibration, clear_together, pairs_table


def posterior(means, rng, freedom=None, count=1000):
    """Draws around `means` with errors of 1, or with a t distribution's shared doubt of them."""
    errors = rng.normal(size=(count, len(means)))
    if freedom:
        errors /= np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)
    return pd.DataFrame(np.sort(means)[::-1] + errors)


@pytest.mark.parametrize(
    ("systems", "freedom", "studies"), [(2, None, 600), (20, None, 100), (20, 4, 100)]
)
def test_equal_systems_seldom_get_a_clear_pair(systems, freedom, studies):
    rng, claims, single = np.random.default_rng(0), [], []
    for _ in range(studies):
        error = np.sqrt(freedom / rng.chisquare(freedom)) if freedom else 1
        pairs = pairs_table(posterior(rng.normal(0, error, systems), rng, freedom, 500))
        claims.append(pairs["clear"].any())
        single.append((pairs["low"] > 0).any())
    assert np.mean(claims) < 0.05 + 2 * np.sqrt(0.05 * 0.95 / studies)
    assert claims == single if systems == 2 else np.mean(single) > 0.3


def test_intervals_are_the_quantiles_of_the_draws():
    draws = posterior([1, 0], np.random.default_rng(0), count=77)
    expected = np.quantile(draws[0] - draws[1], [0.025, 0.975])
    np.testing.assert_allclose(pairs_table(draws)[["low", "high"]], [expected])


def test_a_real_lead_is_clear_among_many_equals():
    rng = np.random.default_rng(0)
    pairs = pairs_table(posterior(np.append(10, rng.normal(size=59)), rng))
    assert list(pairs["clear"]) == list(pairs["a"] == 0)


def test_the_questions_of_a_report_share_the_risk_and_what_was_withdrawn_stays_so():
    def result(lead):
        draws = posterior([lead * 2**0.5, 0], np.random.default_rng(0), count=20_000)
        given = {"method": "", "scale": (0, 1), "signature": "", "warnings": [], "skipped": 0}
        tables = {"systems": pd.DataFrame(), "pairs": pairs_table(draws), "draws": draws}
        return Calibration(**given, **tables, diagnostics={})

    narrow, wide = result(2.15), result(4)
    withdrawn = replace(wide, pairs=wide.pairs.assign(clear=False))
    assert clear_together([narrow])[0].pairs["clear"].all()
    found = clear_together([narrow, wide, withdrawn])
    assert [one.pairs["clear"][0] for one in found] == [False, True, False]
