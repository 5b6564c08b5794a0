"""A system's figures, and their bootstrap intervals over conversations.

Each figure is a ratio of two sums over conversations, so a conversation is kept as those parts.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdial.conversation.replies import Reply
from jaxdial.conversation.text import tokenize
from jaxdial.metrics.paper import content_words, distinct_n, ngrams, overlap_f1

_RESAMPLES = 1000
_ORDERS = (1, 2, 3)
_LISTED = ("distinct_pre", "distinct_post")

Parts = dict[str, tuple[float, float]]  # each figure's numerator and denominator
Values = dict[str, NDArray[np.float64]]  # the figure itself, then one per resample


class Turn(NamedTuple):
    """A system's reply, and the recorded one if there is any."""

    reply: Reply
    reference: str | None


def parts_of(turns: Sequence[Turn]) -> Parts:
    """One conversation's parts. A turn with no reply counts toward F1 alone, as 0."""
    answered = [turn.reply for turn in turns if turn.reply.candidates]
    texts, count = [reply.text for reply in answered], len(answered)
    log_probs = [reply.chosen.log_prob for reply in answered if reply.chosen]
    tokens = sum(len(tokenize(text)) for text in texts)
    parts: Parts = {
        "log_prob_mean": (sum(log_probs), count),
        "log_prob_sd": (sum(value**2 for value in log_probs), count),
        "log_prob_per_token": (sum(log_probs), tokens + count),
        "mean_length": (tokens, count),
        "candidates": (sum(len(reply.candidates) for reply in answered), count),
    }
    pool = [candidate.text for reply in answered for candidate in reply.candidates]
    for name, among in zip(_LISTED, (pool, texts), strict=True):
        # These are means over the conversations that have a reply.
        for order, share in enumerate(distinct_n(among), start=1):
            parts[f"{name} {order}"] = (share, 1 if answered else 0)
    return parts | _overlap(turns) | _repetition(texts)


def _overlap(turns: Sequence[Turn]) -> Parts:
    selected, best = [], []
    for reply, reference in turns:
        if reference is not None:
            expected = content_words(reference)
            found = {c.text: overlap_f1(content_words(c.text), expected) for c in reply.candidates}
            selected.append(found.get(reply.text, 0))
            best.append(max(found.values(), default=0))
    return {"f1": (sum(selected), len(selected)), "best_f1": (sum(best), len(best))}


def _repetition(texts: list[str]) -> Parts:
    """Against the same side's earlier replies, so the first reply does not count."""
    said: set[tuple[str, ...]] = set()
    repeated = total = 0
    for number, text in enumerate(texts):
        bigrams = ngrams(text, 2)
        if number > 0:
            repeated += sum(bigram in said for bigram in bigrams)
            total += len(bigrams)
        said.update(bigrams)
    copies = len(texts) - len({tuple(tokenize(text)) for text in texts})
    return {
        "repeated_bigrams": (repeated, total),
        "repeated_replies": (copies, max(len(texts) - 1, 0)),
    }


class Tally:
    """One system's conversations so far, and the `seconds` that its searches took."""

    def __init__(self) -> None:
        self.turns = self.unanswered = 0
        self.seconds = 0.0
        self._conversations: list[NDArray[np.float64]] = []
        self._names: list[str] = []

    def add(self, turns: Sequence[Turn]) -> None:
        """Count one conversation, from the system's turns in order."""
        self.turns += len(turns)
        self.unanswered += sum(not turn.reply.candidates for turn in turns)
        self.add_parts(parts_of(turns))

    def add_parts(self, parts: Parts) -> None:
        """Count one conversation, from its parts. Each must have the same names."""
        self._names = list(parts)
        self._conversations.append(np.array(list(parts.values()), float))

    def resampled(self) -> Values:
        """Each figure, then its value in each bootstrap resample: [1 + resamples].

        Tallies of the same conversations draw the same resamples, so their differences pair.
        """
        table, rng = np.array(self._conversations), np.random.default_rng(0)
        sums = [table.sum(axis=0)]
        for _ in range(_RESAMPLES if len(table) > 1 else 0):
            times = np.bincount(rng.integers(len(table), size=len(table)), minlength=len(table))
            sums.append(np.tensordot(times, table, 1))
        numerators, denominators = np.array(sums).T  # each [figures, 1 + resamples]
        with np.errstate(invalid="ignore", divide="ignore"):
            values = dict(zip(self._names, numerators / denominators, strict=True))
        if "log_prob_sd" in values:
            variance = values["log_prob_sd"] - values["log_prob_mean"] ** 2
            values["log_prob_sd"] = np.sqrt(np.maximum(variance, 0))
        return values


def summary(tally: Tally, values: Values | None = None) -> dict[str, Any]:
    """A system's part of a report. Pass `values` if the tally has been resampled already."""
    return with_intervals(values or tally.resampled()) | {
        "replies_per_second": tally.turns / tally.seconds if tally.seconds else None,
        "unanswered": tally.unanswered,
    }


def comparison(tallies: Mapping[str, Tally]) -> dict[str, Any]:
    """Each system's figures, and each pair's differences, b less a."""
    values = {name: tally.resampled() for name, tally in tallies.items()}
    return {
        "strategies": {name: summary(tally, values[name]) for name, tally in tallies.items()},
        "differences": [
            {"a": a, "b": b} | with_intervals({n: values[b][n] - values[a][n] for n in values[a]})
            for a, b in combinations(tallies, 2)
        ],
    }


def with_intervals(values: Values) -> dict[str, Any]:
    """Each figure as a JSON value, and under `intervals` its 95% percentile interval."""
    figures = {name: float(x[0]) if np.isfinite(x[0]) else None for name, x in values.items()}
    return _nested(figures) | {
        "intervals": _nested({n: _interval(x[1:]) for n, x in values.items()})
    }


def _interval(resampled: NDArray[np.float64]) -> list[float] | None:
    finite = resampled[np.isfinite(resampled)]
    return np.quantile(finite, [0.025, 0.975]).tolist() if len(finite) else None


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    lists = {
        name: [flat[f"{name} {n}"] for n in _ORDERS] for name in _LISTED if f"{name} 1" in flat
    }
    return {name: value for name, value in flat.items() if " " not in name} | lists
