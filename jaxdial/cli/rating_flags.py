"""The flags that say how to read a file of ratings, for every command that reads one."""

from typing import Annotated, Any

from typer import Option

from jaxdial.cli.options import SWITCH, Setting, with_settings

_PANEL = "Reading the file"

Scale = Annotated[
    tuple[float, float] | None,
    Option(metavar="LOW HIGH", help="The lowest and highest possible score.", show_default="1 4"),
]


def _flag(name: str, description: str, metavar: str = "COL", type: Any = list[str]) -> Setting:
    return Setting(name, type, description, None, _PANEL, metavar)


_READING_FLAGS = [
    _flag("system", "The column of systems. Repeat it, each with its --score, to stack them."),
    _flag("annotator", "The column of raters."),
    _flag("score", "A column of scores. Repeat it alone for more questions."),
    _flag("turn", "The column of turns."),
    _flag("conversation", "The column of conversation ids."),
    _flag("wide", "One system's own column. Repeat it for each."),
    _flag("item", "The column of prompts, or none to leave it out of the model."),
    _flag("left", "For preferences, the column of the system shown first.", type=str),
    _flag("right", "The column of the other system.", type=str),
    _flag("winner", "The column with left, right or tie. Repeat it for more questions."),
    _flag("label", "The number that a word stands for. Repeat it for each.", "TEXT=NUMBER"),
    _flag("where", "Keep only such rows, or with != the others. Repeatable.", "COL=VALUE"),
    _flag(
        "keep",
        "Count rows that are rejected, inattentive, doubled, unblinded or one-order.",
        "KIND",
    ),
    Setting("no_header", SWITCH, "Columns go by number, from 1.", panel=_PANEL),
    Setting("sheet", str, "The workbook's sheet.", panel=_PANEL),
    Setting("encoding", str, "Such as cp1252 or utf-16.", "UTF-8", _PANEL),
]

# A command's `**keywords` get these flags, ready for `ratings.make_request`.
with_reading_flags = with_settings(_READING_FLAGS)
