"""The file of saved candidates, and choosing among them again."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from jaxdial.conversation.dialogues import Context, Example
from jaxdial.conversation.replies import Reply
from jaxdial.decoding.selection import Prior, Selector
from jaxdial.evaluation.tally import Tally, Turn, comparison
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import json_line, parse_json, read_lines
from jaxdial.support.formats import RecordFormat

FORMAT = RecordFormat(upgrades={})


class SavedTurn(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int = FORMAT.version
    episode: int
    turn: int
    persona: list[str]
    history: list[str]
    reference: str
    strategies: dict[str, Reply] = Field(min_length=1)
    signature: str


def candidate_line(example: Example, replies: dict[str, Reply], signature: str) -> bytes:
    return json_line(
        {
            "format_version": FORMAT.version,
            "episode": example.episode,
            "turn": example.turn // 2,
            "persona": example.persona,
            "history": example.history,
            "reference": example.reply,
            "strategies": {name: asdict(reply) for name, reply in replies.items()},
            "signature": signature,
        }
    )


def read_candidates(path: Path) -> Iterator[SavedTurn]:
    """The turns of one run, in the order in which they were written."""
    previous = None
    for number, line in read_lines(path):
        if line.strip():
            saved, place = _parse(line, path, number), f"{path}, line {number}"
            if previous and (saved.signature, [*saved.strategies]) != (
                previous.signature,
                [*previous.strategies],
            ):
                raise JaxdialError(f"{place}: is from another run. Select in each file apart.")
            if previous and (saved.episode, saved.turn) <= (previous.episode, previous.turn):
                raise JaxdialError(
                    f"{place}: is repeated or out of order. Sort by episode and turn."
                )
            yield (previous := saved)
    if previous is None:
        raise JaxdialError(f"{path}: is empty. Write it with `decode --data FILE --output`.")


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
    """The report of `jaxdial select`. `prior_for` gets the signature, and only `mmi` calls it."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    for _, group in groupby(read_candidates(path), lambda saved: saved.episode):
        turns = list(group)
        searched = turns[0].signature.partition("|select:")[0]
        signature = f"{searched}|select:{','.join(selector.label for selector in selectors)}"
        found = _selections(turns, selectors, lambda texts, s=searched: prior_for(s)(texts))  # type: ignore[misc]
        for name, replies in found.items():
            tallies[name].add([*map(Turn, replies, (turn.reference for turn in turns))])
        for index, turn in enumerate(turns if output else ()):
            chosen = {name: replies[index] for name, replies in found.items()}
            saved = turn.model_copy(update={"strategies": chosen, "signature": signature})
            output.write(json_line(saved.model_dump()))  # type: ignore[union-attr]
    examples = next(iter(tallies.values())).turns
    return {"examples": examples, "signature": signature} | comparison(tallies)


def _selections(
    turns: list[SavedTurn], selectors: Sequence[Selector], prior: Prior
) -> dict[str, list[Reply]]:
    contexts = [Context(turn.history, turn.persona) for turn in turns]
    return {
        name + f" {selector.label}" * (len(selectors) > 1): selector.select(
            contexts, [turn.strategies[name] for turn in turns], prior
        )
        for name in turns[0].strategies
        for selector in selectors
    }
