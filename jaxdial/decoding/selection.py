"""Which candidate to reply with. A selector values each one, and ties go to the better score."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import Candidate, Reply
from jaxdial.metrics.words import ngrams, tokens_of
from jaxdial.support.errors import JaxdialError
from jaxdial.support.signatures import Parts
from jaxdial.support.user_code import load_function, names_user_code

Candidates = Sequence[Candidate]
# A user's own selector returns one of the candidates, or its index.
Function = Callable[[Context, Candidates], Candidate | int]
# log p(text | empty context) of each text.
Prior = Callable[[list[str]], Sequence[float]]

WEIGHTS = {"mmi": 0.25, "fresh": 1.5}
NAMES = ("score", "log-prob", "mmi", "mbr", "fresh")


@dataclass(frozen=True)
class Selector:
    """A built-in rule by its `name` and `weight`, or a user's own `function`."""

    name: str = "score"
    weight: float | None = None
    function: Function | None = None

    @property
    def label(self) -> str:
        return self.name if self.weight is None else f"{self.name}:{self.weight:g}"

    @property
    def signature_part(self) -> Parts:
        """Choosing by score goes without saying."""
        return {"select": None if self == BY_SCORE else self.label}

    def select(
        self, contexts: Sequence[Context], replies: Sequence[Reply], prior: Prior
    ) -> list[Reply]:
        """Each reply with the chosen candidate's text. Only `mmi` calls `prior`."""
        priors: dict[str, float] = {}
        if self.name == "mmi":
            texts = list(dict.fromkeys(one.text for reply in replies for one in reply.candidates))
            priors = dict(zip(texts, prior(texts), strict=True))
        return [
            replace(reply, text=self._choose(context, reply.candidates, priors).text)
            if reply.candidates
            else reply
            for context, reply in zip(contexts, replies, strict=True)
        ]

    def _choose(
        self, context: Context, candidates: Candidates, priors: dict[str, float]
    ) -> Candidate:
        if self.function:
            return _checked(self.function(context, candidates), candidates, self.name)
        weight = self.weight or 0
        values: dict[str, Callable[[], list[float]]] = {
            "score": lambda: [one.score for one in candidates],
            "log-prob": lambda: [one.log_prob for one in candidates],
            "mmi": lambda: [one.log_prob - weight * priors[one.text] for one in candidates],
            "mbr": lambda: _agreement(candidates),
            "fresh": lambda: _freshness(context, candidates, weight),
        }
        return max(zip(candidates, values[self.name](), strict=True), key=lambda pair: pair[1])[0]


def _agreement(candidates: Candidates) -> list[float]:
    """Each one's mean unigram F1 with the search's other rows, among which are its own copies."""
    from jaxdial.metrics.f1 import content_words, pairwise_f1  # `--help` does without SciPy

    f1 = pairwise_f1([content_words(one.text) for one in candidates])
    counts = [one.count for one in candidates]
    f1 *= counts - np.eye(len(counts))
    others = max(sum(counts) - 1, 1)
    # An exact sum, so that a tie is one whatever the candidates' order.
    return [math.fsum(row) / others for row in f1.tolist()]


def _freshness(context: Context, candidates: Candidates, weight: float) -> list[float]:
    """New bigrams count for `weight`. Likelihood and agreement keep the choice on topic."""
    said = {bigram for turn in context.history for bigram in ngrams(tokens_of(turn), 2)}
    values = []
    for one, agreement in zip(candidates, _agreement(candidates), strict=True):
        tokens = tokens_of(one.text)
        new = len(set(ngrams(tokens, 2)) - said) / max(len(tokens), 1)
        values.append(one.log_prob / (len(tokens) + 1) + agreement + weight * new)
    return values


def _checked(chosen: Any, candidates: Candidates, name: str) -> Candidate:
    if isinstance(chosen, Candidate) and chosen in candidates:
        return chosen
    if isinstance(chosen, Integral) and -len(candidates) <= int(chosen) < len(candidates):
        return candidates[int(chosen)]
    raise JaxdialError(f"{name} must return one of the candidates or its index: {chosen!r:.80}")


def selector_of(select: str | Function, relative_to: Path = Path()) -> Selector:
    """From `NAME`, `NAME:WEIGHT`, `FILE.py:FUNCTION`, or the function itself."""
    if callable(select):
        return Selector(f"the function {getattr(select, '__name__', '')}", function=select)
    if names_user_code(str(select)):
        code = load_function(str(select), relative_to)
        return Selector(code.label, function=code.value)
    name, colon, weight = str(select).lower().partition(":")
    if name not in NAMES or (colon and name not in WEIGHTS):
        raise JaxdialError(
            f"The selector {select!r} is unknown. Use score, log-prob, mmi[:WEIGHT], mbr, "
            "fresh[:WEIGHT] or FILE.py:FUNCTION."
        )
    try:
        if colon and not 0 <= float(weight) < math.inf:
            raise ValueError(weight)
    except ValueError:
        raise JaxdialError(f"The selector {select!r} needs a weight from 0 up.") from None
    return Selector(name, float(weight) if colon else WEIGHTS.get(name))


BY_SCORE = Selector()
