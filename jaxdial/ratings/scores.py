"""The text of a score cell as a number, and the scale that a question's scores are on."""

import re
from collections.abc import Mapping

from jaxdial.ratings.table import Scale, Table

STARS, BINARY = (1.0, 4.0), (0.0, 1.0)

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
# How R, pandas, databases and spreadsheets write a missing number.
_BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "none"}


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or holds a usual spelling of a missing number."""
    return text.lower() in _BLANK


def is_score(text: str) -> bool:
    """Whether a cell holds a number, or yes or no."""
    return text.lower() in _WORDS or bool(_NUMBER.fullmatch(text))


def parse_scores(
    places: Mapping[str, str], asked: Scale | None, table: Table
) -> tuple[dict[str, float], Scale]:
    """Each different text's value, and the scale. `places` says where each text first stands."""
    for text, place in places.items():
        if not is_score(text):
            problem = f"the score {text[:40]!r} is not a number. Mend it or leave it blank."
            raise table.error(place, problem)
    values = {text: _WORDS[text.lower()] if text.isalpha() else _number(text) for text in places}
    # Nothing but 1s is as likely to be the worst of four stars.
    yes_or_no = set(values.values()) <= {0, 1} and any(
        text.isalpha() or value == 0 for text, value in values.items()
    )
    scale = asked or table.scale or (BINARY if yes_or_no else STARS)
    for text, place in places.items():
        if problem := _misfit(text, values[text], scale):
            raise table.error(place, problem)
    return values, scale


def _number(text: str) -> float:
    return float(text.replace("−", "-").replace(",", "."))


def _misfit(text: str, value: float, scale: Scale) -> str:
    """Why a score cannot be taken as `value` on `scale`, or an empty string if it can."""
    low, high = scale
    if text.isalpha() and scale != BINARY:
        return (
            f"the score {text!r} is not a number, and the scale is {low:g} to {high:g}. "
            "Yes and no go only with 0 and 1, and need no --scale."
        )
    if _MAYBE_THOUSANDS.fullmatch(text) and low <= _number(re.sub("[.,]", "", text)) <= high:
        return (
            f"the score {text} could hold a decimal mark or a thousands mark. "
            "Write it with no thousands mark, or with a fourth decimal."
        )
    if not low <= value <= high:
        return (
            f"the score {text[:40]} is off the scale, {low:g} to {high:g}. "
            "Mend it, or give your scale with --scale LOW HIGH."
        )
    return ""
