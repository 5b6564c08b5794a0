"""Lines of CSV or TSV as rows of cells."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import require_few_empty_lines

DELIMITERS = ",;\t|"
MAX_ROW_CHARACTERS = 2**22

_QUOTED = re.compile(r'\s*"((?:[^"]|"")*)"\s*')


def split_line(line: str, delimiter: str) -> list[str]:
    """The trimmed cells of one line on its own, for a first look at a file. It never fails."""
    start = line[: csv.field_size_limit()]
    reader = csv.reader([start], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def split_rows(
    lines: Iterable[tuple[int, str]], delimiter: str, source: str
) -> Iterator[tuple[int, list[str]]]:
    """Split a file into rows, whose quoted cells may hold delimiters and line breaks.

    Args:
        lines: The (number, text) of each line.
        delimiter: What separates the cells.
        source: The file's name, for errors.

    Yields:
        The number of each row's first line, and its cells. Empty rows are left out.
    """
    feed, width, last_filled = _Feed(lines), 0, 0
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        feed.taken.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            number, line = feed.taken[0]
            cells = _with_bare_quotes(line, delimiter, width)
            if not cells:
                raise JaxdialError(
                    f"{source}, line {number}: cannot be split into cells ({error}). "
                    "Check its quotes."
                ) from None
            feed.put_back(feed.taken[1:])
        if any(map(str.strip, cells)):
            width = width or len(cells)
            last_filled = feed.taken[0][0]
            yield last_filled, cells
        else:
            require_few_empty_lines(source, last_filled, feed.taken[0][0])


def _with_bare_quotes(line: str, delimiter: str, width: int) -> list[str]:
    """The cells of a line whose quotes are plain text, or none if that is not safe to assume.

    Many programs write TSV with no quoting at all. With another delimiter, a quote may have
    been meant to protect one, so the quotes must pair up and the row must have its full width.
    """
    cells = line.split(delimiter)
    paired = all(cell.count('"') % 2 == 0 for cell in cells)
    if delimiter != "\t" and not (paired and len(cells) == width):
        return []
    return [_unquoted(cell) for cell in cells]


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


class _Feed:
    """Lines for `csv.reader`. Those that an unclosed quote has taken can be put back."""

    def __init__(self, lines: Iterable[tuple[int, str]]) -> None:
        self.taken: list[tuple[int, str]] = []
        self._lines = iter(lines)
        self._waiting: deque[tuple[int, str]] = deque()

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        number, line = self._waiting.popleft() if self._waiting else next(self._lines)
        self.taken.append((number, line))
        return f"{line}\n"

    def put_back(self, lines: list[tuple[int, str]]) -> None:
        self._waiting.extendleft(reversed(lines))
