import numpy as np
import pytest

from jaxdial import Candidate, Reply
from jaxdial.metrics.tally import Tally, Turn, comparison, summary


def turn(text, log_prob=-1.0, others=(), reference=None):
    candidates = tuple(Candidate(one, log_prob, 0, False) for one in (*others, text))
    return Turn(Reply(text, candidates), reference)


def test_repetition_and_the_ceiling_of_f1():
    tally = Tally()
    tally.add([turn("i like dogs", -8, ["cats"], "cats"), turn("i like fish"), turn("I like dogs")])
    found = summary(tally)
    assert (found["repeated_bigrams"], found["repeated_replies"]) == (3 / 4, 1 / 2)
    assert (found["f1"], found["best_f1"], found["log_prob_per_token"]) == (0, 1, -10 / 12)
    assert found["intervals"]["f1"] is None


def test_intervals_are_over_conversations_and_differences_are_paired():
    levels, tallies = np.random.default_rng(0).normal(-10, 2, 100), {"a": Tally(), "b": Tally()}
    for level in levels:
        tallies["a"].add([turn("hi", level)] * 5)
        tallies["b"].add([turn("hi", level + 0.1)] * 5)
    report = comparison(tallies)
    low, high = report["strategies"]["a"]["intervals"]["log_prob_mean"]
    assert high - low == pytest.approx(2 * 1.96 * levels.std() / 10, rel=0.1)
    assert report["differences"][0]["intervals"]["log_prob_mean"] == pytest.approx([0.1, 0.1])
