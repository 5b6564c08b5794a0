"""Which column of a header holds the system, the annotator and the score."""

import re
from collections.abc import Mapping, Sequence

from jaxdial.errors import JaxdialError

_USUAL_NAMES = {
    "system": ("system", "model", "bot", "strategy"),
    "annotator": ("annotator", "rater", "worker", "participant"),
    "score": ("score", "rating"),
}

# For each role, the name that the user asked for, or None for the usual ones.
Requested = Mapping[str, str | None]


def fitting_columns(header: Sequence[str], role: str, requested: str | None) -> list[int]:
    if requested is None:
        names = {name + ending for name in _USUAL_NAMES[role] for ending in ("", "id", "name")}
    elif requested in header:
        return [index for index, cell in enumerate(header) if cell == requested]
    else:
        names = {_folded(requested)}
    return [index for index, cell in enumerate(header) if _folded(cell) in names]


def roles_found(header: Sequence[str], requested: Requested) -> int:
    return sum(bool(fitting_columns(header, role, name)) for role, name in requested.items())


def find_columns(header: Sequence[str], requested: Requested, place: str) -> list[int]:
    """The index of each role's column. Never a guess: none or several fitting is an error."""
    listed = ", ".join(repr(cell[:40]) for cell in header[:50])
    chosen: list[int] = []
    for role, name in requested.items():
        fitting = fitting_columns(header, role, name)
        if len(fitting) != 1:
            wanted = f"the {role}" if name is None else repr(name)
            problem = f"{len(fitting)} columns could be" if fitting else "no column is"
            raise JaxdialError(
                f"{place}: {problem} {wanted}. The columns are {listed}. Name one with --{role}."
            )
        if fitting[0] in chosen:
            raise JaxdialError(
                f"{place}: the column {header[fitting[0]]!r} cannot have two roles. The columns "
                f"are {listed}. Name a different one for each of --system, --annotator and --score."
            )
        chosen += fitting
    return chosen


def _folded(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", name).casefold()
