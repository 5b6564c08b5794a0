"""The rules that the engine runs. Every strategy is a preset of them."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

MAX_HYPOTHESES = 4096
MAX_LENGTH = 1024

_WHOLE_RANGES = {
    "beam_size": (1, MAX_HYPOTHESES),
    "n_best": (1, MAX_HYPOTHESES),
    "no_repeat_ngram_size": (0, MAX_LENGTH),
    "min_length": (0, MAX_LENGTH),
    "max_length": (1, MAX_LENGTH),
    "iterations": (1, MAX_HYPOTHESES),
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
    "phrase_penalty": (0, 10_000),
    "repetition_penalty": (0.01, 100),
}


@dataclass(frozen=True)
class Rules:
    """`iterations` beam searches that advance together. The defaults switch each rule off.

    The strategies document the fields that they share with this class. Of the others,
    `returned_per_iteration` is how many ended hypotheses each iteration adds to the result, and
    `sampling` has each iteration draw its token instead of taking the likeliest.
    """

    max_length: int
    beam_size: int = 1
    n_best: int = 1
    length_penalty: float = 0.0
    no_repeat_ngram_size: int = 0
    min_length: int = 0
    iterations: int = 1
    min_distance: int = 0
    shared_prefix: int = 0
    returned_per_iteration: int = 1
    diversity_penalty: float = 0.0
    sampling: bool = False
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    seed: int = 0
    phrase_penalty: float = 0.0
    repetition_penalty: float = 1.0

    def __post_init__(self) -> None:
        for name, (low, high) in _WHOLE_RANGES.items():
            _require_whole(name, getattr(self, name), low, high)
        for name, (least, most) in _REAL_RANGES.items():
            _require_real(name, getattr(self, name), least, most)
        if self.min_length > self.max_length:
            raise ValueError(
                f"min_length ({self.min_length}) must not be above max_length ({self.max_length})"
            )
        if self.hypotheses > MAX_HYPOTHESES:
            raise ValueError(f"iterations times beam_size must be at most {MAX_HYPOTHESES}")

    @property
    def hypotheses(self) -> int:
        """How many can be live at once, for one context."""
        return self.iterations * self.beam_size


def _require_whole(name: str, value: Any, low: int, high: int) -> None:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}: {value!r}")


def _require_real(name: str, value: Any, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be from {low} to {high}: {value!r}")
