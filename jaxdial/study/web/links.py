"""What a crowd platform puts into the link that an annotator opens."""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from jaxdial.study.config import Crowd
from jaxdial.study.refusals import RefusedError
from jaxdial.support.files import is_text

MAX_ID_CHARACTERS = 128
MAX_PARAMETERS, MAX_NAME_CHARACTERS, MAX_VALUE_CHARACTERS = 20, 64, 500


class Link(NamedTuple):
    """The participant id, if there is one, and the other parameters."""

    annotator: str | None
    others: dict[str, str]


def read_link(crowd: Crowd, parameters: Mapping[str, str]) -> Link:
    """Find the id among a link's `parameters`, whatever the letter case of their names.

    Other parameters are cut to the limits above, so that no worker is refused for their sake.

    Raises:
        RefusedError: If the id is unusable, or is missing though `crowd` requires one.
    """
    given = {name.casefold(): name for name, value in parameters.items() if value.strip()}
    found = next(filter(None, (given.get(name.casefold()) for name in crowd.id_parameters)), None)
    annotator = parameters[found].strip() if found else None
    acceptable = _is_id(annotator) if annotator else not crowd.require_id
    if not acceptable:
        raise RefusedError(422, "This link lacks your participant id. Use the one you were given.")
    others = (
        (name[:MAX_NAME_CHARACTERS], value[:MAX_VALUE_CHARACTERS])
        for name, value in parameters.items()
        if name and name != found and is_text(name + value)
    )
    return Link(annotator, dict(islice(others, MAX_PARAMETERS)))


def _is_id(text: str) -> bool:
    # A link whose placeholder was never filled in would make everyone one annotator.
    return len(text) <= MAX_ID_CHARACTERS and text.isprintable() and "{" not in text
