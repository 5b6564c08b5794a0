"""`jaxdial calibrate`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from jaxdial.calibration.settings import Method
from jaxdial.cli import rating_flags as flags
from jaxdial.cli.calibrate_output import log_warnings, print_results, print_study, state_guesses
from jaxdial.support.cache import keep_compiled_programs
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import require_free, write_bytes
from jaxdial.support.settings import only_with

if TYPE_CHECKING:
    from jaxdial.ratings import Judged, Question

_OUTPUT = "Output"


@flags.with_reading_flags
def calibrate(
    file: Annotated[
        Path, Argument(help="CSV, TSV, xlsx, JSON, Parquet, npy, or a study's folder.")
    ],
    scale: flags.Scale = None,
    method: Annotated[
        Method,
        Option(
            help="fitted estimates the spreads; ordinal also learns thresholds. With --item or "
            "preferences, fitted takes the place of paper."
        ),
    ] = "paper",
    draws: Annotated[int | None, Option(help="Draws in each of the four chains.")] = None,
    seed: Annotated[int, Option(help="Seeds the sampler.")] = 0,
    lower_is_better: Annotated[
        bool, Option("--lower-is-better", help="Rank the lowest score first.")
    ] = False,
    lower_is_better_for: Annotated[
        list[str] | None,
        Option(metavar="COL", help="The same for one of several questions. Repeatable."),
    ] = None,
    judge: Annotated[
        list[str] | None,
        Option(
            metavar="COL",
            help="A model's verdicts, which people's ratings of some rows correct. "
            "One for each question. For a study, a judge's name.",
        ),
    ] = None,
    judge_file: Annotated[
        Path | None, Option(metavar="FILE", help="Another file that holds the --judge column.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object.", rich_help_panel=_OUTPUT)
    ] = False,
    form: Annotated[
        Literal["text", "csv", "markdown", "latex"],
        Option("--format", case_sensitive=False, help="What to print.", rich_help_panel=_OUTPUT),
    ] = "text",
    table: Annotated[
        Literal["systems", "pairs", "annotators"] | None,
        Option(help="Print this table alone, and whole.", rich_help_panel=_OUTPUT),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page.", rich_help_panel=_OUTPUT)
    ] = None,
    plots: Annotated[
        Path | None, Option(metavar="DIR", help="Write PNG and PDF.", rich_help_panel=_OUTPUT)
    ] = None,
    plot_system: Annotated[
        str | None,
        Option(
            help="The system plotted by annotator.",
            show_default="the best",
            rich_help_panel=_OUTPUT,
        ),
    ] = None,
    annotator_ids: Annotated[
        bool,
        Option(
            "--annotator-ids",
            help="Name annotators in the page and plots, in place of pseudonyms.",
            rich_help_panel=_OUTPUT,
        ),
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the page and plots.", rich_help_panel=_OUTPUT)
    ] = False,
    **reading: Any,
) -> None:
    """Remove annotators' biases from scores or preferences, and say which systems differ."""
    from jaxdial.api.calibrating import read_questions
    from jaxdial.calibration.analysis import analyse, check_sampling
    from jaxdial.calibration.results import clear_together
    from jaxdial.ratings import make_request
    from jaxdial.reporting.pseudonyms import with_pseudonyms

    only_with("the tables, not --json", not as_json, format=form != "text", table=table)
    only_with(
        "--report or --plots",
        report or plots,
        overwrite=overwrite,
        plot_system=plot_system,
        annotator_ids=annotator_ids,
    )
    check_sampling(method, draws, seed)
    reading |= {"judge": judge, "judge_file": judge_file}
    request = make_request(
        scale=scale, lower_is_better=lower_is_better or lower_is_better_for, **reading
    )
    questions, study = read_questions(file, request)
    for source in filter(None, (file, judge_file)):
        _check_outputs(source, questions, report, plots, plot_system, overwrite)
    shown_as = "json" if as_json else form
    state_guesses(questions, shown_as)
    keep_compiled_programs()
    results = clear_together([analyse(ratings, method, draws, seed) for ratings in questions])
    if study and not table:
        print_study(study, results, shown_as)
    else:
        print_results(results, shown_as, table)
    log_warnings(results)
    if (report or plots) and not annotator_ids:
        results = with_pseudonyms(results)
    if report:
        from jaxdial.reporting.page import report_page

        overview = study.tables(results) if study else None
        page = report_page(f"Ratings in {file.absolute().name}", results, plot_system, overview)
        write_bytes(report, page.encode(errors="replace"))
    if plots:
        from jaxdial.reporting.calibration_plots import calibration_figures
        from jaxdial.reporting.figures import save_figures

        for prefix, result in zip(_prefixes(questions), results, strict=True):
            figures = calibration_figures(result, plot_system)
            save_figures(plots, {prefix + name: figure for name, figure in figures.items()})


def _prefixes(questions: Sequence["Question | Judged"]) -> list[str]:
    """The start of each question's file names. The number keeps like names apart."""
    if len(questions) == 1:
        return [""]
    names = (re.sub(r"\W+", "-", ratings.question)[:40].strip("-") for ratings in questions)
    return [f"{number}-{name}-" for number, name in enumerate(names, start=1)]


def _check_outputs(
    source: Path,
    questions: Sequence["Question | Judged"],
    report: Path | None,
    plots: Path | None,
    system: str | None,
    overwrite: bool,
) -> None:
    """Before the sampler runs, so that a mistake costs no wait."""
    if system is not None and system not in questions[0].system_names:
        known = listed(questions[0].system_names, 50)
        raise JaxdialError(f"--plot-system {system}: is not among the systems, {known}.")
    if report:
        require_free(report, "--report", overwrite, source)
    if plots:
        from jaxdial.reporting.calibration_plots import figure_names
        from jaxdial.reporting.figures import plot_files

        named = zip(_prefixes(questions), map(figure_names, questions), strict=True)
        for path in plot_files(plots, (prefix + name for prefix, names in named for name in names)):
            require_free(path, "--plots", overwrite, source, in_new_folder=True)
