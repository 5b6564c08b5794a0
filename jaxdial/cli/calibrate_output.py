"""What `jaxdial calibrate` prints."""

from typing import TYPE_CHECKING

from jaxdial.cli.terminal import print_json, print_paragraph, print_table, printable
from jaxdial.reporting import calibration_tables as tables
from jaxdial.reporting.tables import TextTable, csv_text, latex, markdown

if TYPE_CHECKING:
    from jaxdial.calibration.results import Calibration
    from jaxdial.study.records import Records

_MOST_SYSTEMS_FOR_ALL_PAIRS = 8


def print_results(results: list["Calibration"], form: str, table: str | None) -> None:
    if form == "json":
        reports = {result.question: tables.as_json(result) for result in results}
        print_json({"questions": reports} if len(results) > 1 else reports.popitem()[1])
    elif form == "csv":
        _print_csv(results, table or "systems")
    elif form == "text" and not table:
        for result in results:
            print_report(result)
    else:
        parts = [getattr(tables, table or "systems")(result) for result in results]
        print_in(form, _joined(results, parts) if len(results) > 1 else parts[0])


def print_study(study: "Records", results: list["Calibration"], form: str) -> None:
    from jaxdial.study.report import diversity, papers_tables

    if form == "json":
        reports = {result.question: tables.as_json(result) for result in results}
        print_json(
            reports[results[0].question] | {"questions": reports, "diversity": diversity(study)}
        )
    elif form == "csv":
        _print_csv(results, "systems")
    else:
        for title, table in papers_tables(study, results).items():
            print("% " * (form == "latex") + title, end="\n\n")
            print_in(form, table)
            print(end="" if form == "text" else "\n")
        if form == "text":
            print_report(results[0])


def print_in(form: str, table: TextTable) -> None:
    if form == "text":
        print_table(*table)
    else:
        print({"markdown": markdown, "latex": latex}[form](table), end="")


def print_report(result: "Calibration") -> None:
    print(printable(tables.headline(result)), end="\n\n")
    print_table(*tables.systems(result))
    if len(result.pairs):
        many = len(result.systems) > _MOST_SYSTEMS_FOR_ALL_PAIRS
        part = " Here are the neighbours in rank; --table pairs prints every pair." * many
        print_paragraph(f"{tables.CLEARLY_ABOVE} {tables.HOW_TO_COMPARE}{part}")
        print()
        print_table(*tables.pairs(result, only_neighbours=many))
    print("Audit" if result.audit else "The audit found nothing.")
    for finding in result.audit:
        print_paragraph(finding, bullet="- ")
    print("", tables.sampler_line(result), result.signature, "", sep="\n")


def _print_csv(results: list["Calibration"], table: str) -> None:
    """Unrounded, with the JSON's columns."""
    first = ["question"] * (len(results) > 1)
    rows = [
        [*[result.question] * len(first), *row]
        for result in results
        for row in getattr(result, table).itertuples(index=False, name=None)
    ]
    print(csv_text([*first, *getattr(results[0], table).columns], rows), end="")


def _joined(results: list["Calibration"], parts: list[TextTable]) -> TextTable:
    rows = [(r.question, *row) for r, part in zip(results, parts, strict=True) for row in part.rows]
    text_columns = [0, *(column + 1 for column in parts[0].text_columns)]
    return TextTable(["question", *parts[0].headers], rows, text_columns)
