"""Systems answering a corpus: its recorded histories, or in replay their own earlier replies."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, groupby, islice
from typing import IO, Any

import numpy as np

from jaxdial.api.candidates import candidate_line
from jaxdial.api.systems import Runner, System, transcript
from jaxdial.conversation.dialogues import Context, Example
from jaxdial.conversation.replies import Candidate, Reply
from jaxdial.conversation.text import tokenize
from jaxdial.decoding.decoder import Decoder
from jaxdial.metrics.tally import Tally, Turn, comparison, summary, with_intervals
from jaxdial.models.lstm.scoring import MAX_LOSS
from jaxdial.replies.journal import Journal
from jaxdial.support.files import json_line
from jaxdial.support.progress import progress_bar

# Candidates are held for about this many examples at a time.
_CHUNK = 512

Conversations = list[list[Example]]


def evaluate(
    systems: Mapping[str, System],
    examples: Sequence[Example],
    *,
    replay: bool = False,
    batch_size: int | None = None,
    output: IO[bytes] | None = None,
    journal: Journal | None = None,
) -> dict[str, Any]:
    """Let systems answer every example, and compare them.

    Args:
        systems: By name. They share one model and one selector.
        examples: The turns to answer, in the order of their corpus.
        replay: Whether a system sees its own earlier replies in place of the recorded ones.
        batch_size: How many contexts to search at once, or None for the device's default.
        output: Gets every candidate: by turn, or in replay as transcripts.
        journal: Keeps what is computed, so that the run can be resumed.

    Returns:
        The report of `decode --data`.
    """
    journal = journal or Journal()
    decoder, _, selector = next(iter(systems.values()))
    signature = decoder.signature([system.strategy for system in systems.values()], selector)
    if replay:
        signature += "|replay"
    answer, lines = (_in_replay, _transcripts) if replay else (_as_recorded, _candidates)
    at_once = len({example.episode for example in examples}) if replay else len(examples)
    rows = {n: decoder.batch_rows(s.strategy, at_once, batch_size) for n, s in systems.items()}
    people, fit = Tally(), Tally()
    total = len(examples) * len(systems)
    with progress_bar("decoding", total, "replies", journal.count_replies()) as bar:
        runners = {name: Runner(systems[name], rows[name], journal, bar) for name in systems}
        for chunk in _chunks(examples):
            _score_references(decoder, chunk, journal, people, fit)
            found = {name: answer(runner, chunk) for name, runner in runners.items()}
            for number, conversation in enumerate(chunk):
                replies = {name: found[name][number] for name in runners}
                for name, runner in runners.items():
                    answered = zip(replies[name], conversation, strict=True)
                    runner.tally.add(
                        [Turn(reply, example.reference) for reply, example in answered]
                    )
                if output:
                    output.writelines(lines(conversation, replies, signature))
    values = fit.resampled()
    for name in ("perplexity", "perplexity_per_word"):
        values[name] = np.exp(np.minimum(values[name], MAX_LOSS))
    compared = comparison({name: runner.tally for name, runner in runners.items()})
    about = {"examples": len(examples), **with_intervals(values), "signature": signature}
    recorded = {"references": summary(people)} if people.turns else {}
    return about | compared | recorded


def _as_recorded(runner: Runner, chunk: Conversations) -> list[list[Reply]]:
    contexts = [example.context for conversation in chunk for example in conversation]
    replies = iter(runner.answer(contexts))
    return [list(islice(replies, len(conversation))) for conversation in chunk]


def _in_replay(runner: Runner, chunk: Conversations) -> list[list[Reply]]:
    """All conversations advance together, a turn at a time."""
    replies: list[list[Reply]] = [[] for _ in chunk]
    for turn in range(max(map(len, chunk))):
        due = [
            (conversation[turn], own)
            for conversation, own in zip(chunk, replies, strict=True)
            if turn < len(conversation)
        ]
        contexts = [
            Context(_texts(_replayed(example, own)), example.persona) for example, own in due
        ]
        for (_, own), reply in zip(due, runner.answer(contexts), strict=True):
            own.append(reply)
    return replies


def _score_references(
    decoder: Decoder, chunk: Conversations, journal: Journal, people: Tally, fit: Tally
) -> None:
    """`people` gets the recorded replies as a system's, and `fit` the model's loss on them."""
    chunk = [[one for one in conversation if one.reference is not None] for conversation in chunk]
    pairs = [[decoder.pair(e.context, e.reply) for e in conversation] for conversation in chunk]
    all_pairs = [pair for own in pairs for pair in own]
    scored = iter(journal.numbers(all_pairs, lambda: decoder.score(all_pairs).tolist()))
    for conversation, own in zip(chunk, pairs, strict=True):
        said = [Candidate(example.reply, next(scored), 0, False) for example in conversation]
        people.add([Turn(Reply(one.text, (one,)), None) for one in said])
        tokens = [token for pair in own for token in pair.reply]
        unknown = sum(token == decoder.model.unknown for token in tokens)
        loss = -sum(one.log_prob for one in said)
        without_ends = len(tokens) - len(own)
        words_and_ends = sum(len(tokenize(one.text)) + 1 for one in said)
        fit.add_parts(
            {
                "perplexity": (loss, len(tokens)),
                "perplexity_per_word": (loss, words_and_ends),
                "unknown_rate": (unknown, without_ends),
            }
        )


def _replayed(example: Example, own: Sequence[Reply]) -> list[str | Reply]:
    """The example's history, with `own` for the replies that are not context only."""
    turns: list[str | Reply] = list(example.history)
    for turn, reply in zip(example.dialogue.reply_turns, own, strict=False):
        turns[turn] = reply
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
        turns = list(zip(cycle(["annotator", "system"]), said))
        yield json_line(
            transcript(name, last.persona, turns, episode=last.episode, signature=signature)
        )
