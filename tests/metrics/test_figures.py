import random

import numpy as np
import pytest
import sacrebleu
from scipy import stats

import jaxdial
from jaxdial.conversation.text import tokenize
from jaxdial.metrics import diversity
from jaxdial.metrics.f1 import content_words, overlap_f1
from jaxdial.metrics.jackknife import ItemSample, Scale, interval, mean_of
from jaxdial.metrics.paper import distinct_n
from jaxdial.metrics.words import tokens_of

WORDS = ["the", "cat", "Cat", "sat", "on", "a", "mat", ".", "it's", "3.5", "-\n", "café"]


def random_rows(seed, items=12, longest=9):
    """Two systems with gaps, empty replies, one or two references, and some shared episodes."""
    rng = random.Random(seed)

    def text(shortest=0):
        return " ".join(rng.choices(WORDS, k=rng.randint(shortest, longest)))

    rows = []
    for number in range(items):
        item = {"item": number, "prompt": f"p{number}", "episode": rng.randrange(items)}
        item["references"] = [f"{text()} r{n}" for n in range(rng.choice([0, 1, 1, 2]))]
        rows += [item | {"system": s, "reply": text()} for s in "ab" if rng.random() < 0.85]
    return sorted(rows, key=lambda row: row["system"])


def plain_figures(rows):
    """The corpus-level figures, from the texts themselves."""
    texts, scored = [row["reply"] for row in rows], [row for row in rows if row["references"]]
    said = [row["reply"] for row in scored]
    streams = [[[*row["references"], None][n] for row in scored] for n in (0, 1)]
    f1 = [
        max(overlap_f1(content_words(row["reply"]), content_words(r)) for r in row["references"])
        for row in scored
    ]
    return {
        "mean_length": np.mean([len(tokenize(text)) for text in texts]),
        **{f"distinct_{n}": share for n, share in enumerate(distinct_n(texts), start=1)},
        "f1": np.mean(f1),
        "chrf": sacrebleu.corpus_chrf(said, streams).score,
        "bleu": sacrebleu.corpus_bleu(said, streams).score,
    }


def of(rows, system, among=None):
    return [r for r in rows if r["system"] == system and (among is None or r["item"] in among)]


@pytest.mark.parametrize(("seed", "longest"), [(0, 9), (1, 9), (2, 30), (3, 2), (4, 1), (5, 4)])
def test_figures_and_differences_equal_those_of_the_plain_texts(seed, longest, monkeypatch):
    monkeypatch.setattr(diversity, "_TOKENS_PER_PART", 20 if seed % 2 else 1000)
    rows = random_rows(seed, longest=longest)
    result = jaxdial.compare(rows)
    for system in "ab":
        for name, value in plain_figures(of(rows, system)).items():
            assert result["systems"][system][name] == pytest.approx(value, abs=1e-9), name
    shared = {row["item"] for row in of(rows, "a")} & {row["item"] for row in of(rows, "b")}
    a, b = (plain_figures(of(rows, system, shared)) for system in "ab")
    (pair,) = result["differences"]
    assert (pair["a"], pair["b"], pair["items"]) == ("a", "b", len(shared))
    assert {name: pair[name] for name in a} == pytest.approx({n: b[n] - a[n] for n in a}, abs=1e-9)


def test_each_resample_leaves_out_one_whole_conversation():
    rows = [row for row in of(random_rows(2, 260, 6), "a") if row["references"]]
    episodes = {row["episode"] for row in rows}
    assert len(episodes) < len(rows)
    kept = [[r["reply"] for r in rows if r["episode"] != e] for e in (None, *episodes)]
    found = jaxdial.compare(rows)["systems"]["a"]["intervals"]
    for n, resampled in enumerate(np.transpose([*map(distinct_n, kept)]), start=1):
        assert found[f"distinct_{n}"] == pytest.approx(interval(resampled, Scale(0, 1)))
    lengths = [np.mean([len(tokenize(text)) for text in texts]) for texts in kept]
    assert found["mean_length"] == pytest.approx(interval(np.array(lengths), Scale(0)))


def interval_of_mean(values, scale=Scale()):  # noqa: B008
    figure = mean_of(np.array(values, float), scale)
    return interval(figure.resampled(ItemSample.of(figure.known, np.arange(len(values)))), scale)


def test_symmetric_values_get_students_interval():
    values = [1, 2, 4, 6, 7]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert interval_of_mean(values) == pytest.approx(list(expected))
    assert interval_of_mean([3]) is None


def test_skewed_values_are_covered():
    samples = np.random.default_rng(0).exponential(size=(1500, 25))
    covered = np.mean([low <= 1 <= high for low, high in map(interval_of_mean, samples)])
    assert 0.935 < covered < 0.975


def test_a_few_lengths_with_a_long_tail_are_covered():
    samples = np.random.default_rng(0).lognormal(-0.32, 0.8, size=(1000, 10))
    found = [interval_of_mean(lengths, Scale(0)) for lengths in samples]
    assert 0.93 < np.mean([low <= 1 <= high for low, high in found]) < 0.98


