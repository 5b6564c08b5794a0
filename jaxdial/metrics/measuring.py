"""Every system's figures, and their paired differences, as JSON values."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from jaxdial.metrics.diversity import Distinct, diversity_figures
from jaxdial.metrics.jackknife import Figure, Floats, ItemSample, Mask, Scale, is_clear, reported
from jaxdial.metrics.names import EQUAL_LENGTH
from jaxdial.metrics.overlap import (
    overlap_figures,
    overlap_signature,
    suited_tokenizer,
)
from jaxdial.metrics.user_metrics import Metric, metric_figures
from jaxdial.replies.journal import digest
from jaxdial.replies.reply_sets import Item, ReplySet
from jaxdial.support.progress import ProgressBar, progress_bar
from jaxdial.support.signatures import Parts, signature

Resampled = dict[str, tuple[Floats, Scale]]

_QUIET_SECONDS = 2
_KEPT_RESAMPLES = 1024


class Measurements:
    """What each reply adds to each figure.

    Args:
        replies: The systems' replies.
        metrics: The user's own.
        tokenizer: BLEU's, or None for the one that suits the references.
    """

    def __init__(self, replies: ReplySet, metrics: Sequence[Metric], tokenizer: str | None) -> None:
        self._replies = replies
        items = sorted(replies.items.values(), key=_conversation_of)
        self._conversations = np.unique([*map(_conversation_of, items)], return_inverse=True)[1]
        self._resampled = lru_cache(_KEPT_RESAMPLES)(self._resample)
        texts = {
            system: [own[item.id].text if item.id in own else None for item in items]
            for system, own in replies.replies.items()
        }
        self._figures: dict[str, dict[str, Figure]] = {}
        with _bar("counting n-grams", len(texts), "systems") as bar:
            for system, own in texts.items():
                self._figures[system] = diversity_figures(own)
                bar.update()
        content = digest((item.digest, item.references) for item in items)[:12]
        parts: list[Parts] = [{"items": f"{len(items)}@{content}", "intervals": "jackknife"}]
        if any(item.references for item in items):
            tokenizer = tokenizer or suited_tokenizer(items)
            parts.append(overlap_signature(items, tokenizer))
            with _bar("F1, chrF and BLEU", len(items), "items") as bar:
                self._add(overlap_figures(items, texts, tokenizer, bar.update))
        if metrics:
            parts += [{"metric": metric.label} for metric in metrics]
            with _bar("your metrics", len(items), "items") as bar:
                self._add(metric_figures(metrics, items, replies.replies, bar.update))
        self.signature = signature(*parts)

    @property
    def conversations(self) -> int:
        """How many independent groups the items form."""
        return int(self._conversations.max()) + 1

    def of_system(self, system: str) -> dict[str, Any]:
        """A system's part of the report. `counts` says how many items each figure covers."""
        replies, figures = self._replies.replies[system].values(), self._figures[system]
        found = {name: (self._on(system, name, f.known), f.scale) for name, f in figures.items()}
        return {
            "items": len(replies),
            **reported(found),
            "counts": {name: int(figure.known.sum()) for name, figure in figures.items()},
            "empty": sum(not reply.text.strip() for reply in replies),
            "truncated": sum(reply.truncated for reply in replies),
            "missing": self._replies.missing(system),
            "signatures": sorted({reply.signature for reply in replies if reply.signature}),
        }

    def differences(self, pairs: Iterable[tuple[str, str]], among: int) -> list[dict[str, Any]]:
        """For each pair (a, b), b's figures less a's, on the items that both have.

        Args:
            pairs: Those to compute.
            among: How many pairs the whole report has. `clear` names the figures that differ, and
                holds for all figures of so many pairs together.
        """
        pairs, found = list(pairs), []
        with _bar("differences", len(pairs), "pairs") as bar:
            for a, b in pairs:
                found.append(self._difference(a, b, among))
                bar.update()
        return found

    def _difference(self, a: str, b: str, among: int) -> dict[str, Any]:
        found: Resampled = {}
        counts = {}
        for name, figure in self._figures[a].items():
            other = self._figures[b][name]
            both, scale = figure.known & other.known, other.scale.less(figure.scale)
            found[name] = (self._on(b, name, both) - self._on(a, name, both), scale)
            counts[name] = int(both.sum())
            if name == "distinct_2":
                counts[EQUAL_LENGTH] = counts[name]
                found[EQUAL_LENGTH] = (self._at_equal_length(figure, other, both), scale)
        clear = [name for name in found if is_clear(*found[name], among * len(found))]
        pair = {"a": a, "b": b, "items": counts["mean_length"]}
        return pair | reported(found) | {"counts": counts, "clear": clear}

    def _at_equal_length(self, a: Figure, b: Figure, both: Mask) -> Floats:
        """Distinct-n falls as text is added, so here each reply is cut to its rival's length."""
        assert isinstance(a, Distinct)
        assert isinstance(b, Distinct)
        sample, lengths = ItemSample.of(both, self._conversations), np.minimum(a.lengths, b.lengths)
        return b.resampled(sample, lengths) - a.resampled(sample, lengths)

    def _on(self, system: str, name: str, chosen: Mask) -> Floats:
        """Most pairs share the same items, so a system's resamples are kept."""
        return self._resampled(system, name, chosen.tobytes())

    def _resample(self, system: str, name: str, chosen: bytes) -> Floats:
        sample = ItemSample.of(np.frombuffer(chosen, bool), self._conversations)
        if not sample.size:
            return np.array([np.nan])
        return self._figures[system][name].resampled(sample)

    def _add(self, figures: dict[str, dict[str, Figure]]) -> None:
        for system, own in figures.items():
            self._figures[system] |= own


def _conversation_of(item: Item) -> str:
    """Turns of one conversation are not independent, and neither are repeats of one context."""
    return f"episode {item.episode}" if item.episode else item.digest


def _bar(label: str, total: int, unit: str) -> ProgressBar:
    return progress_bar(label, total, unit, delay=_QUIET_SECONDS)
