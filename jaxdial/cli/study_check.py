"""`jaxdial study check`."""

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from jaxdial.cli.terminal import print_error, printable, printable_lines
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import is_text, user_path

if TYPE_CHECKING:
    from jaxdial.study.chat.check import CheckedSystem


def check(
    folder: Annotated[Path, Argument(metavar="DIR", help="The study's folder.")],
    message: Annotated[str, Option(help="What to send.")] = "Hi! What do you do for fun?",
) -> None:
    """Send each system one message, and print its reply as it would be shown."""
    if not message.strip() or not is_text(message):
        raise JaxdialError("--message: is empty or not text. Type what an annotator might.")
    from jaxdial.study.chat.check import check_systems

    outcomes = []
    for outcome in check_systems(user_path(folder), message.strip()):
        outcomes.append(outcome)
        text = textwrap.indent(printable_lines(outcome.failure or outcome.shown), "  ")
        print(f"{printable(_heading(outcome))}\n{text}\n", flush=True)
    if not outcomes:
        print("The study has no model or endpoint to ask.", file=sys.stderr)
    if failed := [outcome.system for outcome in outcomes if outcome.failure]:
        print_error(f"No reply from {', '.join(failed)}.")
        raise Exit(1)


def _heading(outcome: "CheckedSystem") -> str:
    if outcome.failure:
        return f"{outcome.system} FAILED"
    notes = [f"{outcome.seconds:.1f} s"]
    if outcome.thought:
        notes.append("its thoughts are not shown")
    if outcome.truncated:
        notes.append("cut off at its limit of length")
    return f"{outcome.system} ({', '.join(notes)})"
