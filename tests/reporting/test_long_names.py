"""Thirty systems with long names stay legible and can be told apart."""

import random
from itertools import pairwise

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from jaxdial.reporting.calibration_plots import calibration_figures
from jaxdial.reporting.decoding_plots import likelihood_and_diversity
from jaxdial.reporting.figures import labels
from tests.reporting.test_sharing import calibration

NAMES = [
    *(
        f"org/Chat-Model-3.1-{size}B-Instruct temperature={heat} prompt=helpful_assistant_v2"
        for size in (8, 70, 405)
        for heat in (0.2, 0.5, 0.7, 1.0, 1.3)
    ),
    *(f"WIDE_MODEL_NAME_WITH_MANY_CAPITALS_MMMM_WWWW_checkpoint_{n}000" for n in range(15)),
]


def result_with_long_names():
    rng = random.Random(0)
    return calibration(
        [(name, a, f"{a}{name}", rng.randint(1, 4)) for name in NAMES for a in "abc"]
    )


def assert_legible(figure, texts):
    boxes = [text.get_window_extent() for text in texts]
    assert len({text.get_text() for text in texts}) == len(NAMES)
    assert not any(one.overlaps(other) for one, other in pairwise(boxes))
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)


def test_plots_show_every_name_whole_and_apart():
    figures = calibration_figures(result_with_long_names())
    for name in ("scores", "pairs"):
        FigureCanvasAgg(figures[name]).draw()
        assert_legible(figures[name], figures[name].axes[0].get_yticklabels())
    assert_legible(figures["pairs"], figures["pairs"].axes[0].get_xticklabels())
    found = {"log_prob_per_token": -1, "different_bigrams": 9, "distinct_post": [0.5] * 3}
    none = {"log_prob_per_token": None, "different_bigrams": None, "distinct_post": [None] * 3}
    figure = likelihood_and_diversity(
        dict.fromkeys(NAMES, found | {"log_prob_mean": -9, "intervals": none})
    )
    FigureCanvasAgg(figure).draw()
    assert_legible(figure, figure.legends[0].get_texts())


def test_a_label_keeps_the_words_in_which_names_differ():
    assert labels([*NAMES[3:5], "greedy", NAMES[3]]) == [
        "org/Chat-M…1.0…",
        "org/Chat-M…1.3…",
        "greedy",
        "org/Chat-M…1.0…",
    ]
    assert labels(NAMES)[4:6] == ["org/Chat-M…8B…1.3…", "org/Chat-M…70B…0.2…"]


@pytest.mark.parametrize("seed", range(5))
def test_different_names_never_share_a_label(seed):
    rng = random.Random(seed)
    middles = ("".join(rng.choices("a -", [30, 1, 1], k=rng.randrange(60))) for _ in range(200))
    names = sorted({f"{'x' * 25}{middle}{'y' * 25}" for middle in middles})
    assert len(set(labels(names))) == len(names)
    assert max(map(len, labels(names))) <= 50
