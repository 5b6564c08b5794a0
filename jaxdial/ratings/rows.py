"""Rows that are no ratings, and rows that quotes have swallowed."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import islice

from jaxdial.ratings import marks
from jaxdial.ratings.columns import QUALTRICS_ID, SUMMARIES, RowLayout
from jaxdial.tables.columns import folded
from jaxdial.tables.table import Cases, Row, Table, require_few_rows

# These could be an annotator too, so they count only straight after a surer one.
_MAYBE_SUMMARIES = {"sd", "se", "n", "min", "max"}
# Words that go with a summary's name, as in "Mean score" or "Average of all raters".
_FILLERS = {"of", "score", "scores", "rating", "ratings", "raters", "annotators", "workers"}

# Whether the cells of a line would be read as a rating.
IsRating = Callable[[list[str]], bool]


def counted(rows: Iterator[Row], table: Table) -> Iterator[Row]:
    """The same rows, refused once they are more than the limit."""
    for count, row in enumerate(rows, start=1):
        require_few_rows(count, table.name)
        yield row


def skip_question_texts(table: Table) -> None:
    """Drop what Qualtrics writes under the header: the questions, and in CSV their import ids."""
    extra = 0
    for number, row in enumerate(table.peek(2), start=1):
        import_ids = any(cell.startswith('{"ImportId"') for cell in row.cells)
        pairs = zip(table.header.cells, row.cells, strict=False)
        if import_ids or any(folded(name) == folded(cell) == QUALTRICS_ID for name, cell in pairs):
            extra = number
    table.rows = islice(table.rows, extra, None)


def log_columns(table: Table, *taken: Mapping[str, int | None]) -> None:
    """Say which columns were `taken` for each role, and which mark rows as bad."""
    used = {column for some in taken for column in some.values() if column is not None}
    found = marks.found_in(map(folded, table.header.cells), used)
    table.log_columns(*taken, *({f"mark of {one.kind} work": one.column} for one in found))


def require_none_above(table: Table, is_rating: IsRating) -> None:
    """What stands above the header is skipped, so it must not be data, as in a sorted file."""
    for place, cells in table.above:
        if sum(map(bool, cells)) > 2 and is_rating(cells):
            problem = (
                "looks like a rating, but stands above the header. Move the header to the top."
            )
            raise table.error(place, problem)


def watch_for_swallowed_rows(
    rows: Iterator[Row], table: Table, is_rating: IsRating, last_answer: int
) -> Iterator[Row]:
    """The same rows, with a warning where two stray quotes made the rows between them one cell.

    `last_answer` is the last column that holds a score or a winner.
    """
    swallowing = Cases()
    for row in rows:
        spans_lines = table.delimiter and "\n" in "".join(row.cells)
        if spans_lines and _holds_ratings(row, table.delimiter, is_rating, last_answer):
            swallowing.add(row.place)
        yield row
    if swallowing:
        more = f" Such cells: {swallowing}." if swallowing.count > 1 else ""
        table.warnings.append(
            f"A quoted cell on {swallowing.examples[0]} holds lines that look like ratings, and "
            f"they were not counted. Check its quotes.{more}"
        )


def _holds_ratings(row: Row, delimiter: str, is_rating: IsRating, last_answer: int) -> bool:
    for column, cell in enumerate(row.cells):
        first, *others = cell.split("\n")
        if not others:
            continue
        lines = [line.split(delimiter) for line in others]
        # The row in which the quote opens is lost too, if its score comes after the quote.
        if last_answer > column:
            lines.append(row.cells[:column] + first.split(delimiter))
        if any(map(is_rating, lines)):
            return True
    return False


def without_summaries(rows: Iterator[Row], table: Table, layout: RowLayout) -> Iterator[Row]:
    """Leave out, with a note, the rows of averages and totals that spreadsheets hold."""
    slot = layout.slots[0]
    who = slot.item if slot.annotator is None else slot.annotator
    summaries, annotators, after_summary = Cases(), set(), False
    for row in rows:
        annotator = "" if who is None else row.cells[who]
        system = "" if slot.system is None else row.cells[slot.system]
        if annotator:
            doubtful = after_summary and annotator not in annotators
            after_summary = is_summary(annotator) or (
                doubtful and folded(annotator) in _MAYBE_SUMMARIES
            )
        else:
            # A subtotal has no annotator, and Excel calls it "oak Average" or "Grand Total".
            after_summary = any(map(is_summary, [system, *system.split()[-1:]]))
        if after_summary:
            summaries.add(f"{annotator or system!r} on {row.place}")
        else:
            annotators.add(annotator)
            yield row
    if summaries:
        table.warnings.append(f"Rows left out, as they were taken for summaries: {summaries}.")


@lru_cache(maxsize=4096)
def is_summary(name: str) -> bool:
    """Whether `name` is such as "Average", "Total:" or "Mean score"."""
    if folded(name) in SUMMARIES:
        return True
    words = set(re.findall(r"\w+", name.casefold())) - _FILLERS
    return bool(words) and words <= SUMMARIES
