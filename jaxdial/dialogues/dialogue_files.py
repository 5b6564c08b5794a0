"""Dialogue files of any supported format, and the splits in them."""

import logging
from collections.abc import Collection
from itertools import chain, groupby
from typing import NamedTuple

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.dialogues.parlai import parse_parlai
from jaxdial.dialogues.reading import USUAL, Reading, dialogues_of
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike
from jaxdial.tables.record_files import VALIDATION_NAMES, WHOLE_FILE, Content, filled, open_content

log = logging.getLogger(__name__)


class Splits(NamedTuple):
    """Dialogues to train on and to validate on. `valid` is empty if the source has none."""

    train: list[Dialogue]
    valid: list[Dialogue]


def read_splits(path: PathLike, reading: Reading = USUAL) -> Splits:
    """Read a file to train on. Only a JSON file can hold a validation split as well."""
    splits = _splits(open_content(path, reading.encoding), path, reading)
    train = training_name(splits, str(path), "Name one of them train.")
    valid = validation_name(splits) if train == "train" else None
    return Splits(_filled_split(splits, train, path), splits[valid] if valid else [])


def read_dialogues(path: PathLike, reading: Reading = USUAL) -> list[Dialogue]:
    """Read a file to evaluate on: of a JSON file with named splits, the validation one."""
    return dialogues_in(open_content(path, reading.encoding), path, reading)


def dialogues_in(content: Content, path: PathLike, reading: Reading) -> list[Dialogue]:
    """As `read_dialogues`, for a file that is open."""
    splits = _splits(content, path, reading)
    name = evaluation_name(splits, str(path), "Name one of them valid.")
    return _filled_split(splits, name, path)


def training_name(names: Collection[str], source: str, cure: str) -> str:
    """Of the splits in `source`, `train` or the only one. Otherwise an error ends with `cure`."""
    if "train" in names:
        return "train"
    if len(names) > 1:
        raise JaxdialError(f"{source}: has the splits {', '.join(names)}. {cure}")
    (only,) = names
    if only != WHOLE_FILE:
        log.warning("%s: training on its only split, %s.", source, only)
    return only


def validation_name(names: Collection[str]) -> str | None:
    """The validation split among `names`, if there is one."""
    return next((name for name in VALIDATION_NAMES if name in names), None)


def evaluation_name(names: Collection[str], source: str, cure: str) -> str:
    """The only split, or the validation one, or `test`. Otherwise an error ends with `cure`."""
    name = next(iter(names)) if len(names) == 1 else validation_name(names) or "test"
    if name not in names:
        raise JaxdialError(f"{source}: has the splits {', '.join(names)}. {cure}")
    if name != WHOLE_FILE:
        log.info("%s: reading its %s split", source, name)
    return name


def _filled_split(splits: dict[str, list[Dialogue]], name: str, path: PathLike) -> list[Dialogue]:
    if not splits[name]:
        subject = f"its {name} split holds" if name else "holds"
        raise JaxdialError(f"{path}: {subject} no dialogues. Pass a file that does.")
    return splits[name]


def _splits(content: Content, path: PathLike, reading: Reading) -> dict[str, list[Dialogue]]:
    splits: dict[str, list[Dialogue]] = {}
    for name, groups in groupby(content.groups, lambda group: group.split):
        records = chain.from_iterable(group.records for group in groups)
        source = f"{path}, {name}" if name else str(path)
        splits.setdefault(name, []).extend(dialogues_of(records, source, reading))
    if WHOLE_FILE in splits and len(splits) > 1:
        raise JaxdialError(f"{path}: holds both splits and loose dialogues. Keep one kind.")
    return splits or {WHOLE_FILE: list(parse_parlai(filled(content.lines), str(path)))}
