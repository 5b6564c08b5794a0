import numpy as np
import pytest

from jaxdial import Candidate, Reply
from jaxdial.metrics.tally import Tally, Turn, comparison, summary
from jaxdial.reporting.decoding_tables import comparable_figures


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
        tallies["b"].add([turn("hi", level + 0.1 + level / 1000)] * 5)
    report = comparison(tallies)
    low, high = report["strategies"]["a"]["intervals"]["log_prob_mean"]
    assert high - low == pytest.approx(2 * 1.98 * levels.std() / 10, rel=0.03)
    assert report["differences"][0]["intervals"]["log_prob_mean"] == pytest.approx(
        [0.1 + low / 1000, 0.1 + high / 1000]
    )


def test_more_candidates_are_not_punished():
    few, many = Tally(), Tally()
    few.add([turn("i like dogs")])
    many.add([turn("i like dogs", others=["i like cats", "i like fish"])])
    few, many = summary(few), summary(many)
    assert (few["different_bigrams"], many["different_bigrams"]) == (2, 4)
    assert many["distinct_pre"][1] < few["distinct_pre"][1]
    shown = [{one.key for one in comparable_figures([few, x]).values()} for x in (few, many)]
    assert shown[0] - shown[1] == {"distinct_pre"}


@pytest.mark.parametrize(
    ("reply", "reference", "f1", "convai2_f1"),
    [("我喜欢小狗", "我喜欢小猫", 0.8, 0.8), ("A", "A", 1, 0), ("5", "-5", 0, 1)],
)
def test_the_papers_f1_stands_beside_ours(reply, reference, f1, convai2_f1):
    tally = Tally()
    tally.add([turn(reply, reference=reference)])
    assert (summary(tally)["f1"], summary(tally)["convai2_f1"]) == (f1, convai2_f1)
