"""The table of text that a file of ratings in any format becomes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from jaxdial.ratings.request import Scale
from jaxdial.support.errors import JaxdialError

MAX_ROWS = 2_000_000
MAX_COLUMNS = 2048
HEADER_WITHIN_ROWS = 100

_MOST_EXAMPLES = 3


class Row(NamedTuple):
    """The cells of one row, and its place in the file, such as "line 7"."""

    place: str
    cells: list[str]


@dataclass
class Table:
    """Trimmed cells. `rows` leaves out empty ones, and each is at least as long as the header."""

    name: str
    header: Row
    rows: Iterator[Row]
    above: list[Row] = field(default_factory=list)
    scale: Scale | None = None  # where the format itself fixes it
    guesses: list[str] = field(default_factory=list)  # each names the flag that overrides it
    warnings: list[str] = field(default_factory=list)

    def error(self, place: str, problem: str) -> JaxdialError:
        """An error that names the table and, unless it is empty, the `place` in it."""
        return JaxdialError(f"{self.name}{', ' if place else ''}{place}: {problem}")

    def peek(self, count: int) -> list[Row]:
        """The next `count` rows, which stay in `rows`."""
        top = list(islice(self.rows, count))
        self.rows = chain(top, self.rows)
        return top


@dataclass
class Cases:
    """How often something happened, and the first few places. It prints as "2 (line 4, line 6)"."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, place: str) -> None:
        """Count one more."""
        self.count += 1
        if len(self.examples) < _MOST_EXAMPLES:
            self.examples.append(place)

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        more = ", …" if self.count > len(self.examples) else ""
        return f"{self.count:,} ({', '.join(self.examples)}{more})"


def numbered_header(rows: Iterable[list[str]]) -> Row:
    """The header of a table that has none: 1, 2, 3, ... for the widest of `rows`."""
    return Row("", [str(number + 1) for number in range(max(map(len, rows), default=0))])


def require_few_rows(count: int, name: object) -> None:
    """Refuse the table called `name` if `count` rows are more than the limit."""
    if count > MAX_ROWS:
        raise JaxdialError(f"{name}: has more than {MAX_ROWS:,} rows. Split the study.")
