"""Dialogues to answer: a file, a data set, or those that a program has read."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.dialogues.dialogue_files import read_evaluated
from jaxdial.dialogues.named_datasets import read_dataset_split
from jaxdial.dialogues.personas import Persona, personas_of, read_personas
from jaxdial.dialogues.reading import Reading
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike, user_path
from jaxdial.support.settings import only_with


class DialogueSource(NamedTuple):
    """`data`, or a `split` of `dataset`. Both may be None."""

    data: PathLike | Iterable[Dialogue] | None
    encoding: str | None
    dataset: str | None
    dataset_config: str | None
    split: str | None

    @property
    def file(self) -> Path | None:
        """The file that is read, if there is one."""
        return user_path(self.data) if isinstance(self.data, str | os.PathLike) else None

    def dialogues(self, as_prompts: bool = False) -> list[Dialogue]:
        """Its dialogues or prompts."""
        reading = Reading(self.encoding, prompts="always" if as_prompts else "auto")
        if self.dataset:
            return read_dataset_split(self.dataset, self.dataset_config, self.split, reading)
        if self.file:
            return read_evaluated(self.file, reading)
        given = list(self.data) if isinstance(self.data, Iterable) else []
        dialogues = [one for one in given if isinstance(one, Dialogue) and one.turns]
        if not given or len(dialogues) < len(given):
            raise JaxdialError("data must be a file, or some of what read_dialogues returns.")
        return dialogues

    def personas(self) -> list[Persona]:
        """Its personas, or those that come with jaxdial if there is no data."""
        if self.file or (self.data is None and not self.dataset):
            return read_personas(self.file, self.encoding)
        return personas_of(self.dialogues(), self.dataset or "data")


def read_dialogues(
    data: PathLike | None = None,
    *,
    encoding: str | None = None,
    dataset: str | None = None,
    dataset_config: str | None = None,
    split: str | None = None,
    prompts: bool = False,
) -> list[Dialogue]:
    """Read a corpus as `decode` does. `decode` and `train` take the result, or a part of it.

    Args:
        data: A file of dialogues or of prompts, in any format that jaxdial reads.
        encoding: That of the file, if it is not UTF-8.
        dataset: Instead of `data`: `convai2`, or what `datasets.load_dataset` takes.
        dataset_config: One of the data set's configurations.
        split: The part to read, as `datasets` writes it, such as `train[:100]`. The default is the
            validation split, or else `test`, or the only one.
        prompts: Whether a last user message is always a prompt to answer. Otherwise it is one only
            if some dialogue has no reply at all.

    Returns:
        The dialogues in order. Each has its `persona` and its `turns`, the user's first. Its
        `examples()` are the replies to give: each has the `history` and `persona` that
        `Responder.reply` takes, the recorded `reference` or None, and that one's `reasoning`.

    Raises:
        JaxdialError: If the data is malformed, or could mean two things.
    """
    if (data is None) == (dataset is None):
        raise JaxdialError("Pass either a file as data, or the name of a dataset.")
    only_with("a dataset, not a file", dataset, dataset_config=dataset_config)
    # A file has splits and slices as a data set does.
    if data is not None and split and user_path(data).is_file():
        data, dataset = None, str(user_path(data))
    return DialogueSource(data, encoding, dataset, dataset_config, split).dialogues(prompts)
