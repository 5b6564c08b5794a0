"""Results on standard output, and everything else on standard error."""

import json
import logging
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

from jaxdial.reporting.rendering import WIDTH, Result
from jaxdial.reporting.tables import printable as printable

_UNLIMITED_WIDTH = 10_000


class StatusHandler(logging.Handler):
    """Writes log messages above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + printable(record.getMessage()), file=sys.stderr)


def printable_lines(text: str) -> str:
    """`printable`, for a reply whose line breaks and indentation are part of it."""
    return "\n".join(map(printable, text.expandtabs(4).split("\n")))


def print_error(message: str) -> None:
    """Print the one line that says why a command failed."""
    print(f"error: {printable(message)}", file=sys.stderr, flush=True)


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Keep standard output for the result, whatever users' code or its child processes print."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def terminal_width() -> int | None:
    """What text is folded to, unless it goes into a file or pipe."""
    return min(shutil.get_terminal_size().columns, WIDTH) if sys.stdout.isatty() else None


def print_result(result: Result) -> None:
    """Print a command's result in its `format`. Into a file or pipe, no line is folded."""
    text = result.render(result.format, terminal_width())
    print(printable_lines(text) if result.format == "text" else text, end="", flush=True)


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: Sequence[int]
) -> None:
    """Numbers go flush right, `text_columns` flush left. Into a file or pipe, no line is folded."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(
            Text(header), justify="left" if index in text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as capture:
        console.print(table)
    print(*map(str.rstrip, capture.get().splitlines()), "", sep="\n")


def print_paragraph(text: str, bullet: str = "") -> None:
    """Print `text`, folded to the terminal's width. Into a file or pipe, it stays one line."""
    width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else sys.maxsize
    indents: Any = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    print(textwrap.fill(printable(text), width, break_on_hyphens=False, **indents))


def print_json(report: dict[str, Any]) -> None:
    """Print the one object of `--json`."""
    print(json.dumps(report, indent=2, allow_nan=False))
