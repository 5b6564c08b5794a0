"""Whether more is better. It is, unless the user says otherwise or a name leaves it in doubt."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from jaxdial.ratings.judged_values import Judged
from jaxdial.ratings.values import Preferences, Ratings
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.tables.columns import folded
from jaxdial.tables.unwanted import sounds_unwanted

Answered = TypeVar("Answered", bound=Ratings | Preferences | Judged)
# True for every question, or the names of some.
Choice = bool | str | Iterable[str] | None


def directed(
    questions: Sequence[Answered],
    lower: Choice,
    higher: Choice,
    settled: Collection[str] = (),
    cure: str = "",
) -> list[Answered]:
    """The `questions`, each with its direction.

    Args:
        questions: As they were read.
        lower: Those for which lower is better. False says that it is for none.
        higher: Those for which higher is better. A name counts for more than a True.
        settled: Those whose own `lower_is_better` is known to be right, as a study's may be.
        cure: A further way to settle one, for the error's message.

    Raises:
        JaxdialError: If nothing settles a question whose name is such as "toxic" or "errors".
    """
    lower_named, higher_named = (
        _named(questions, lower, "lower"),
        _named(questions, higher, "higher"),
    )
    if lower_named & higher_named or (lower is True and higher is True):
        raise JaxdialError("Lower and higher cannot both be better. Pass one for each question.")
    found = []
    for one in questions:
        if one.question in lower_named | higher_named:
            one = replace(one, lower_is_better=one.question in lower_named)
        elif lower is True or higher is True:
            one = replace(one, lower_is_better=lower is True)
        elif lower is not False and one.question not in settled:
            _require_no_doubt(one, len(questions) == 1, cure)
        found.append(one)
    return found


def _names(one: Ratings | Preferences | Judged) -> list[str]:
    """Stacked ratings go by any of their columns, and judged ones by the judge's too."""
    names = [one.question, *one.question.split(" + ")]
    return [*names, one.judge] if isinstance(one, Judged) else names


def _named(questions: Sequence[Answered], choice: Choice, direction: str) -> set[str]:
    if choice is None or isinstance(choice, bool):
        return set()
    by_name = {folded(name): one.question for one in questions for name in _names(one)}
    names = [str(choice)] if isinstance(choice, str | int) else list(map(str, choice))
    for name in names:
        if folded(name) not in by_name:
            raise JaxdialError(
                f"--{direction}-is-better-for {name}: is not among the questions, "
                f"{listed((one.question for one in questions), 50)}. Name it with --score or "
                "--winner too."
            )
    return {by_name[folded(name)] for name in names}


def _require_no_doubt(one: Ratings | Preferences | Judged, alone: bool, cure: str) -> None:
    if name := next(filter(sounds_unwanted, _names(one)), None):
        which = "" if alone else f"-for {shlex.quote(name)}"
        problem = (
            f"Is less of {name!r} better, or more? The name does not settle who ranks first. Pass "
            f"--lower-is-better{which}, or --higher-is-better{which}."
        )
        raise JaxdialError(f"{problem} {cure}".strip())
