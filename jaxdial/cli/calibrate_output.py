"""What `jaxdial calibrate` prints."""

import logging
import sys
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from jaxdial.cli.terminal import print_json, print_paragraph, print_table, printable
from jaxdial.reporting import calibration_tables as tables
from jaxdial.reporting.tables import TextTable, csv_text, latex, markdown, note_in

if TYPE_CHECKING:
    from jaxdial.calibration.results import Calibration
    from jaxdial.ratings import Judged, Question
    from jaxdial.study.report import StudyReport

log = logging.getLogger(__name__)

_MOST_SYSTEMS_FOR_ALL_PAIRS = 8


def state_guesses(questions: Sequence["Question | Judged"], form: str) -> None:
    """Say what was assumed in reading the table, before the wait and before any result.

    JSON has a field for it, and a line above CSV would break the programs that read it.
    """
    in_the_output = form in ("text", "markdown", "latex")
    for guess in dict.fromkeys(guess for ratings in questions for guess in ratings.guesses):
        if not (in_the_output and sys.stdout.isatty()):
            log.warning("%s", guess)
        if form == "text":
            print_paragraph(guess)
            print()
        elif in_the_output:
            print(note_in(form, guess), end="")


def log_warnings(results: list["Calibration"]) -> None:
    """Repeat the warnings on standard error, apart from the guesses, which came first."""
    for result in results:
        prefix = f"{result.question}: " if len(results) > 1 else ""
        for warning in result.warnings:
            if warning not in result.guesses:
                log.warning("%s%s", prefix, warning)


def print_results(results: list["Calibration"], form: str, table: str | None) -> None:
    """Print the calibration of each question.

    Args:
        results: One for each question.
        form: `text`, `json`, `csv`, `markdown` or `latex`.
        table: `systems`, `pairs` or `annotators`, to print that table alone.
    """
    if form == "json":
        reports = {result.question: tables.as_json(result) for result in results}
        print_json({"questions": reports} if len(results) > 1 else reports.popitem()[1])
    elif form == "csv":
        _print_csv(results, table or "systems")
    elif form == "text" and not table:
        for result in results:
            print_report(result)
    else:
        _print_joined(results, form, table or "systems")


def _print_joined(results: list["Calibration"], form: str, table: str) -> None:
    """One table for all questions. A study may have preferences and scores, which get one each."""
    for number, (_, group) in enumerate(groupby(results, lambda one: one.model == "pairwise")):
        alike = list(group)
        parts = [getattr(tables, table)(result) for result in alike]
        if number and form != "text":
            print()
        print_in(form, tables.joined(alike, parts) if len(results) > 1 else parts[0])


def print_study(study: "StudyReport", results: list["Calibration"], form: str) -> None:
    """Print a study's own tables, and its results. The arguments are as for `print_results`."""
    if form == "json":
        reports = {result.question: tables.as_json(result) for result in results}
        print_json(reports[results[0].question] | {"questions": reports} | study.figures())
    elif form == "csv":
        _print_csv(results, "systems")
    else:
        for title, table in study.tables(results).items():
            _print_titled(form, title, table)
        for result in results:
            is_new = result.question not in study.in_tables
            if form == "text" and (is_new or result is results[0]):
                print_report(result)
            elif is_new:
                _print_titled(form, tables.headline(result), tables.systems(result))


def _print_titled(form: str, title: str, table: TextTable) -> None:
    print(f"% {title}" if form == "latex" else title, end="\n\n")
    print_in(form, table)
    if form != "text":
        print()


def print_in(form: str, table: TextTable) -> None:
    """Print one table as `text`, `markdown` or `latex`."""
    if form == "text":
        print_table(*table)
    else:
        print({"markdown": markdown, "latex": latex}[form](table), end="")


def print_report(result: "Calibration") -> None:
    """Print the ranking, the differences and the audit for a terminal."""
    print(printable(tables.headline(result)), end="\n\n")
    print_table(*tables.systems(result))
    if len(result.pairs):
        many = len(result.systems) > _MOST_SYSTEMS_FOR_ALL_PAIRS
        advice = f"{tables.on_systems(result)} {tables.on_pairs(result)}"
        if many:
            advice += " Here are the neighbours in rank; --table pairs prints every pair."
        print_paragraph(advice)
        print()
        print_table(*tables.pairs(result, only_neighbours=many))
    if judge := tables.of_judge(result):
        print(printable(judge.title))
        for finding in judge.findings:
            print_paragraph(finding, bullet="- ")
        print()
        if judge.table:
            print_table(*judge.table)
            print_paragraph(judge.on_table)
            print()
    findings = [finding for finding in result.audit if finding not in result.guesses]
    print("Audit" if findings else "The audit found nothing.")
    for finding in findings:
        print_paragraph(finding, bullet="- ")
    print("", tables.sampler_line(result), result.signature, "", sep="\n")


def _print_csv(results: list["Calibration"], table: str) -> None:
    """Unrounded, with the JSON's columns, and the question first if there are several."""
    frames = [getattr(result, table) for result in results]
    # Preferences have columns that scores lack, and a study may have both.
    headers = ["question", *dict.fromkeys(column for frame in frames for column in frame)]
    rows = [
        [result.question, *map(row.get, headers[1:])]
        for result, frame in zip(results, frames, strict=True)
        for row in frame.to_dict("records")
    ]
    if len(results) == 1:
        headers, rows = headers[1:], [row[1:] for row in rows]
    print(csv_text(headers, rows), end="")
