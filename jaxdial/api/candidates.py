"""The file of saved candidates, and choosing among them again."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from jaxdial.conversation.dialogues import Context, Example
from jaxdial.conversation.replies import Reply, reply_record
from jaxdial.decoding.selection import Prior, Selector
from jaxdial.metrics.tally import Tally, Turn, comparison
from jaxdial.replies.reply_records import CANDIDATES as FORMAT
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import json_line, parse_json, read_lines


class SavedTurn(BaseModel):
    """One line of the file: a context, any recorded reply, and each strategy's candidates."""

    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int = FORMAT.version
    episode: int
    turn: int
    persona: list[str]
    history: list[str]
    reference: str | None
    strategies: dict[str, Reply] = Field(min_length=1)
    signature: str


def candidate_line(example: Example, replies: dict[str, Reply], signature: str) -> bytes:
    """The line of the file for `example`. `replies` holds each strategy's reply, by name."""
    return json_line(
        {
            "format_version": FORMAT.version,
            "episode": example.episode,
            "turn": example.turn // 2,
            "persona": example.persona,
            "history": example.history,
            "reference": example.reference,
            "strategies": {name: reply_record(reply) for name, reply in replies.items()},
            "signature": signature,
        }
    )


def read_candidates(path: Path) -> Iterator[SavedTurn]:
    """The turns of one run, in the order in which they were written."""
    previous = None
    for number, line in read_lines(path):
        if not line.strip():
            continue
        saved = _parse(line, path, number)
        if previous:
            _require_next(previous, saved, f"{path}, line {number}")
        yield saved
        previous = saved
    if previous is None:
        raise JaxdialError(f"{path}: is empty. Write it with `decode --data FILE --output`.")


def _require_next(previous: SavedTurn, saved: SavedTurn, place: str) -> None:
    if saved.signature != previous.signature or list(saved.strategies) != list(previous.strategies):
        raise JaxdialError(f"{place}: is from another run. Select in each file apart.")
    if (saved.episode, saved.turn) <= (previous.episode, previous.turn):
        raise JaxdialError(f"{place}: is repeated or out of order. Sort by episode and turn.")


def _parse(line: str, path: Path, number: int) -> SavedTurn:
    record = parse_json(line, path, number)
    if isinstance(record, dict):
        record = FORMAT.read(record, f"{path}, line {number}")
    try:
        return SavedTurn.model_validate(record)
    except ValidationError as error:
        problem = error.errors()[0]
        raise JaxdialError(
            f"{path}, line {number}: is not a turn's candidates "
            f"({'.'.join(map(str, problem['loc']))}: {problem['msg']}). Pass the --output of "
            "`decode --data`, without --replay or --self-chat."
        ) from None


def select_again(
    path: Path,
    selectors: Sequence[Selector],
    prior_for: Callable[[str], Prior],
    output: IO[bytes] | None = None,
) -> dict[str, Any]:
    """Choose again among saved candidates.

    Args:
        path: A file of candidates.
        selectors: Each is applied to each strategy's candidates.
        prior_for: Gives the prior of the model that a signature names. Only `mmi` calls it.
        output: Gets the file again, with the new choices.

    Returns:
        The report of `jaxdial select`.
    """

    def prior(searched: str, texts: list[str]) -> Sequence[float]:
        return prior_for(searched)(texts)

    tallies: dict[str, Tally] = defaultdict(Tally)
    labels = ",".join(selector.label for selector in selectors)
    for _, conversation in groupby(read_candidates(path), lambda saved: saved.episode):
        turns = list(conversation)
        searched = turns[0].signature.partition("|select:")[0]
        signature = f"{searched}|select:{labels}"
        found = _selections(turns, selectors, partial(prior, searched))
        for name, replies in found.items():
            answered = zip(replies, turns, strict=True)
            tallies[name].add([Turn(reply, turn.reference) for reply, turn in answered])
        if output:
            output.writelines(_lines_with(turns, found, signature))
    examples = next(iter(tallies.values())).turns
    return {"examples": examples, "signature": signature} | comparison(tallies)


def _selections(
    turns: list[SavedTurn], selectors: Sequence[Selector], prior: Prior
) -> dict[str, list[Reply]]:
    contexts = [Context(turn.history, turn.persona) for turn in turns]
    selections = {}
    for strategy in turns[0].strategies:
        replies = [turn.strategies[strategy] for turn in turns]
        for selector in selectors:
            name = f"{strategy} {selector.label}" if len(selectors) > 1 else strategy
            selections[name] = selector.select(contexts, replies, prior)
    return selections


def _lines_with(
    turns: list[SavedTurn], selections: dict[str, list[Reply]], signature: str
) -> Iterator[bytes]:
    for index, turn in enumerate(turns):
        chosen = {name: reply_record(replies[index]) for name, replies in selections.items()}
        yield json_line(turn.model_dump() | {"strategies": chosen, "signature": signature})
