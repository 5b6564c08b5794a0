"""The named strategies. Each is a preset of the one engine's rules."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar

MAX_HYPOTHESES = 4096
MAX_LENGTH = 1024

_RANGES = {
    "beam_size": (1, MAX_HYPOTHESES),
    "n_best": (1, MAX_HYPOTHESES),
    "no_repeat_ngram_size": (0, MAX_LENGTH),
    "min_length": (0, MAX_LENGTH),
    "max_length": (1, MAX_LENGTH),
    "iterations": (1, MAX_HYPOTHESES),
    "min_distance": (0, MAX_LENGTH),
    "shared_prefix": (0, MAX_LENGTH),
}
_MAX_LENGTH_PENALTY = 10


@dataclass(frozen=True)
class Rules:
    """What the engine runs. The defaults switch each rule off."""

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

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if (
                isinstance(value, bool)
                or not isinstance(value, Integral)
                or not low <= int(value) <= high
            ):
                raise ValueError(f"{name} must be a whole number from {low} to {high}: {value!r}")
        penalty = self.length_penalty
        if not isinstance(penalty, Real) or not 0 <= penalty <= _MAX_LENGTH_PENALTY:
            raise ValueError(f"length_penalty must be from 0 to {_MAX_LENGTH_PENALTY}: {penalty!r}")
        if self.min_length > self.max_length:
            raise ValueError(
                f"min_length ({self.min_length}) must not be above max_length ({self.max_length})"
            )
        if self.hypotheses > MAX_HYPOTHESES:
            raise ValueError(f"iterations times beam_size must be at most {MAX_HYPOTHESES}")

    @property
    def hypotheses(self) -> int:
        return self.iterations * self.beam_size


@dataclass(frozen=True)
class Strategy:
    """The base class of `Greedy`, `Beam` and `IterativeBeam`."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        self._rules()

    def _rules(self) -> Rules:
        return Rules(**asdict(self))


@dataclass(frozen=True)
class Greedy(Strategy):
    """Take the likeliest token at every step."""

    name: ClassVar[str] = "greedy"

    max_length: int = 40


@dataclass(frozen=True)
class _BeamSettings(Strategy):
    beam_size: int = 5
    n_best: int = 15
    length_penalty: float = 0.65
    no_repeat_ngram_size: int = 3
    min_length: int = 3
    max_length: int = 40


@dataclass(frozen=True)
class Beam(_BeamSettings):
    """Keep `beam_size` hypotheses until `n_best` have ended, and return those."""

    name: ClassVar[str] = "beam"

    def _rules(self) -> Rules:
        return Rules(**asdict(self), returned_per_iteration=self.n_best)


@dataclass(frozen=True)
class IterativeBeam(_BeamSettings):
    """Run `iterations` beam searches, each kept away from the earlier ones; return each one's best.

    Hypotheses stay `min_distance` tokens apart, but may share their first `shared_prefix`.
    """

    name: ClassVar[str] = "iter-beam"

    iterations: int = 15
    min_distance: int = 1
    shared_prefix: int = 1


STRATEGIES: dict[str, type[Strategy]] = {kind.name: kind for kind in (Greedy, Beam, IterativeBeam)}


def named_strategy(name: str, settings: Mapping[str, Any]) -> Strategy:
    if name not in STRATEGIES:
        raise ValueError(f"the strategy {name!r} is unknown. Use {', '.join(STRATEGIES)}")
    known = [field.name for field in fields(STRATEGIES[name])]
    if unknown := [setting for setting in settings if setting not in known]:
        raise ValueError(f"{name} has no setting {unknown[0]}. It has {', '.join(known)}")
    return STRATEGIES[name](**settings)
