import re

import numpy as np
import pandas as pd
import pytest

from jaxdial.calibration.audit import scores as audit
from jaxdial.calibration.results import annotators_table
from jaxdial.ratings import Request, read_ratings
from tests.calibration import simulated_scores as simulate


def read(rows):
    frame = pd.DataFrame(rows, columns=["system", "annotator", "conversation", "score"])
    return read_ratings(frame, Request())[0]


def remarks(ratings, method="paper"):
    biases = np.bincount(ratings.annotator, ratings.score) / np.bincount(ratings.annotator) - 2.5
    annotators = annotators_table(ratings, np.array([biases, biases**2]))
    return "\n".join(audit.remarks(ratings, annotators, method, "points"))


def test_equal_rows_are_normal_but_a_repeated_conversation_is_not():
    rows = [(system, "x", f"c{n}", 2) for system in "ab" for n in range(10)]
    assert audit.flaws(read(rows)) == []
    repeated = read([*rows, ("a", "x", "c3", 4), ("a", "y", "c4", 4)])
    (flaw,) = audit.flaws(repeated)
    assert "1 ('c3' by 'x')" in flaw
    assert len(repeated.score) == 22


def test_few_ratings_and_groups_that_share_no_annotator():
    rows = [("a", "x", "", 2)] * 10 + [("b", "x", "", 3)] * 10 + [("c", "y", "", 3)]
    few, groups = audit.flaws(read(rows))
    assert few.endswith(": 'c'.")
    assert "('a', 'b'), ('c')" in groups
    assert len(audit.flaws(read([*rows, ("b", "y", "", 1)]))) == 1


def test_annotators_worth_a_look():
    given = {"once": [4], "steady": [1, 1, 1], "twice": [2, 2], "varied": [2, 3, 3]}
    text = remarks(read([("a", who, "", score) for who in given for score in given[who]]))
    assert "one rating: 1 of 4 ('once')" in text
    assert "ratings: 1 ('steady')" in text
    assert "Harshest annotators, with their bias in points: 'steady' -1.50, 'twice'" in text
    assert "Most generous annotators, with their bias in points: 'once' +1.50" in text


@pytest.mark.parametrize("kind", ["points", "flags"])
def test_confounding_is_named_with_its_direction_and_its_cure(kind):
    ratings, _ = simulate.Study(kind, 10, 300, 4, confounded=True).simulate(0)
    generous_then_harsh = r"rated 's00[6-9]' were more generous than those who rated 's00[0-3]'"
    assert re.search(f"contradict.*{generous_then_harsh}.*default method", remarks(ratings))
    assert "contradict" not in remarks(ratings, "fitted")
    ratings, _ = simulate.Study(kind, 10, 300, 4).simulate(0)
    assert "contradict" not in remarks(ratings)


@pytest.mark.parametrize(("links", "named"), [(1, True), (60, False)])
def test_systems_that_few_annotators_link_are_named(links, named):
    rng = np.random.default_rng(0)
    annotator = np.repeat(np.arange(200), 2)
    system = np.where(annotator < links, np.arange(400) % 2, annotator % 2)
    scores = rng.normal(rng.normal(50, 8, 200)[annotator], 9)
    ratings = simulate.Design(system, annotator).ratings(scores, (0, 100))
    assert ("link some systems, such as 's000' and 's001'" in remarks(ratings, "fitted")) == named
