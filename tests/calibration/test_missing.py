import numpy as np
import pandas as pd
import pytest

from jaxdial.calibration import results
from jaxdial.calibration.missing import allowing_for_missing
from jaxdial.ratings.values import Attrition


def calibration(leader, rival, lower_is_better):
    means = np.array([5 - leader, 5 - rival] if lower_is_better else [leader, rival])
    draws = pd.DataFrame(np.random.default_rng(0).normal(means, 0.05, (400, 2)), columns=[*"ab"])
    return results.Calibration(
        method="fitted",
        scale=(1, 4),
        signature="made up",
        warnings=[],
        diagnostics={},
        skipped=0,
        systems=pd.DataFrame({"name": [*"ab"], "mean": means}),
        pairs=results.pairs_table(draws),
        draws=draws,
        lower_is_better=lower_is_better,
    )


@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize(
    ("means", "missing", "clear", "warned"),
    [
        ((3.4, 2.8), (24, 0), False, True),  # with 24 ones, a has 2.44
        ((3.4, 2.8), (0, 36), False, True),  # with 36 fours, b has 3.52
        ((3.9, 1.5), (24, 0), True, True),  # a keeps 2.74
        ((3.4, 2.8), (24, 24), True, False),
        ((3.4, 2.8), (24, 21), True, False),
        ((3.4, 2.8), (2, 0), True, False),
    ],
)
def test_no_difference_is_clear_that_missing_ratings_could_reverse(
    means, missing, clear, warned, lower_is_better
):
    given = calibration(*means, lower_is_better)
    assert given.pairs["clear"].all()
    attrition = {name: Attrition(60 - n, n) for name, n in zip("ab", missing, strict=True)}
    found = allowing_for_missing(given, attrition)
    assert (found.pairs["clear"][0], bool(found.warnings)) == (clear, warned)
    assert found.audit == found.warnings
    assert ("'a' over 'b'" in "".join(found.warnings)) != clear
    if warned:
        assert f"'a' lacks {missing[0]} of 60" in found.warnings[0]
