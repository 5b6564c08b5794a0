"""The named strategies. Each is a frozen dataclass of settings, and a preset of the engine's rules.

A new one is a class here and an entry in `STRATEGIES`. Its name, its flags and their help, its
keys in `study.toml` and its part of a signature all follow from the class and its docstring.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar

from jaxdial.search.rules import MAX_LENGTH, Rules

MAX_STRINGS, MAX_STRING_LENGTH = 4096, 64

# Settings that most searches leave off, with the value that does so.
_OFF = {"repetition_penalty": 1, "stop": (), "banned_words": (), "min_p": 0}
_STRING_SETTINGS = ("stop", "banned_words")


@dataclass(frozen=True, kw_only=True)
class Strategy:
    """The base class of the named strategies. Settings that make no sense raise `ValueError`.

    Args:
        repetition_penalty: Above 1, tokens that the prompt or the reply holds become less likely.
        stop: A reply ends where it has written one of these strings, which is left out.
        banned_words: No reply holds one of these words or phrases, in any letter case.
    """

    name: ClassVar[str]

    repetition_penalty: float = 1.0
    stop: Sequence[str] = ()
    banned_words: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in _STRING_SETTINGS:
            # As a tuple, so that a strategy can be hashed.
            object.__setattr__(self, name, _strings(name, getattr(self, name)))
        self.to_rules()

    def to_rules(self) -> Rules:
        """What the engine runs for this strategy. By default, each setting is the rule so named."""
        return Rules(**self._numbers())

    def _numbers(self) -> dict[str, Any]:
        """The settings that the engine reads. Those in words need a model's tokenizer first."""
        return {name: value for name, value in asdict(self).items() if name not in _STRING_SETTINGS}


