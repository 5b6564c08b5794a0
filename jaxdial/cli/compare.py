"""`jaxdial compare`."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from jaxdial.cli.terminal import printable_lines
from jaxdial.support.settings import only_with

log = logging.getLogger(__name__)

_ASKING, _OUTPUT = "Asking systems", "Output"


def _flag(panel: str, description: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=description, rich_help_panel=panel, **more)


def compare(
    replies: Annotated[
        list[Path] | None,
        Argument(help="Replies files: JSON Lines or CSV, with a system, a prompt and a reply."),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(metavar="FILE.py:FUNCTION", help="Your own metric of a reply. Repeat it for more."),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="SYSTEM", help="Compare the other systems with this one.")
    ] = None,
    limit: Annotated[int | None, Option(help="Only the first so many items.", min=1)] = None,
    tokenize: Annotated[
        Literal["13a", "intl", "zh", "char", "none"] | None,
        Option(help="sacrebleu's tokenizer for BLEU.", show_default="by the references' script"),
    ] = None,
    encoding: Annotated[
        str | None, Option(help="Of the files, such as cp1252 or utf-16.", show_default="UTF-8")
    ] = None,
    data: Annotated[
        Path | None, _flag(_ASKING, "The prompts or dialogues to answer, with any references.")
    ] = None,
    systems: Annotated[
        Path | None, _flag(_ASKING, "The models, endpoints and files.", metavar="FILE.toml")
    ] = None,
    resume: Annotated[
        bool, _flag(_ASKING, "With --overwrite, keep the replies that still fit.", "--resume")
    ] = False,
    output: Annotated[
        Path | None, _flag(_OUTPUT, "Write all replies, as .jsonl or .csv, and resume from them.")
    ] = None,
    as_json: Annotated[bool, _flag(_OUTPUT, "Print one JSON object.", "--json")] = False,
    form: Annotated[
        Literal["text", "json", "csv", "markdown", "latex", "html"],
        _flag(_OUTPUT, "What to print.", "--format", case_sensitive=False),
    ] = "text",
    report: Annotated[
        Path | None,
        _flag(_OUTPUT, "Write a page with the replies side by side.", metavar="FILE.html"),
    ] = None,
    overwrite: Annotated[
        bool, _flag(_OUTPUT, "Replace --output and --report.", "--overwrite")
    ] = False,
) -> None:
    """Compare systems' replies by automatic figures, each with an interval."""
    only_with("--output or --report", output or report, overwrite=overwrite)
    only_with("--systems and --output", systems and output, resume=resume)
    from jaxdial.api import comparing as api

    result = api.compare(
        replies or [],
        data=data,
        systems=systems,
        output=output,
        metric=metric or (),
        baseline=baseline,
        limit=limit,
        tokenize=tokenize,
        encoding=encoding,
        format=form,
        json=as_json,
        report=report,
        overwrite=overwrite,
        resume=resume,
    )
    text = str(result)
    print(printable_lines(text) if form == "text" else text, end="", flush=True)
    # The tables have the warnings below them, so a terminal shows them already.
    if as_json or form != "text" or not sys.stdout.isatty():
        for warning in result["warnings"]:
            log.warning("%s", warning)
