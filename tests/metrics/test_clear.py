"""What a comparison claims, and where it gives no interval."""

import numpy as np
import pytest

import jaxdial


def rows_of(replies, reference="yes"):
    return [
        {"system": system, "prompt": f"{n}", "reply": reply, "reference": reference}
        for system, own in replies.items()
        for n, reply in enumerate(own)
    ]


def random_replies(rng, items, words=8):
    return [" ".join(map(str, rng.zipf(1.5, 1 + rng.poisson(words)))) for _ in range(items)]


def test_many_equal_systems_have_intervals_without_0_and_nothing_clear():
    rng = np.random.default_rng(0)
    result = jaxdial.compare(rows_of({f"s{n}": random_replies(rng, 30) for n in range(12)}, "1 2"))
    lengths = [pair["intervals"]["mean_length"] for pair in result["differences"]]
    assert any(low > 0 or high < 0 for low, high in lengths)
    assert not any(result.differences["clear"].map(len))
    assert "*" not in str(result).partition("A * marks")[0]


def test_a_true_difference_is_clear():
    rng = np.random.default_rng(0)
    replies = {"short": random_replies(rng, 30), "long": random_replies(rng, 30, 20)}
    result = jaxdial.compare(rows_of(replies))
    (pair,) = result["differences"]
    assert "mean_length" in pair["clear"]
    assert "f1" not in pair["clear"]
    assert f"*{pair['mean_length']:.1f} [" in str(result)


@pytest.mark.parametrize(("items", "clear"), [(2, False), (7, False), (40, True)])
def test_constant_data_get_an_honest_width_or_none(items, clear):
    same = "yes , it is so ."
    result = jaxdial.compare(rows_of({"a": ["no"] * items, "b": [same] * items}, same))
    (pair,) = result["differences"]
    for entry in (*result["systems"].values(), pair):
        assert all(high > low for low, high in filter(None, entry["intervals"].values()))
        assert entry["intervals"]["bleu"] is None
    wilson = items / (items + 1.96**2)
    assert result["systems"]["b"]["intervals"]["f1"][0] == pytest.approx(wilson, 1e-3)
    assert ("mean_length" in pair["clear"]) == clear


@pytest.mark.parametrize(("items", "given"), [(30, False), (100, True)])
def test_distinct_2_has_an_interval_only_where_one_can_hold(items, given):
    rng = np.random.default_rng(0)
    result = jaxdial.compare(rows_of({name: random_replies(rng, items) for name in "ab"}))
    assert bool(result["systems"]["a"]["intervals"]["distinct_2"]) == given
    assert result["differences"][0]["intervals"]["distinct_2"]
