"""Which column holds what. Names match in any letter case, with or without spaces and marks."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jaxdial.support.errors import listed
from jaxdial.tables.values import MalformedError, is_blank

log = logging.getLogger(__name__)

Record = Mapping[Any, Any]


@lru_cache(maxsize=4096)
def folded(name: object) -> str:
    """A name without letter case, spaces and joining marks: `Worker ID` gives `workerid`."""
    return re.sub(r"[\s_.-]+", "", str(name)).casefold()


def matching(header: Iterable[Any], names: Iterable[str]) -> list[int]:
    """The numbers of the columns that have one of `names`."""
    wanted = set(map(folded, names))
    return [column for column, name in enumerate(header) if folded(name) in wanted]


def log_columns(source: str, taken: Iterable[tuple[str, Any]], header: Iterable[Any]) -> None:
    """Say in one line which columns of `source` were `taken`, each given after its role."""
    roles = {str(name): role for role, name in taken}
    said = ", ".join(
        f"{name[:40]!r}" + ("" if folded(role) in folded(name) else f" as the {role}")
        for name, role in roles.items()
    )
    unread = [name for name in dict.fromkeys(map(str, header)) if name and name not in roles]
    log.info("%s: took %s%s", source, said, f". Not read: {listed(unread, 8)}" * bool(unread))


@dataclass(frozen=True, eq=False)
class Field:
    """Something that a record holds, under one of several names.

    Attributes:
        role: What messages call it.
        own: The names that jaxdial gives it. Of these the first that is filled counts.
        others: Other tools' names, which count in a record without one of `own`. Two are an error.
    """

    role: str
    own: tuple[str, ...]
    others: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """All of them."""
        return self.own + self.others


def field_named(name: str) -> Field:
    """A field that has only one name."""
    return Field(name, (name,))


class FieldFinder:
    """Finds fields in the records of one source, and remembers the keys that it took."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._found: dict[tuple[tuple[Any, ...], Field], list[Any]] = {}

    def keys(self, record: Record, field: Field) -> list[Any]:
        """The keys that hold `field`. There are none if the record lacks it."""
        question = tuple(record), field
        if question not in self._found:
            self._found[question] = _choose(*question)
        return self._found[question]

    def value(self, record: Record, field: Field) -> Any:
        """The first of the field's values that is filled, or None."""
        values = (record[key] for key in self.keys(record, field))
        return next((value for value in values if not is_blank(value)), None)

    def log(self) -> None:
        """Say in one line which keys were taken, if any were."""
        taken = [(field.role, key) for (_, field), keys in self._found.items() for key in keys]
        if taken:
            log_columns(self.source, taken, (key for keys, _ in self._found for key in keys))


def _choose(keys: tuple[Any, ...], field: Field) -> list[Any]:
    def present(names: Iterable[str]) -> list[Any]:
        found = [[keys[column] for column in matching(keys, [name])] for name in names]
        for spellings in found:
            if len(spellings) > 1:
                raise MalformedError(f"has both {listed(map(str, spellings))}. Remove one")
        return [spellings[0] for spellings in found if spellings]

    if own := present(field.own):
        return own
    if len(others := present(field.others)) > 1:
        raise MalformedError(
            f"has {listed(map(str, others))}, and any of them could be the {field.role}. "
            f'Rename the right one to "{field.role}"'
        )
    return others
