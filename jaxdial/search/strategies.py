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
    "top_k": (0, 2**31 - 1),
    "seed": (0, 2**31 - 1),
}
_REAL_RANGES = {
    "length_penalty": (0, 10),
    "diversity_penalty": (0, 10_000),
    "temperature": (0.001, 1000),
    "top_p": (0.001, 1),
}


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
    diversity_penalty: float = 0.0
    sampling: bool = False
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if (
                isinstance(value, bool)
                or not isinstance(value, Integral)
                or not low <= int(value) <= high
            ):
                raise ValueError(f"{name} must be a whole number from {low} to {high}: {value!r}")
        for name, (least, most) in _REAL_RANGES.items():
            if (
                not isinstance(value := getattr(self, name), Real)
                or not least <= float(value) <= most
            ):
                raise ValueError(f"{name} must be from {least} to {most}: {value!r}")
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
    """The base class of the named strategies."""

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


@dataclass(frozen=True)
class DiverseBeam(_BeamSettings):
    """Vijayakumar et al.: `groups` beam searches that choose in turn; return each one's best.

    In each step a token loses `diversity_penalty` for every time that an earlier group took it.
    """

    name: ClassVar[str] = "diverse-beam"

    groups: int = 15
    diversity_penalty: float = 0.5

    def _rules(self) -> Rules:
        return _with_iterations(asdict(self), "groups")


@dataclass(frozen=True)
class Sample(Strategy):
    """Draw `samples` replies, and return the different ones. `top_k` 0 and `top_p` 1 are off."""

    name: ClassVar[str] = "sample"

    samples: int = 15
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0
    length_penalty: float = 0.65
    no_repeat_ngram_size: int = 0
    min_length: int = 1
    max_length: int = 40

    def _rules(self) -> Rules:
        return _with_iterations(asdict(self) | {"sampling": True}, "samples")


def _with_iterations(settings: dict[str, Any], own_name: str) -> Rules:
    try:
        return Rules(iterations=settings.pop(own_name), **settings)
    except ValueError as error:
        raise ValueError(str(error).replace("iterations", own_name)) from None


STRATEGIES: dict[str, type[Strategy]] = {
    kind.name: kind for kind in (Greedy, Beam, IterativeBeam, DiverseBeam, Sample)
}


def require_strategy(strategy: object, error: type[ValueError] = ValueError) -> None:
    if not isinstance(strategy, Strategy):
        kinds = ", ".join(f"{kind.__name__}()" for kind in STRATEGIES.values())
        raise error(f"strategy must be one of {kinds}: {strategy!r}")


def named_strategy(name: str, settings: Mapping[str, Any]) -> Strategy:
    if name not in STRATEGIES:
        raise ValueError(f"the strategy {name!r} is unknown. Use {', '.join(STRATEGIES)}")
    known = [field.name for field in fields(STRATEGIES[name])]
    if unknown := [setting for setting in settings if setting not in known]:
        raise ValueError(f"{name} has no setting {unknown[0]}. It has {', '.join(known)}")
    return STRATEGIES[name](**settings)
