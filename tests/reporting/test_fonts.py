"""Names in any script are drawn, or where no font has them are still told apart."""

import warnings

import pytest

from jaxdial.reporting import fonts
from jaxdial.reporting.calibration_plots import calibration_figures
from jaxdial.reporting.figures import labels, rendered, width_of
from tests.reporting.test_sharing import calibration

NAMES = ["通义千问", "文心一言", "plain"]


@pytest.fixture
def _without_fonts(monkeypatch):
    monkeypatch.setattr(fonts, "_installed", list)
    fonts._family_of.cache_clear()
    fonts._say_that_fonts_lack.cache_clear()
    yield
    fonts._family_of.cache_clear()


def drawn_names():
    """matplotlib warns of each character that it draws as a box."""
    rows = [(name, who, who + name, 1 + n) for n, name in enumerate(NAMES) for who in "甲乙"]
    figures = calibration_figures(calibration(rows))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for figure in figures.values():
            rendered(figure, "png")
        rendered(figures["scores"], "pdf")
    return {text.get_text() for text in figures["scores"].axes[0].get_yticklabels()}


def test_chinese_names_are_drawn_with_an_installed_font():
    if labels(NAMES) != NAMES:
        pytest.skip("No installed font has Chinese characters")
    assert drawn_names() == set(NAMES)
    assert width_of(["通义千问"]) == width_of(["12345678"])


@pytest.mark.usefixtures("_without_fonts")
def test_without_a_font_they_become_code_points_and_the_cure_is_named_once(caplog):
    assert drawn_names() == {"[901A][4E49][5343][95EE]", "[6587][5FC3][4E00][8A00]", "plain"}
    assert caplog.text.count("Noto Sans CJK") == 1
