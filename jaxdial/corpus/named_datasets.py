"""Corpora given by name: the official ConvAI2 archive, or anything that `datasets` loads."""

import shutil
import tarfile
from pathlib import Path
from typing import Any

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.corpus.dialogue_files import Splits, read_dialogues, split_names
from jaxdial.corpus.records import parse_record
from jaxdial.support import downloads
from jaxdial.support.cache import cache_folder
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import atomic_write

CONVAI2 = "convai2"

_CONVAI2_FILES = ("train_self_original_no_cands.txt", "valid_self_original_no_cands.txt")
_PASS_FILES = "Without a network, pass dialogue files instead: --train FILE --valid FILE."


def read_dataset(name: str) -> Splits:
    """Read the splits of `convai2`, or of a name or path that `datasets` loads."""
    return _read_convai2() if name == CONVAI2 else _read_with_datasets(name)


def _read_convai2() -> Splits:
    folder = cache_folder()
    train, valid = (folder / name for name in _CONVAI2_FILES)
    if not (train.exists() and valid.exists()):
        _unpack(downloads.fetch(downloads.CONVAI2, _PASS_FILES), folder)
    return Splits(read_dialogues(train), read_dialogues(valid))


def _unpack(archive_path: Path, folder: Path) -> None:
    # Written atomically: a half-unpacked file would later read as a smaller corpus.
    with tarfile.open(archive_path) as archive:
        for member in archive:
            name = Path(member.name).name
            if name in _CONVAI2_FILES and (content := archive.extractfile(member)):
                with atomic_write(folder / name) as file:
                    shutil.copyfileobj(content, file)


def _read_with_datasets(name: str) -> Splits:
    import datasets  # takes seconds

    path = Path(name)
    try:
        if path.is_file():
            splits = datasets.load_dataset(str(path.parent), data_files=path.name)
        else:
            splits = datasets.load_dataset(name)
    except Exception as error:  # the Hub client, Arrow and fsspec share no base class
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise JaxdialError(
            f"--dataset {name}: cannot be loaded ({reason}). Check the name. {_PASS_FILES}"
        ) from error
    train, valid = split_names(splits, name)
    return Splits(_dialogues(splits, train, name), _dialogues(splits, valid, name) if valid else [])


def _dialogues(splits: Any, split: str, source: str) -> list[Dialogue]:
    return [
        dialogue
        for number, record in enumerate(splits[split], start=1)
        for dialogue in parse_record(record, f"{source}, {split} row {number}")
    ]
