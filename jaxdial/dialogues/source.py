"""The dialogues that `decode` answers: a file, a data set, or those that a program has read."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.dialogues import Reading, read_dataset_split, read_dialogues
from jaxdial.dialogues.personas import Persona, personas_of, read_personas
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike, user_path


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
            return read_dialogues(self.file, reading)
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
