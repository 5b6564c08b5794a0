"""Dialogue files of any supported format, and the splits in them."""

import logging
from collections.abc import Collection
from typing import NamedTuple

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.dialogues.messages import trimmed
from jaxdial.dialogues.parlai import parse_parlai
from jaxdial.dialogues.reading import USUAL, Reading, dialogues_of
from jaxdial.dialogues.records import COLUMNS
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import NAME_THE_ENCODING, PathLike
from jaxdial.tables.files import Content, open_records
from jaxdial.tables.json_files import VALIDATION_NAMES, WHOLE_FILE

log = logging.getLogger(__name__)


class Splits(NamedTuple):
    """Dialogues to train on and to validate on. `valid` is empty if the source has none."""

    train: list[Dialogue]
    valid: list[Dialogue]


def open_dialogues(path: PathLike, encoding: str | None, cure: str = NAME_THE_ENCODING) -> Content:
    """Open a file whose records, if it has any, are dialogues."""
    return open_records(path, "dialogue", COLUMNS, encoding, cure)


def read_splits(path: PathLike, reading: Reading = USUAL) -> Splits:
    """Read a file to train on. Only a JSON file can hold a validation split as well."""
    content = open_dialogues(path, reading.encoding)
    train = training_name(content.splits or [WHOLE_FILE], str(path), "Name one of them train.")
    valid = validation_name(content.splits) if train == "train" else None
    return Splits(
        _filled(_split(content, train, path, reading), train, path),
        _split(content, valid, path, reading) if valid else [],
    )


def read_evaluated(path: PathLike, reading: Reading = USUAL) -> list[Dialogue]:
    """Read a file to evaluate on: of a JSON file with named splits, the validation one."""
    return dialogues_in(open_dialogues(path, reading.encoding), path, reading)


def dialogues_in(content: Content, path: PathLike, reading: Reading) -> list[Dialogue]:
    """As `read_evaluated`, for a file that is open."""
    name = evaluation_name(content.splits or [WHOLE_FILE], str(path), "Name one of them valid.")
    return _filled(_split(content, name, path, reading), name, path)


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


def _filled(dialogues: list[Dialogue], split: str, path: PathLike) -> list[Dialogue]:
    if not dialogues:
        subject = f"its {split} split holds" if split else "holds"
        raise JaxdialError(f"{path}: {subject} no dialogues. Pass a file that does.")
    return dialogues


def _split(content: Content, name: str, path: PathLike, reading: Reading) -> list[Dialogue]:
    if content.is_list and reading.prompts != "never":
        prompts = [Dialogue((), (trimmed(text),)) for _, text in content.lines if text.strip()]
        log.info("%s: took each of its %s lines as a prompt", path, f"{len(prompts):,}")
        return prompts
    if not content.splits:
        return list(parse_parlai(content.lines, str(path)))
    return dialogues_of(content.splits[name], f"{path}, {name}" if name else str(path), reading)