def _strings(name: str, given: Any) -> tuple[str, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    strings = tuple(given) if is_list else (given,)
    for string in strings:
        if not isinstance(string, str) or not 0 < len(string) <= MAX_STRING_LENGTH:
            raise ValueError(
                f"{name} takes strings of 1 to {MAX_STRING_LENGTH} characters: {string!r:.80}"
            )
    if len(strings) > MAX_STRINGS:
        raise ValueError(f"{name} takes at most {MAX_STRINGS:,} strings")
    return strings


@dataclass(frozen=True)
class Greedy(Strategy):
    """Take the likeliest token at every step, and return that one reply.

    Args:
        max_length: Most tokens in a reply, without the end token.
        repetition_penalty: Above 1, tokens that the prompt or the reply holds become less likely.
        stop: A reply ends where it has written one of these strings, which is left out.
        banned_words: No reply holds one of these words or phrases, in any letter case.
    """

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
    """Keep `beam_size` hypotheses until `n_best` have ended, and return those, best first.

    Args:
        beam_size: Hypotheses kept at each step.
        n_best: A beam search stops once this many hypotheses have ended.
        length_penalty: α in `score = log_prob / ((5 + n) / 6) ** α`, for n tokens with the end
            token. Higher favours longer replies; 0 ranks by log-probability.
        no_repeat_ngram_size: No n-gram of this size appears twice in a reply; 0 is off.
        min_length: Fewest tokens in a reply.
        max_length: Most tokens in a reply, without the end token.
        repetition_penalty: Above 1, tokens that the prompt or the reply holds become less likely.
        stop: A reply ends where it has written one of these strings, which is left out.
        banned_words: No reply holds one of these words or phrases, in any letter case.
    """

    name: ClassVar[str] = "beam"

    def to_rules(self) -> Rules:
        return Rules(**self._numbers(), returned_per_iteration=self.n_best)


@dataclass(frozen=True)
class IterativeBeam(_BeamSettings):
    """Run several beam searches, each kept away from the earlier ones, and return each one's best.

    This is the search of Kulikov et al. (2019). An iteration may not keep a hypothesis that is
    within `min_distance` tokens of an equally long one that an earlier iteration kept. Duplicates
    are dropped, so there are at most `iterations` candidates.

    Args:
        beam_size: Hypotheses that each beam search keeps at each step.
        n_best: A beam search stops once this many hypotheses have ended.
        length_penalty: α in `score = log_prob / ((5 + n) / 6) ** α`, for n tokens with the end
            token. Higher favours longer replies; 0 ranks by log-probability.
        no_repeat_ngram_size: No n-gram of this size appears twice in a reply; 0 is off.
        min_length: Fewest tokens in a reply.
        max_length: Most tokens in a reply, without the end token.
        iterations: How many searches there are, each with a reply of its own.
        min_distance: The Hamming distance that iter-beam keeps from earlier iterations.
        shared_prefix: Opening tokens that iter-beam's iterations may share.
        repetition_penalty: Above 1, tokens that the prompt or the reply holds become less likely.
        stop: A reply ends where it has written one of these strings, which is left out.
        banned_words: No reply holds one of these words or phrases, in any letter case.
    """

    name: ClassVar[str] = "iter-beam"

    iterations: int = 15
    min_distance: int = 1
    shared_prefix: int = 1


@dataclass(frozen=True)
class DiverseBeam(_BeamSettings):
    """Run `groups` beam searches that choose in turn, and return each one's best.

    This is the search of Vijayakumar et al. (2018), with their Hamming penalty.

    Args:
        beam_size: Hypotheses that each group keeps at each step.
        n_best: A group stops once this many hypotheses have ended.
        length_penalty: α in `score = log_prob / ((5 + n) / 6) ** α`, for n tokens with the end
            token. Higher favours longer replies; 0 ranks by log-probability.
        no_repeat_ngram_size: No n-gram of this size appears twice in a reply; 0 is off.
        min_length: Fewest tokens in a reply.
        max_length: Most tokens in a reply, without the end token.
        groups: Beam searches in one diverse-beam search.
        diversity_penalty: What diverse-beam takes off a token for each earlier group that took it
            in the same step.
        repetition_penalty: Above 1, tokens that the prompt or the reply holds become less likely.
        stop: A reply ends where it has written one of these strings, which is left out.
        banned_words: No reply holds one of these words or phrases, in any letter case.
    """

    name: ClassVar[str] = "diverse-beam"

    groups: int = 15
    diversity_penalty: float = 0.5

    def to_rules(self) -> Rules:
        return _with_iterations(self._numbers(), "groups")


@dataclass(frozen=True)
class Sample(Strategy):
    """Draw replies at random, and return the different ones, best first.

    Args:
        samples: Replies that sample draws.
        temperature: Below 1, sample favours likely tokens more.
        top_k: Sample among only so many likeliest tokens; 0 is off.
        top_p: Sample among only the likeliest tokens that hold this share; 1 is off.
        seed: Seeds sample. The draws depend on it and on the context alone.
        length_penalty: α in `score = log_prob / ((5 + n) / 6) ** α`, for n tokens with the end
            token. It only ranks the replies.
        no_repeat_ngram_size: No n-gram of this size appears twice in a reply; 0 is off.
        min_length: Fewest tokens in a reply.
        max_length: Most tokens in a reply, without the end token.
        min_p: Leave out tokens that have less than this share of the likeliest one's probability.
        repetition_penalty: Above 1, tokens that the prompt or the reply holds become less likely.
        stop: A reply ends where it has written one of these strings, which is left out.
        banned_words: No reply holds one of these words or phrases, in any letter case.
    """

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
    min_p: float = 0.0

    def to_rules(self) -> Rules:
        return _with_iterations(self._numbers() | {"sampling": True}, "samples")


@dataclass(frozen=True)
class PhraseBeam(Strategy):
    """Write `iterations` replies together, each pushed away from the phrases that are taken.

    This is the search for long answers. At each step the replies take turns. Each takes the token
    with the highest log-probability less `phrase_penalty` × log(1 + n), once for the two-token
    and once for the three-token phrase that it completes, where the replies hold that phrase n
    times so far, wherever it stands. Nothing is random, and duplicates are dropped.

    Args:
        iterations: How many replies there are.
        phrase_penalty: How hard phrase-beam pushes a reply away from phrases that are taken.
        min_p: Leave out tokens that have less than this share of the likeliest one's probability.
            So what the model is sure of, such as a name or a number, stays as it is.
        length_penalty: α in `score = log_prob / ((5 + n) / 6) ** α`, for n tokens with the end
            token. It only ranks the replies.
        no_repeat_ngram_size: No n-gram of this size appears twice in a reply; 0 is off.
        min_length: Fewest tokens in a reply.
        max_length: Most tokens in a reply, without the end token.
        repetition_penalty: Above 1, tokens that the prompt or the reply holds become less likely.
        stop: A reply ends where it has written one of these strings, which is left out.
        banned_words: No reply holds one of these words or phrases, in any letter case.
    """

    name: ClassVar[str] = "phrase-beam"

    iterations: int = 15
    phrase_penalty: float = 2.0
    min_p: float = 0.1
    length_penalty: float = 0.65
    no_repeat_ngram_size: int = 0
    min_length: int = 1
    max_length: int = 256


def _with_iterations(settings: dict[str, Any], own_name: str) -> Rules:
    """The rules of a strategy that has its own name for the iterations, also in its errors."""
    try:
        return Rules(iterations=settings.pop(own_name), **settings)
    except ValueError as error:
        raise ValueError(str(error).replace("iterations", own_name)) from None


STRATEGIES: dict[str, type[Strategy]] = {
    kind.name: kind for kind in (Greedy, Beam, IterativeBeam, DiverseBeam, Sample, PhraseBeam)
}


def require_strategy(strategy: object, error: type[ValueError] = ValueError) -> None:
    """Raise `error` unless `strategy` is an instance of a strategy."""
    if not isinstance(strategy, Strategy):
        kinds = ", ".join(f"{kind.__name__}()" for kind in STRATEGIES.values())
        raise error(f"strategy must be one of {kinds}: {strategy!r}")


def named_strategy(name: str, settings: Mapping[str, Any]) -> Strategy:
    """The strategy called `name`, with `settings` in place of its defaults."""
    if name not in STRATEGIES:
        raise ValueError(f"the strategy {name!r} is unknown. Use {', '.join(STRATEGIES)}")
    known = [field.name for field in fields(STRATEGIES[name])]
    if unknown := [setting for setting in settings if setting not in known]:
        raise ValueError(f"{name} has no setting {unknown[0]}. It has {', '.join(known)}")
    return STRATEGIES[name](**settings)


def is_switched_off(setting: str, value: Any) -> bool:
    """Whether a signature can leave the setting out."""
    return setting in _OFF and value == _OFF[setting]


def for_model(
    name: str, settings: Mapping[str, Any], defaults_for: Callable[[int], Mapping[str, Any]]
) -> Strategy:
    """The strategy called `name`, with those of `settings` and of a model's defaults that it has.

    `defaults_for` gets the number of hypotheses, on which a model's default length may depend.
    """
    known = {field.name for field in fields(STRATEGIES.get(name, Strategy))}

    def with_defaults(defaults: Mapping[str, Any]) -> Strategy:
        merged = {**defaults, **settings}
        return named_strategy(name, {key: value for key, value in merged.items() if key in known})

    hypotheses = with_defaults({"max_length": MAX_LENGTH}).to_rules().hypotheses
    return with_defaults(defaults_for(hypotheses))


def setting_descriptions(kind: type[Strategy]) -> dict[str, str]:
    """What the `Args:` section of a strategy's docstring says of each setting."""
    section = (inspect.getdoc(kind) or "").partition("Args:")[2]
    entries = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}
