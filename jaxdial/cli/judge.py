"""`jaxdial judge`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jaxdial.cli.options import AsJson, PrintFormat
from jaxdial.cli.terminal import print_error, print_result

log = logging.getLogger(__name__)


def judge(
    folder: Annotated[Path, Argument(metavar="DIR", help="The study's folder.")],
    judge: Annotated[
        str | None, Option(metavar="NAME", help="Which one, if study.toml has several.")
    ] = None,
    question: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Ask only this. Repeat it for more.", show_default="no texts"),
    ] = None,
    limit: Annotated[
        int | None,
        Option(min=1, max=10**9, help="Judge only the first so many replies, pairs or chats."),
    ] = None,
    retry_unparsed: Annotated[
        bool, Option("--retry-unparsed", help="Ask again where no answer could be parsed.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count the requests and show the first. Send nothing.")
    ] = False,
    format: PrintFormat = "text",
    as_json: AsJson = False,
) -> None:
    """Put a study's questions to a model, and store its verdicts apart from people's ratings."""
    from jaxdial.api import judging
    from jaxdial.judging.summary import Judging

    result = judging.judge(
        folder,
        judge=judge,
        question=question or (),
        limit=limit,
        retry_unparsed=retry_unparsed,
        dry_run=dry_run,
        format=format,
        json=as_json,
    )
    print_result(result)
    if isinstance(result, Judging):
        if result.problem:
            print_error(result.problem)
            raise Exit(1)
        log.info(f"Next: jaxdial calibrate {folder} --judge {result['judge']}")
