"""The flags that say which dialogues to read, for `train` and `decode`."""

from typing import Annotated

from typer import Option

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