def test_a_share_of_none_is_not_certain():
    rows = [{"system": s, "prompt": f"{n}", "reply": "no"} for s in "ab" for n in range(10)]
    result = jaxdial.compare(rows, metric={"yes": lambda reply: reply == "yes"})
    high = stats.binomtest(0, 10).proportion_ci(method="wilson").high
    assert result["systems"]["a"]["intervals"]["yes"] == pytest.approx([0, high])
    assert result["systems"]["a"]["intervals"]["repetition"] == pytest.approx([0, high])
    assert result["differences"][0]["intervals"]["yes"] == pytest.approx([-high, high])


def test_at_equal_length_more_of_the_same_text_makes_no_difference():
    rng = random.Random(0)
    texts = [rng.choices(WORDS[:7], k=40) for _ in range(10)]
    rows = [
        {"system": system, "prompt": f"{n}", "reply": " ".join(words[:length])}
        for n, words in enumerate(texts)
        for system, length in (("short", 5), ("long", 40))
    ]
    result = jaxdial.compare(rows)
    (pair,) = result["differences"]
    assert pair["intervals"]["distinct_2"][1] < 0
    assert pair["distinct_2_equal_length"] == 0
    assert any("'long' writes 8.0 times as much" in line for line in result["warnings"])


def test_repetition_counts_words_and_not_marks():
    said = {"loop": "I like it, I like it. I LIKE it", "table": "| a | b |\n|---|---|\n| c | d |"}
    found = jaxdial.compare([{"system": s, "prompt": "?", "reply": r} for s, r in said.items()])
    assert list(found.systems["repetition"]) == [4 / 7, 0]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("我用GPT4。", ["我", "用", "gpt4", "。"]),
        ("ねこがいる", list("ねこがいる")),
        ("น้ำดี", ["น้ำ", "ดี"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("Cafe\u0301 👩‍🔬!", ["café", "👩‍🔬", "!"]),
    ],
)
def test_tokens_in_other_scripts(text, tokens):
    assert tokens_of(text) == tokens


@pytest.mark.parametrize(
    ("reply", "reference", "tokenizer", "f1"),
    [
        ("我很喜欢小猫", "我很喜欢小狗", "zh", 5 / 6),
        ("ねこがすきだ", "ねこがすきよ", "char", 5 / 6),
    ],
)
def test_references_without_spaces_are_scored(reply, reference, tokenizer, f1):
    rows = [{"system": "a", "prompt": "?", "reply": reply, "reference": reference}]
    result = jaxdial.compare(rows)
    bleu = sacrebleu.BLEU(tokenize=tokenizer)
    expected = bleu.corpus_score([reply], [[reference]]).score
    assert result["systems"]["a"]["bleu"] == pytest.approx(expected)
    assert result["systems"]["a"]["f1"] == pytest.approx(f1)
    assert str(bleu.get_signature()).rpartition("|")[0] in (
        result["signature"].replace("=", ":").replace(",", "|")
    )
    assert jaxdial.compare(rows, tokenize="13a")["systems"]["a"]["bleu"] == 0 < expected


def test_systems_with_nothing_in_common_or_nothing_said():
    rows = [
        {"system": "a", "prompt": "1", "reply": ""},
        {"system": "b", "prompt": "2", "reply": "."},
    ]
    result = jaxdial.compare([row | {"reference": "x"} for row in rows])
    assert (result["systems"]["a"]["distinct_1"], result["systems"]["a"]["bleu"]) == (None, 0)
    assert (result["differences"][0]["items"], result["differences"][0]["chrf"]) == (0, None)
    assert "NaN" not in result.render("json")
    assert "n/a" in result.render("text")


def test_metrics_get_what_their_parameters_name():
    seen = []

    def parts(text, reference, messages, item, weight=2):
        seen.append((text, reference, messages, item))
        return {"size": weight * np.float32(len(text)), "odd": None if item == "1" else True}

    rows = [
        {"system": "a", "item": n, "prompt": f"p{n}", "reply": "x" * n, "reference": "r" * (n < 3)}
        for n in (1, 2, 3)
    ]
    own = jaxdial.compare(rows, metric=[parts, len])["systems"]["a"]
    assert sorted(seen) == [
        ("x" * n, "r", [{"role": "user", "content": f"p{n}"}], f"{n}") for n in (1, 2)
    ]
    assert (own["parts_size"], own["parts_odd"], own["len"]) == (3, 1, 2)
    assert (own["counts"]["parts_size"], own["counts"]["parts_odd"]) == (2, 1)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda reply: 1 / 0, r"on the reply of 'a' to the item '7': ZeroDivisionError.*line \d"),
        (lambda reply: "3", "must return a finite number"),
        (lambda reply: float("inf"), "must return a finite number"),
        (lambda reply, gold: 1, "asks for 'gold'"),
        (lambda reply, reference: 1, "no value for any reply. It asks for a reference"),
        ({"bleu": len}, "'bleu' is taken"),
        ({"distinct": lambda reply: {1: 0}}, "'distinct_1' is taken"),
        ("mine", "FILE.py:FUNCTION"),
        ("absent.py:f", "is missing"),
    ],
)
def test_a_faulty_metric_is_explained(metric, message):
    with pytest.raises(jaxdial.JaxdialError, match=message):
        jaxdial.compare([{"system": "a", "item": 7, "prompt": "?", "reply": "x"}], metric=metric)
