"""The flags that say which dialogues to read, for `train` and `decode`."""

from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.dialogues import Reading, read_dataset_split, read_dialogues
from jaxdial.dialogues.personas import Persona, personas_of, read_personas

DatasetConfig = Annotated[
    str | None, Option(metavar="NAME", help="One of the --dataset's configurations.")
]
Split = Annotated[
    str | None,
    Option(
        help="The --dataset's split, or a slice of one, such as train[:90%].",
        show_default="train to train, else validation or test",
    ),
]
ValidSplit = Annotated[
    str | None,
    Option(help="The --dataset's split or slice to validate on.", show_default="validation"),
]
Encoding = Annotated[
    str | None,
    Option(help="Of the dialogue files, such as cp1252 or utf-16.", show_default="UTF-8"),
]


class Source(NamedTuple):
    """What to decode: the file `data`, or a split of `dataset`."""

    data: Path | None
    encoding: str | None
    dataset: str | None
    dataset_config: str | None
    split: str | None

    def dialogues(self, as_prompts: bool = False) -> list[Dialogue]:
        """Its dialogues or prompts, or none if neither is named."""
        reading = Reading(self.encoding, prompts="always" if as_prompts else "auto")
        if self.dataset:
            return read_dataset_split(self.dataset, self.dataset_config, self.split, reading)
        return read_dialogues(self.data, reading) if self.data else []

    def personas(self) -> list[Persona]:
        """Its personas, or those that come with jaxdial if neither is named."""
        if self.dataset:
            return personas_of(self.dialogues(), self.dataset)
        return read_personas(self.data, self.encoding)
