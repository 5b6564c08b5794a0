"""The values that a search setting may have, and whether a user gave it.

A setting that nobody gave is a number like any other, but of a class of its own. So
`Beam().max_length` is 40, and still a chat model knows that it may take its own length. The mark
survives `dataclasses.replace` and pickling, and a value that a user writes never has it.
"""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, TypeVar, cast

MAX_HYPOTHESES = 4096
MAX_LENGTH = 1024
MAX_STRINGS, MAX_STRING_LENGTH = 4096, 64

_WHOLE_RANGES = {
    "beam_size": (1, MAX_HYPOTHESES),
    "n_best": (1, MAX_HYPOTHESES),
    "no_repeat_ngram_size": (0, MAX_LENGTH),
    "min_length": (0, MAX_LENGTH),
    "max_length": (1, MAX_LENGTH),
    "iterations": (1, MAX_HYPOTHESES),
    "groups": (1, MAX_HYPOTHESES),
    "samples": (1, MAX_HYPOTHESES),
    "returned_per_iteration": (1, MAX_HYPOTHESES),
    "min_distance": (0, MAX_LENGTH),
    "shared_prefix": (0, MAX_LENGTH),
    "top_k": (0, 2**31 - 1),
    "seed": (0, 2**31 - 1),
}
_REAL_RANGES = {
    "length_penalty": (0, 10),
    "diversity_penalty": (0, 10_000),
    "temperature": (0.001, 1000),
    "top_p": (0.001, 1),
    "min_p": (0, 1),
    "idea_penalty": (0, 10_000),
    "idea_min_p": (0, 1),
    "certainty": (0, 1),
    "phrase_penalty": (0, 10_000),
    "repetition_penalty": (0.01, 100),
}
STRING_SETTINGS = ("stop", "banned_words", "avoid")

Value = TypeVar("Value")


class _DefaultInt(int):
    pass


class _DefaultFloat(float):
    pass


class _DefaultText(str):
    pass


class _DefaultStrings(tuple[str, ...]):
    pass


def default(value: Value) -> Value:
    """A number, a text or a tuple of strings, marked as one that the user did not give."""
    if isinstance(value, int):
        return cast(Value, _DefaultInt(value))
    if isinstance(value, float):
        return cast(Value, _DefaultFloat(value))
    if isinstance(value, str):
        return cast(Value, _DefaultText(value))
    return cast(Value, _DefaultStrings(cast(Iterable[str], value)))


def is_default(value: object) -> bool:
    """Whether `value` has the mark of `default`."""
    return isinstance(value, _DefaultInt | _DefaultFloat | _DefaultText | _DefaultStrings)


def checked(name: str, value: Any) -> Any:
    """The `value` of the setting `name`, with strings as a tuple. Nonsense raises `ValueError`."""
    if name in STRING_SETTINGS:
        return _strings(name, value)
    if name == "prefill":
        if not isinstance(value, str):
            raise ValueError(f"prefill must be a string: {value!r:.80}")
        return value
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if name in _WHOLE_RANGES:
        low, high = _WHOLE_RANGES[name]
        if not (is_number and isinstance(value, Integral) and low <= int(value) <= high):
            raise ValueError(f"{name} must be a whole number from {low} to {high}: {value!r}")
    else:
        least, most = _REAL_RANGES[name]
        if not (is_number and least <= float(value) <= most):
            raise ValueError(f"{name} must be from {least} to {most}: {value!r}")
    return value


def _strings(name: str, given: Any) -> tuple[str, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    strings = tuple(given) if is_list else (given,)
    # Earlier answers may be of any length and number, since only their different words count.
    are_answers = name == "avoid"
    for string in strings:
        if not isinstance(string, str) or not (are_answers or 0 < len(string) <= MAX_STRING_LENGTH):
            size = "" if are_answers else f" of 1 to {MAX_STRING_LENGTH} characters"
            raise ValueError(f"{name} takes strings{size}: {string!r:.80}")
    if len(strings) > MAX_STRINGS and not are_answers:
        raise ValueError(f"{name} takes at most {MAX_STRINGS:,} strings")
    return default(strings) if is_default(given) else strings
