"""Sentences about ratings that know which of their parts must not be shared."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

_LONGEST_ID = 40


class Annotator(NamedTuple):
    """An annotator's id within a sentence."""

    id: str

    def __str__(self) -> str:
        return repr(self.id[:_LONGEST_ID])


class Private(NamedTuple):
    """Any other `text` that may hold an id, and what a shared report has `instead`."""

    text: str
    instead: str = "…"

    def __str__(self) -> str:
        return self.text


Part = str | Annotator | Private


class Finding(str):
    """A sentence that keeps its `parts`. Every sentence that names an annotator is one.

    To add to it, make it a part of another. An f-string would leave the ids as plain text.
    """

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        finding = super().__new__(cls, "".join(map(str, parts)))
        finding.parts = parts
        return finding


def for_sharing(part: Part, pseudonyms: Mapping[str, str]) -> str:
    """A sentence, or a part of one, with `pseudonyms` in place of ids, and nothing `Private`."""
    if isinstance(part, Finding):
        return "".join(for_sharing(own, pseudonyms) for own in part.parts)
    if isinstance(part, Annotator):
        return pseudonyms.get(part.id, "an annotator")
    return part.instead if isinstance(part, Private) else part


def joined(parts: Sequence[Part], between: str = ", ", most: int = 5) -> Finding:
    """The first few `parts`, and the number of the others."""
    shown = [one for part in parts[:most] for one in (between, part)][1:]
    return Finding(*shown, f" and {len(parts) - most:,} more" if len(parts) > most else "")


def annotators(ids: Iterable[str], most: int = 5) -> Finding:
    """The first few annotators with these `ids`."""
    return joined([Annotator(one) for one in ids], most=most)
