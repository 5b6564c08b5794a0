"""The guard that keeps a spreadsheet from running the text in a CSV cell as a formula."""

import re
from typing import Any

# A text that has apostrophes in front already gets one more, so that the guard can be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")


def guarded(cell: Any) -> Any:
    """`cell`, with an apostrophe in front if it is a text that could be run."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: Any) -> Any:
    """The cell that `guarded` was given."""
    return cell.removeprefix("'") if isinstance(cell, str) and _FORMULA.match(cell) else cell
