"""What the user says of a file of ratings, and the table of text that any format becomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jaxdial.support.errors import JaxdialError

MAX_ROWS = 2_000_000
HEADER_WITHIN_ROWS = 100

Scale = tuple[float, float]


@dataclass(frozen=True)
class Request:
    """The flags that concern reading. A column that is not named is found by its usual names."""

    scale: Scale | None = None
    system: str | None = None
    annotator: str | None = None
    scores: Sequence[str] = ()
    turn: str | None = None
    conversation: str | None = None
    wide: Sequence[str] = ()
    sheet: str | None = None
    encoding: str | None = None


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: list[str]


@dataclass
class Table:
    """Trimmed cells. `rows` leaves out empty ones, and each is at least as long as the header."""

    name: str
    header: Row
    rows: Iterator[Row]
    above: list[Row] = field(default_factory=list)
    scale: Scale | None = None  # where the format itself fixes it
    warnings: list[str] = field(default_factory=list)

    def error(self, place: str, problem: str) -> JaxdialError:
        """An error that names the table and, unless it is empty, the `place` in it."""
        return JaxdialError(f"{self.name}{', ' if place else ''}{place}: {problem}")


def require_few_rows(count: int, name: object) -> None:
    """Refuse the table called `name` if `count` rows are more than the limit."""
    if count > MAX_ROWS:
        raise JaxdialError(f"{name}: has more than {MAX_ROWS:,} rows. Split the study.")
