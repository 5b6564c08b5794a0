"""Systems answering a corpus: its recorded histories, or in replay their own earlier replies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import IO, Any

import numpy as np

from jaxdial.conversation.dialogues import Context, Example
from jaxdial.conversation.replies import Candidate, Reply
from jaxdial.decoding.decoder import Decoder
from jaxdial.evaluation.candidates import candidate_line
from jaxdial.evaluation.systems import System, transcript
from jaxdial.evaluation.tally import Tally, Turn, comparison, summary, with_intervals
from jaxdial.models.lstm.scoring import MAX_LOSS
from jaxdial.support.files import json_line
from jaxdial.support.progress import ProgressBar, progress_bar

# Candidates are held for about this many examples at a time.
_CHUNK = 512

Conversations = list[list[Example]]


@dataclass
class _Run:
    system: System
    rows: int
    tally: Tally

    def on_recorded_histories(self, chunk: Conversations, bar: ProgressBar) -> list[list[Reply]]:
        contexts = [example.context for conversation in chunk for example in conversation]
        replies = iter(self.system.answer(contexts, self.rows, self.tally, bar))
        return [list(islice(replies, len(conversation))) for conversation in chunk]

    def in_replay(self, chunk: Conversations, bar: ProgressBar) -> list[list[Reply]]:
        """All conversations advance together, a turn at a time."""
        replies: list[list[Reply]] = [[] for _ in chunk]
        for turn in range(max(map(len, chunk))):
            going = [(c[turn], own) for c, own in zip(chunk, replies, strict=True) if turn < len(c)]
            contexts = [Context(_texts(_replayed(e, own)), e.persona) for e, own in going]
            found = self.system.answer(contexts, self.rows, self.tally, bar)
            for (_, own), reply in zip(going, found, strict=True):
                own.append(reply)
        return replies


def evaluate(
    systems: Mapping[str, System],
    examples: Sequence[Example],
    *,
    replay: bool = False,
    batch_size: int | None = None,
    output: IO[bytes] | None = None,
) -> dict[str, Any]:
    """The report of `decode --data`, for systems of one model.

    `output` gets every candidate: by turn, or in replay as transcripts.
    """
    decoder, _, selector = next(iter(systems.values()))
    signature = decoder.signature([system.strategy for system in systems.values()], selector)
    signature += "|replay" * replay
    at_once = len({example.episode for example in examples}) if replay else len(examples)
    runs = {
        name: _Run(system, decoder.batch_rows(system.strategy, at_once, batch_size), Tally())
        for name, system in systems.items()
    }
    people, fit = Tally(), Tally()
    answer = _Run.in_replay if replay else _Run.on_recorded_histories
    with progress_bar("decoding", len(examples) * len(systems), "replies") as bar:
        for chunk in _chunks(examples):
            _score_references(decoder, chunk, people, fit)
            found = {name: answer(run, chunk, bar) for name, run in runs.items()}
            for number, conversation in enumerate(chunk):
                replies = {name: found[name][number] for name in runs}
                for name, run in runs.items():
                    run.tally.add([*map(Turn, replies[name], (e.reply for e in conversation))])
                if output:
                    lines = _transcripts if replay else _candidates
                    output.writelines(lines(conversation, replies, signature))
    values = fit.resampled()
    values["perplexity"] = np.exp(np.minimum(values["perplexity"], MAX_LOSS))
    compared = comparison({name: run.tally for name, run in runs.items()})
    about = {"examples": len(examples), **with_intervals(values), "signature": signature}
    return about | compared | {"references": summary(people)}


def _score_references(decoder: Decoder, chunk: Conversations, people: Tally, fit: Tally) -> None:
    pairs = [[decoder.pair(e.context, e.reply) for e in conversation] for conversation in chunk]
    scored = iter(decoder.score([pair for own in pairs for pair in own]).tolist())
    for conversation, own in zip(chunk, pairs, strict=True):
        said = [Candidate(example.reply, next(scored), 0, False) for example in conversation]
        people.add([Turn(Reply(one.text, (one,)), None) for one in said])
        tokens = [token for pair in own for token in pair.reply]
        unknown = sum(token == decoder.model.unknown for token in tokens)
        loss = -sum(one.log_prob for one in said), len(tokens)
        fit.add_parts({"perplexity": loss, "unknown_rate": (unknown, len(tokens) - len(own))})


def _replayed(example: Example, own: Sequence[Reply]) -> list[str | Reply]:
    """The example's history, with `own` for the replies that are not merely given."""
    turns: list[str | Reply] = list(example.history)
    turns[example.dialogue.given + 1 :: 2] = own
    return turns


def _texts(turns: Sequence[str | Reply]) -> list[str]:
    return [turn if isinstance(turn, str) else turn.text for turn in turns]


def _chunks(examples: Sequence[Example]) -> Iterator[Conversations]:
    chunk: Conversations = []
    for _, conversation in groupby(examples, lambda example: example.episode):
        chunk.append(list(conversation))
        if sum(map(len, chunk)) >= _CHUNK:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def _candidates(
    conversation: list[Example], replies: dict[str, list[Reply]], signature: str
) -> Iterator[bytes]:
    for index, example in enumerate(conversation):
        yield candidate_line(
            example, {name: own[index] for name, own in replies.items()}, signature
        )


def _transcripts(
    conversation: list[Example], replies: dict[str, list[Reply]], signature: str
) -> Iterator[bytes]:
    last = conversation[-1]
    for name, own in replies.items():
        said = [*_replayed(last, own[:-1]), own[-1]]
        turns = [(("annotator", "system")[n % 2], turn) for n, turn in enumerate(said)]
        yield json_line(
            transcript(name, last.persona, turns, episode=last.episode, signature=signature)
        )
