"""Dialogue files of any supported format, told apart by their content."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any, NamedTuple

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.corpus.parlai import parse_parlai
from jaxdial.corpus.records import parse_record
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike, parse_json, read_lines

log = logging.getLogger(__name__)

_VALIDATION_NAMES = ("valid", "validation", "dev", "val")
_WHOLE_FILE = ""

Lines = Iterator[tuple[int, str]]


class Splits(NamedTuple):
    train: list[Dialogue]
    valid: list[Dialogue]  # empty when the source has no validation split


def read_splits(path: PathLike) -> Splits:
    """Read a file to train on. Only a JSON file can hold a validation split as well."""
    splits = _read(path)
    train, valid = split_names(splits, str(path))
    return Splits(_filled_split(splits, train, path), splits[valid] if valid else [])


def read_dialogues(path: PathLike) -> list[Dialogue]:
    """Read a file to evaluate on: of a JSON file with named splits, the validation one."""
    splits = _read(path)
    name = next(iter(splits)) if len(splits) == 1 else _validation_name(splits) or "test"
    if name not in splits:
        raise JaxdialError(f"{path}: has the splits {', '.join(splits)}. Name one of them valid.")
    if name != _WHOLE_FILE:
        log.info("%s: reading its %s split", path, name)
    return _filled_split(splits, name, path)


def split_names(splits: Mapping[str, Any], source: str) -> tuple[str, str | None]:
    """The names of the training split, and of the validation split if there is one."""
    if "train" in splits:
        return "train", _validation_name(splits)
    if len(splits) > 1:
        raise JaxdialError(f"{source}: has the splits {', '.join(splits)}. Name one of them train.")
    (only,) = splits
    if only != _WHOLE_FILE:
        log.warning("%s: training on its only split, %s.", source, only)
    return only, None


def _filled_split(splits: dict[str, list[Dialogue]], name: str, path: PathLike) -> list[Dialogue]:
    if not splits[name]:
        subject = f"its {name} split holds" if name else "holds"
        raise JaxdialError(f"{path}: {subject} no dialogues. Pass a file that does.")
    return splits[name]


def _validation_name(splits: Mapping[str, Any]) -> str | None:
    return next((name for name in _VALIDATION_NAMES if name in splits), None)


def _read(path: PathLike) -> dict[str, list[Dialogue]]:
    lines: Lines = dropwhile(lambda line: not line[1].strip(), read_lines(path))
    first = next(lines, None)
    splits: dict[str, list[Dialogue]] = {}
    if first and first[1].lstrip().startswith(("{", "[")):
        for place, value in _json_values(first, lines, path):
            for split, dialogues in _parse_splits(value, place).items():
                splits.setdefault(split, []).extend(dialogues)
    elif first:
        splits[_WHOLE_FILE] = list(parse_parlai(_filled(chain([first], lines)), str(path)))
    if _WHOLE_FILE in splits and len(splits) > 1:
        raise JaxdialError(f"{path}: holds both splits and loose dialogues. Keep one kind.")
    return splits or {_WHOLE_FILE: []}


def _filled(lines: Iterable[tuple[int, str]]) -> Lines:
    return ((number, line) for number, line in lines if line.strip())


def _json_values(first: tuple[int, str], rest: Lines, path: PathLike) -> Iterator[tuple[str, Any]]:
    """(place, value) for each line of JSON Lines, or once for a document of many lines."""
    number, line = first
    try:
        value = parse_json(line, path, number)
    except JaxdialError:
        if ".jsonl" in Path(path).name.lower() and line.strip() not in ("{", "["):
            raise
        document = "\n".join(chain([line], (text for _, text in rest)))
        yield str(path), parse_json(document, path, number)
        return
    yield f"{path}, line {number}", value
    for number, line in _filled(rest):
        yield f"{path}, line {number}", parse_json(line, path, number)


def _parse_splits(value: Any, place: str) -> dict[str, list[Dialogue]]:
    """The dialogues in a record, a list of records, or named lists of records."""
    known = {"train", "test", *_VALIDATION_NAMES}
    if isinstance(value, list):
        lists = {_WHOLE_FILE: value}
    elif isinstance(value, dict) and any(isinstance(value.get(name), list) for name in known):
        lists = {
            name: item for name, item in value.items() if name in known or isinstance(item, list)
        }
    else:
        return {_WHOLE_FILE: parse_record(value, place)}
    return {split: list(_parse_list(records, split, place)) for split, records in lists.items()}


def _parse_list(records: Any, split: str, place: str) -> Iterator[Dialogue]:
    if not isinstance(records, list):
        raise JaxdialError(f'{place}: "{split}" must be a list of dialogues.')
    for number, record in enumerate(records, start=1):
        yield from parse_record(record, f"{place}, " + f"{split} dialogue {number}".lstrip())
