"""How far a judge has come with each question, and how often the order of a pair swayed it."""

from typing import Any

from jaxdial.judging.cases import MIRRORED
from jaxdial.judging.run import Outcome, Plan
from jaxdial.judging.verdicts import key_of, verdicts_path


def summary(plan: Plan, outcome: Outcome) -> dict[str, Any]:
    """The object that `jaxdial judge --json` prints. Its `questions` count earlier runs too."""
    return {
        "judge": plan.judge.name,
        "model": plan.judge.model,
        "labelled_by": "model",
        "file": str(verdicts_path(plan.folder, plan.judge)),
        "questions": _by_question(plan, outcome),
        "requests": outcome.requests,
        "usage": dict(outcome.usage),
        "failures": dict(outcome.failures.most_common()),
        "faults": dict(outcome.faults.most_common()),
    }


def _by_question(plan: Plan, outcome: Outcome) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for key, (case, question) in plan.jobs.items():
        counts = found.setdefault(question.name, {"answered": 0, "unparsed": 0, "missing": 0})
        answer = outcome.answers.get(key)
        if key not in outcome.answers:
            counts["missing"] += 1
        else:
            counts["unparsed" if answer is None else "answered"] += 1
        if question.kind == "preference" and case.systems < case.swapped.systems:
            other = outcome.answers.get(key_of(case.swapped, question))
            both = answer is not None and other is not None
            counts["in_both_orders"] = counts.get("in_both_orders", 0) + both
            counts["swayed"] = counts.get("swayed", 0) + (both and MIRRORED[other] != answer)
    return found
