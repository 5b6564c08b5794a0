"""The flags that say how to read a file of ratings, for every command that reads one."""

import inspect
from typing import Annotated, Any

from typer import Option

from jaxdial.cli.options import Command

_PANEL = "Reading the file"

Scale = Annotated[
    tuple[float, float] | None,
    Option(metavar="LOW HIGH", help="The lowest and highest possible score.", show_default="1 4"),
]


def _repeatable(description: str, metavar: str = "COL") -> Any:
    option = Option(metavar=metavar, help=description, rich_help_panel=_PANEL)
    return Annotated[list[str] | None, option]


def _single(description: str) -> Any:
    return Annotated[str | None, Option(metavar="COL", help=description, rich_help_panel=_PANEL)]


_READING_FLAGS = {
    "system": _repeatable(
        "The column of systems. Repeat it, each with its --score, to stack them."
    ),
    "annotator": _repeatable("The column of raters."),
    "score": _repeatable("A column of scores. Repeat it alone for more questions."),
    "turn": _repeatable("The column of turns, for yes-or-no flags."),
    "conversation": _repeatable("The column of conversation ids."),
    "wide": _repeatable("One system's own column. Repeat it for each."),
    "item": _repeatable("The column of prompts, so that intervals speak for new ones."),
    "left": _single("For preferences, the column of the system shown first."),
    "right": _single("The column of the other system."),
    "winner": _repeatable("The column with left, right or tie. Repeat it for more questions."),
    "label": _repeatable("The number that a word stands for. Repeat it for each.", "TEXT=NUMBER"),
    "where": _repeatable("Keep only such rows, or with != the others. Repeatable.", "COL=VALUE"),
    "no_header": Annotated[
        bool, Option("--no-header", help="Columns go by number, from 1.", rich_help_panel=_PANEL)
    ],
    "sheet": Annotated[str | None, Option(help="The workbook's sheet.", rich_help_panel=_PANEL)],
    "encoding": Annotated[
        str | None,
        Option(help="Such as cp1252 or utf-16.", show_default="UTF-8", rich_help_panel=_PANEL),
    ],
}


def with_reading_flags(command: Command) -> Command:
    """Give a command these flags. Its `**keywords` get them, ready for `ratings.make_request`."""
    signature = inspect.signature(command)
    own = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if name == "no_header" else None,
            annotation=annotation,
        )
        for name, annotation in _READING_FLAGS.items()
    ]
    command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    command.__annotations__ |= _READING_FLAGS
    return command
