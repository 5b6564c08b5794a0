"""A table as plain text, Markdown or LaTeX, and rows as CSV. Users' names stay text in each."""

import csv
import io
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rich.cells import cell_len

from jaxdial.tables.formulas import guarded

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
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_GAP = "   "
_NARROWEST_TEXT = 20


class TextTable(NamedTuple):
    """Numbers go flush right, and `text_columns` flush left."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)


def number(value: float | None, digits: int = 2) -> str:
    """`value` rounded to `digits` decimals, never as -0, or "n/a" for None."""
    return "n/a" if value is None else f"{value:z.{digits}f}"


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def plain(table: TextTable, width: int | None = None) -> str:
    """The table with aligned columns, in at most `width` characters if that can be done.

    A last column of text is folded. Any other wide table is split into even parts, which each
    begin with its first columns of text.
    """
    columns = range(len(table.headers))
    table = table._replace(rows=[[*map(printable, row)] for row in table.rows])
    if width is None:
        return _aligned(table, columns)
    if columns[-1] in table.text_columns:
        return _aligned(_folded(table, width), columns)
    names = next(n for n in columns if n not in table.text_columns)
    first, others = columns[:names], columns[names:]
    for count in range(1, len(others) + 1):
        size = math.ceil(len(others) / count)
        starts = range(0, len(others), size)
        parts = [_aligned(table, [*first, *others[n : n + size]]) for n in starts]
        if all(cell_len(part.split("\n")[1]) <= width for part in parts):
            break
    return "\n".join(parts)


def _aligned(table: TextTable, columns: Sequence[int]) -> str:
    rows = [[*map(printable, table.headers)], *table.rows]
    widths = {n: max(cell_len(row[n]) for row in rows) for n in columns}

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column in table.text_columns else gap + cell

    header, *lines = (_GAP.join(padded(row[n], n) for n in columns) for row in rows)
    return "".join(f"{line.rstrip()}\n" for line in (header, "─" * cell_len(header), *lines))


def _folded(table: TextTable, width: int) -> TextTable:
    """The table in which long cells of the last column go on in rows of their own."""
    *others, _ = zip(table.headers, *table.rows, strict=True)
    room = width - sum(max(map(cell_len, column)) + len(_GAP) for column in others)
    rows = []
    for *cells, text in table.rows:
        first, *further = textwrap.wrap(text, max(room, _NARROWEST_TEXT)) or [""]
        rows += [[*cells, first], *([""] * len(cells) + [line] for line in further)]
    return table._replace(rows=rows)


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
    for row in chain([headers], rows):
        text = io.StringIO()
        # Before Python 3.13 a carriage return is quoted only if it is part of the line ending.
        csv.writer(text, lineterminator="\r\n").writerow(map(guarded, row))
        yield text.getvalue().removesuffix("\r\n") + "\n"


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", _one_line(text))


def _one_line(cell: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", cell)
