"""The names of systems, annotators and items, and their numbers."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from jaxdial.ratings.values import Attrition, Indices
from jaxdial.tables.table import Row, Table

LIMITS = {"system": 200, "annotator": 200_000, "item": 2_000_000}


class Names:
    """The different names that a table has given so far, by role."""

    def __init__(self, answer: str) -> None:
        self.answer = answer  # what a row holds, for messages: "score" or "winner"
        self.seen: dict[str, dict[str, str]] = {role: {} for role in LIMITS}

    def checked(self, table: Table, row: Row, role: str, name: str) -> str:
        """`name` in one spelling. It must be filled in, and keep its role within the limit."""
        if known := self.seen[role].get(name):
            return known
        if not name:
            raise table.error(row.place, f"has a {self.answer} but no {role}. Fill it in.")
        # An accent can be stored in two ways, which look the same.
        name = unicodedata.normalize("NFC", name)
        name = self.seen[role].setdefault(name, name)
        if len(self.seen[role]) > LIMITS[role]:
            sides = (role, self.answer) == ("system", "winner")
            flags = "--left and --right name" if sides else f"--{role} names"
            raise table.error(
                row.place,
                f"brings the count to {LIMITS[role] + 1:,} {role}s, and the limit is "
                f"{LIMITS[role]:,}. Check that {flags} the right column.",
            )
        return name

    def item(self, table: Table, row: Row, column: int | None, named: bool) -> str:
        """A row's item. Unless the user `named` the column, an empty cell is an item of its own."""
        if column is None:
            return ""
        return self.checked(table, row, "item", row.cells[column] or ("" if named else row.place))

    def missing_systems(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that no row with an answer has given, in sorted order."""
        spelt = {unicodedata.normalize("NFC", name) for name in names}
        return sorted(spelt - self.seen["system"].keys() - {""})


def numbered(names: Sequence[str]) -> tuple[Indices, list[str]]:
    """Each name's index among the different ones, and those in sorted order."""
    different = sorted(dict.fromkeys(names))
    number = {name: index for index, name in enumerate(different)}
    return np.fromiter(map(number.__getitem__, names), np.intp, len(names)), different


def attrition(names: list[str], rated: Indices, blank: Counter[str]) -> dict[str, Attrition]:
    """Each system's, from the index in `names` of each of its ratings, and its `blank` answers."""
    missing = Counter(unicodedata.normalize("NFC", name) for name in blank.elements())
    counts = zip(names, np.bincount(rated).tolist(), strict=True)
    return {name: Attrition(count, missing[name]) for name, count in counts} if missing else {}


def tells_prompts(item: Indices) -> bool:
    """Whether `item` [N] groups the rows: it is neither the same for all nor each row's own."""
    return 1 < item.max() + 1 < len(item)
