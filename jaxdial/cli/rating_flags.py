"""The flags that say how to read a file of ratings."""

from typing import Annotated

from typer import Option

_PANEL = "Reading the file"


def _column(description: str) -> object:
    return Option(metavar="COL", help=description, rich_help_panel=_PANEL)


Scale = Annotated[
    tuple[float, float] | None,
    Option(metavar="LOW HIGH", help="The lowest and highest possible score.", show_default="1 4"),
]
System = Annotated[str | None, _column("The column of systems.")]
Annotator = Annotated[str | None, _column("The column of raters.")]
Score = Annotated[str | None, _column("The column of scores.")]
Scores = Annotated[list[str] | None, _column("A column of scores. Repeat it for more questions.")]
Turn = Annotated[str | None, _column("The column of turns, for yes-or-no flags.")]
Conversation = Annotated[str | None, _column("The column of conversation ids.")]
Wide = Annotated[list[str] | None, _column("One system's own column. Repeat it for each.")]
Sheet = Annotated[str | None, Option(help="The workbook's sheet.", rich_help_panel=_PANEL)]
Encoding = Annotated[
    str | None,
    Option(help="Such as cp1252 or utf-16.", show_default="UTF-8", rich_help_panel=_PANEL),
]
