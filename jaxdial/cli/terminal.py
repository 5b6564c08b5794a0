"""Results on standard output, and everything else on standard error."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from tqdm import tqdm

from jaxdial.reporting.rendering import WIDTH, Result
from jaxdial.reporting.tables import printable as printable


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
