"""`jaxdial judge`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from jaxdial.cli.terminal import (
    print_error,
    print_json,
    print_paragraph,
    print_table,
    printable_lines,
)
from jaxdial.support.settings import only_with

if TYPE_CHECKING:
    from jaxdial.judging.run import Plan

log = logging.getLogger(__name__)

_CAUSES_SHOWN = 3


def judge(
    folder: Annotated[Path, Argument(metavar="DIR", help="The study's folder.")],
    name: Annotated[
        str | None, Option("--judge", metavar="NAME", help="Which one, if study.toml has several.")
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
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Put a study's questions to a model, and store its verdicts apart from people's ratings."""
    only_with("a real run, not --dry-run", not dry_run, json=as_json)
    from jaxdial.judging.run import plan_judging, run_judge
    from jaxdial.judging.summary import summary

    plan = plan_judging(folder, name, question or (), limit)
    if dry_run:
        _print_plan(plan, retry_unparsed)
        return
    outcome = run_judge(plan, retry_unparsed)
    report = summary(plan, outcome)
    if as_json:
        print_json(report)
    else:
        _print_summary(report)
    for kind, causes in (("Unparsed", outcome.faults), ("Failed", outcome.failures)):
        for cause, count in causes.most_common(_CAUSES_SHOWN):
            log.warning(f"{kind} ({count:,}): {cause.rstrip('.')}.")
    if outcome.gave_up:
        print_error("Stopped, as too many requests in a row brought no answer.")
    elif outcome.failures:
        print_error("Some requests have failed. The same command asks for just those.")
    elif not any(counts["answered"] for counts in report["questions"].values()):
        print_error(f"No answer could be parsed. {report['file']} has what the judge wrote.")
    else:
        log.info(f"Next: jaxdial calibrate {folder} --judge {plan.judge.name}")
        return
    raise Exit(1)


def _print_plan(plan: "Plan", retry_unparsed: bool) -> None:
    from jaxdial.judging.prompts import messages_for
    from jaxdial.judging.verdicts import read_answers

    due = plan.due(read_answers(plan.folder, plan.judge), retry_unparsed)
    requests = (messages_for(plan.judge, question, case) for case, question in due)
    characters = sum(len(message["content"]) for messages in requests for message in messages)
    print_paragraph(
        f"Requests to make: {len(due):,} of {len(plan.jobs):,}, with {characters:,} characters."
    )
    if due:
        for message in messages_for(plan.judge, due[0].question, due[0].case):
            print(f"\n[{message['role']}]\n{printable_lines(message['content'])}")


def _print_summary(report: dict[str, Any]) -> None:
    columns, questions = ("answered", "unparsed", "missing"), report["questions"]
    rows = [[name, *(f"{counts[c]:,}" for c in columns)] for name, counts in questions.items()]
    print_table(["question", *columns], rows, text_columns=[0])
    for name, counts in questions.items():
        if pairs := counts.get("in_both_orders"):
            swayed = f"{counts['swayed']:,} of {pairs:,} pairs"
            print_paragraph(f"{name}: the answer changed with the order in {swayed}.")
    tokens = [f"{count:,} {kind.replace('_', ' ')}" for kind, count in report["usage"].items()]
    used = f", with {' and '.join(tokens)}" if tokens else ""
    print_paragraph(f"Requests in this run: {report['requests']:,}{used}.")
    print_paragraph(f"The verdicts are model-labelled, and are in {report['file']}.")
