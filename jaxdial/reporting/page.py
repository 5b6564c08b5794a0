"""Calibrations as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping, Sequence

from jaxdial.calibration.results import Calibration
from jaxdial.reporting import calibration_tables
from jaxdial.reporting.calibration_plots import CAPTIONS, calibration_figures
from jaxdial.reporting.figures import rendered
from jaxdial.reporting.html import render
from jaxdial.reporting.tables import TextTable


def report_page(
    title: str,
    results: Sequence[Calibration],
    system: str | None = None,
    overview: Mapping[str, TextTable] | None = None,
) -> str:
    """Make the page of `calibrate --report`.

    Args:
        title: The page's heading.
        results: A calibration for each question.
        system: The system whose ratings are plotted by annotator. The default is the best.
        overview: Tables for the top of the page, by their titles.

    Returns:
        HTML, with the pictures inside it.
    """

    def pictures(result: Calibration) -> dict[str, str]:
        figures = calibration_figures(result, system)
        return {name: b64encode(rendered(f, "png")).decode() for name, f in figures.items()}

    return render(
        "reporting/report.html",
        title=title,
        overview=overview or {},
        sections=[(result, pictures(result)) for result in results],
        tables=calibration_tables,
        captions=CAPTIONS,
    )
