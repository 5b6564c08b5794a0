"""A table of text as Markdown or LaTeX, and rows as CSV. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "–": "--",
    # After the end of a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}
_FORMULA_STARTS = tuple("=+-@\t\r\n")


class TextTable(NamedTuple):
    """Numbers go flush right, and `text_columns` flush left."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)


def number(value: float | None, digits: int = 2) -> str:
    """`value` rounded to `digits` decimals, never as -0, or "n/a" for None."""
    return "n/a" if value is None else f"{value:z.{digits}f}"


def markdown(table: TextTable) -> str:
    """The table in GitHub's Markdown."""

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |\n"

    rule = ["---" if n in table.text_columns else "--:" for n in range(len(table.headers))]
    return line(table.headers) + f"|{'|'.join(rule)}|\n" + "".join(map(line, table.rows))


def latex(table: TextTable) -> str:
    """A `tabular` that needs no package."""

    def line(cells: Sequence[str]) -> str:
        escaped = (_one_line(cell).translate(str.maketrans(_LATEX)) for cell in cells)
        return " & ".join(escaped) + " \\\\\n"

    sides = "".join("l" if n in table.text_columns else "r" for n in range(len(table.headers)))
    parts = [
        f"\\begin{{tabular}}{{{sides}}}\n",
        line(table.headers),
        "".join(map(line, table.rows)),
    ]
    return "\\hline\n".join([*parts, "\\end{tabular}\n"])


def note_in(form: str, text: str) -> str:
    """A paragraph of `markdown`, or a comment in `latex`, to stand above a table."""
    return f"% {_one_line(text)}\n" if form == "latex" else f"{_markdown_text(text)}\n\n"


def csv_text(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """All of `csv_rows` as one text."""
    return "".join(csv_rows(headers, rows))


def csv_rows(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """The header and then each row as CSV, with its line ending.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    for row in chain([headers], rows):
        text = io.StringIO()
        # Before Python 3.13 a carriage return is quoted only if it is part of the line ending.
        csv.writer(text, lineterminator="\r\n").writerow(map(inert, row))
        yield text.getvalue().removesuffix("\r\n") + "\n"


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", _one_line(text))


def _one_line(cell: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", cell)
