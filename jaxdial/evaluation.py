"""Strategies side by side on a corpus, each answering the recorded histories."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import IO, Any

import numpy as np

from jaxdial.decoding import Decoder, Reply
from jaxdial.dialogue import Example
from jaxdial.files import json_line
from jaxdial.metrics import distinct_n, unigram_f1
from jaxdial.models.scoring import perplexity
from jaxdial.progress import ProgressBar, progress_bar
from jaxdial.search import Strategy
from jaxdial.text import tokenize

CANDIDATES_FORMAT_VERSION = 1

# Candidates are held for about this many examples at a time.
_CHUNK = 512


@dataclass
class _Tally:
    """One strategy's figures so far."""

    strategy: Strategy
    rows: int
    seconds: float = 0
    log_probs: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    f1: list[float] = field(default_factory=list)
    distinct_pre: list[list[float]] = field(default_factory=list)
    distinct_post: list[list[float]] = field(default_factory=list)

    def search(self, decoder: Decoder, contexts: list[list[int]], bar: ProgressBar) -> list[Reply]:
        decoder.prepare(
            contexts, self.strategy, self.rows
        )  # so that the speed is not the compiler's
        began = time.perf_counter()
        replies = decoder.search(contexts, self.strategy, self.rows, bar.update)
        self.seconds += time.perf_counter() - began
        return replies

    def add(self, examples: list[Example], replies: list[Reply]) -> None:
        """Count whole conversations. A turn with no reply counts toward F1 alone, as 0."""
        turns = list(zip(examples, replies, strict=True))
        self.f1 += [unigram_f1(reply.text, example.reply) for example, reply in turns]
        for _, conversation in groupby(turns, lambda turn: turn[0].episode):
            answered = [reply for _, reply in conversation if reply.candidates]
            if answered:
                self.log_probs += [reply.candidates[0].log_prob for reply in answered]
                self.lengths += [len(tokenize(reply.text)) for reply in answered]
                self.distinct_pre.append(distinct_n(c.text for r in answered for c in r.candidates))
                self.distinct_post.append(distinct_n(reply.text for reply in answered))

    def summary(self) -> dict[str, Any]:
        any_reply = bool(self.log_probs)
        return {
            "log_prob_mean": float(np.mean(self.log_probs)) if any_reply else None,
            "log_prob_sd": float(np.std(self.log_probs)) if any_reply else None,
            "distinct_pre": np.mean(self.distinct_pre, 0).tolist() if any_reply else [None] * 3,
            "distinct_post": np.mean(self.distinct_post, 0).tolist() if any_reply else [None] * 3,
            "f1": float(np.mean(self.f1)),
            "mean_length": float(np.mean(self.lengths)) if any_reply else None,
            "replies_per_second": len(self.f1) / self.seconds,
            "unanswered": len(self.f1) - len(self.log_probs),
        }


def evaluate(
    decoder: Decoder,
    examples: Sequence[Example],
    strategies: Sequence[Strategy],
    batch_size: int | None = None,
    output: IO[bytes] | None = None,
) -> dict[str, Any]:
    """The report of `decode --data`. Every candidate is written to `output`, if it is given."""
    model = decoder.model
    tallies = [_Tally(s, decoder.batch_rows(s, len(examples), batch_size)) for s in strategies]
    settings = decoder.signature(strategies)
    log_prob, tokens, unknown = 0.0, 0, 0
    with progress_bar("decoding", len(examples) * len(strategies), "replies") as bar:
        for chunk in _chunks(examples):
            pairs = [decoder.pair(example.context, example.reply) for example in chunk]
            log_prob += float(decoder.score(pairs).sum())
            tokens += sum(len(pair.reply) for pair in pairs)
            unknown += sum(token == model.unknown for pair in pairs for token in pair.reply)
            replies = {}
            for tally in tallies:
                found = tally.search(
                    decoder, decoder.encode([e.context for e in chunk], tally.strategy), bar
                )
                tally.add(chunk, found)
                replies[tally.strategy.name] = found
            if output:
                output.writelines(_candidate_lines(chunk, replies, settings))
    return {
        "examples": len(examples),
        "perplexity": perplexity(-log_prob / tokens),
        "unknown_rate": unknown / (tokens - len(examples)),
        "signature": settings,
        "strategies": {tally.strategy.name: tally.summary() for tally in tallies},
    }


def _chunks(examples: Sequence[Example]) -> Iterator[list[Example]]:
    """Runs of whole conversations, since distinct-n is counted per conversation."""
    chunk: list[Example] = []
    for _, conversation in groupby(examples, lambda example: example.episode):
        chunk += conversation
        if len(chunk) >= _CHUNK:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def _candidate_lines(
    examples: list[Example], replies: dict[str, list[Reply]], settings: str
) -> Iterator[bytes]:
    for index, example in enumerate(examples):
        line = {
            "format_version": CANDIDATES_FORMAT_VERSION,
            "episode": example.episode,
            "turn": example.turn // 2,
            "persona": example.persona,
            "history": example.history,
            "reference": example.reply,
            "strategies": {name: asdict(found[index]) for name, found in replies.items()},
            "signature": settings,
        }
        yield json_line(line)
