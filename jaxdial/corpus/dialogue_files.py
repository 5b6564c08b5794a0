"""Dialogue files of any supported format, told apart by their content."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any, NamedTuple

from jaxdial.corpus.parlai import parse_parlai
from jaxdial.corpus.records import parse_record
from jaxdial.dialogue import Dialogue
from jaxdial.errors import JaxdialError
from jaxdial.files import PathLike, read_lines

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
    return Splits(splits[train], splits[valid] if valid else [])


def read_dialogues(path: PathLike) -> list[Dialogue]:
    """Read a file to evaluate on: of a JSON file with several splits, the validation one."""
    splits = _read(path)
    if len(splits) == 1:
        return next(iter(splits.values()))
    name = _validation_name(splits) or "test"
    if name not in splits:
        raise JaxdialError(f"{path}: has the splits {', '.join(splits)}. Name one of them valid.")
    log.info("%s: reading its %s split", path, name)
    return splits[name]


def split_names(splits: Mapping[str, Any], source: str) -> tuple[str, str | None]:
    """The names of the training split, and of the validation split if there is one."""
    if len(splits) == 1:
        return next(iter(splits)), None
    if "train" not in splits:
        raise JaxdialError(f"{source}: has the splits {', '.join(splits)}. Name one of them train.")
    return "train", _validation_name(splits)


def _validation_name(splits: Mapping[str, Any]) -> str | None:
    return next((name for name in _VALIDATION_NAMES if name in splits), None)


def _read(path: PathLike) -> dict[str, list[Dialogue]]:
    lines: Lines = dropwhile(lambda line: not line[1].strip(), read_lines(path))
    first = next(lines, None)
    splits: dict[str, list[Dialogue]] = {}
    if first and first[1].lstrip().startswith(("{", "[")):
        for place, value in _json_values(first, lines, path):
            for split, where, record in _records(value, place):
                splits.setdefault(split, []).extend(parse_record(record, where))
    elif first:
        splits[_WHOLE_FILE] = list(parse_parlai(_filled(chain([first], lines)), str(path)))
    if not splits:
        raise JaxdialError(f"{path}: holds no dialogues. Pass a file that does.")
    if _WHOLE_FILE in splits and len(splits) > 1:
        raise JaxdialError(f"{path}: holds both splits and loose dialogues. Keep one kind.")
    return splits


def _filled(lines: Iterable[tuple[int, str]]) -> Lines:
    return ((number, line) for number, line in lines if line.strip())


def _json_values(first: tuple[int, str], rest: Lines, path: PathLike) -> Iterator[tuple[str, Any]]:
    """(place, value) for each line of JSON Lines, or once for a document of many lines."""
    number, line = first
    try:
        value = _parse_json(line, number, path)
    except JaxdialError:
        if ".jsonl" in Path(path).name.lower() and line.strip() not in ("{", "["):
            raise
        document = "\n".join(chain([line], (text for _, text in rest)))
        yield str(path), _parse_json(document, number, path)
        return
    yield f"{path}, line {number}", value
    for number, line in _filled(rest):
        yield f"{path}, line {number}", _parse_json(line, number, path)


def _parse_json(text: str, first_line: int, path: PathLike) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise JaxdialError(
            f"{path}, line {first_line + error.lineno - 1}: is not valid JSON "
            f"({error.msg}, column {error.colno}). Mend or remove the line."
        ) from None
    except (RecursionError, ValueError) as error:
        raise JaxdialError(f"{path}, line {first_line}: cannot be read ({error}).") from None


def _records(value: Any, place: str) -> Iterator[tuple[str, str, Any]]:
    """(split, place, record) from a record, a list of records, or named lists of records."""
    known = {"train", "test", *_VALIDATION_NAMES}
    if isinstance(value, list):
        lists = {_WHOLE_FILE: value}
    elif isinstance(value, dict) and any(isinstance(value.get(name), list) for name in known):
        lists = {name: records for name, records in value.items() if isinstance(records, list)}
    else:
        yield _WHOLE_FILE, place, value
        return
    for split, records in lists.items():
        for number, record in enumerate(records, start=1):
            yield split, f"{place}, " + f"{split} dialogue {number}".lstrip(), record
