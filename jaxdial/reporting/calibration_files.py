"""The page and the plots that `calibrate` writes. matplotlib is imported only for plots."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxdial.ratings import Judged, RatedQuestion
from jaxdial.reporting.calibration_report import CalibrationReport
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import require_free


def _prefixes(questions: Sequence[str]) -> list[str]:
    """The start of each question's file names. The number keeps like names apart."""
    if len(questions) == 1:
        return [""]
    names = (re.sub(r"\W+", "-", question)[:40].strip("-") for question in questions)
    return [f"{number}-{name}-" for number, name in enumerate(names, start=1)]


def check_outputs(
    sources: Sequence[Path],
    questions: Sequence[RatedQuestion | Judged],
    report: Path | None,
    plots: Path | None,
    system: str | None,
    overwrite: bool,
) -> None:
    """Before the sampler runs, so that a mistake costs no wait."""
    if system is not None and system not in questions[0].system_names:
        known = listed(questions[0].system_names, 50)
        raise JaxdialError(f"--plot-system {system}: is not among the systems, {known}.")
    for source in [*sources, None]:
        if report:
            require_free(report, "--report", overwrite, source)
        for path in _plot_files(plots, questions) if plots else []:
            require_free(path, "--plots", overwrite, source, in_new_folder=True)


def _plot_files(folder: Path, questions: Sequence[RatedQuestion | Judged]) -> Iterable[Path]:
    from jaxdial.reporting.calibration_plots import figure_names
    from jaxdial.reporting.figures import plot_files

    prefixes = _prefixes([one.question for one in questions])
    named = zip(prefixes, map(figure_names, questions), strict=True)
    return plot_files(folder, (prefix + name for prefix, names in named for name in names))


def save_plots(folder: Path, report: CalibrationReport) -> None:
    from jaxdial.reporting.calibration_plots import calibration_figures
    from jaxdial.reporting.figures import save_figures

    results = report.to_share
    for prefix, result in zip(_prefixes([one.question for one in results]), results, strict=True):
        figures = calibration_figures(result, report.plot_system)
        named = {prefix + name: figure for name, figure in figures.items()}
        save_figures(folder, named, private=report.annotator_ids)
