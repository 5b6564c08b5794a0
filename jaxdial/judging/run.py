"""`jaxdial judge`: what is still to be asked, asking it, and how far that has come."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from jaxdial.judging.asking import Asker, Job
from jaxdial.judging.cases import Subject, cases_of
from jaxdial.judging.material import read_material
from jaxdial.judging.verdicts import (
    Answers,
    Key,
    Verdict,
    adding_verdicts,
    key_of,
    read_answers,
)
from jaxdial.study.config import CONFIG, read_config
from jaxdial.study.judge_settings import Judge, chosen_judge
from jaxdial.study.questions import Question
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.progress import progress_bar

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """All that `judge` is to be asked about the study in `folder`, answered already or not."""

    folder: Path
    judge: Judge
    jobs: dict[Key, Job]

    def due(self, answers: Answers, retry_unparsed: bool) -> list[Job]:
        """The jobs that `answers` leave to do."""
        return [
            job
            for key, job in self.jobs.items()
            if key not in answers or (retry_unparsed and answers[key] is None)
        ]


@dataclass
class Outcome:
    """Where a run has ended.

    Attributes:
        answers: All of the judge's, with those of earlier runs.
        requests: How many this run has made, without retries.
        usage: The tokens that the server has counted in this run, by their kind.
        failures: How many requests have failed, by their cause.
        faults: How many of this run's responses had no answer, by their cause.
        gave_up: Whether it stopped early, after too many of these in a row.
    """

    answers: Answers
    requests: int = 0
    usage: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    gave_up: bool = False

    def note(self, verdict: Verdict) -> None:
        """Count in a new verdict."""
        self.answers[verdict.key] = verdict.answer
        self.usage.update(verdict.usage or {})
        if verdict.fault:
            self.faults[verdict.fault] += 1


def plan_judging(
    folder: Path, judge: str | None = None, questions: Sequence[str] = (), limit: int | None = None
) -> Plan:
    """Find what there is to ask. Nothing is sent or written.

    Args:
        folder: The study's folder.
        judge: The name of one of its `[[judges]]`, if it has several.
        questions: The names of those to ask. The default is all but the free texts.
        limit: The most replies, pairs or chats, from the beginning of their order.
    """
    config = read_config(folder)
    chosen = chosen_judge(config.judges, judge, folder / CONFIG)
    asked = _chosen_questions(config.asked, questions)
    jobs = _jobs(islice(read_material(folder, config).subjects, limit), asked)
    if not jobs:
        raise JaxdialError(
            f"{folder}: has no finished conversation to judge yet. Serve the study first."
        )
    return Plan(folder, chosen, jobs)


def run_judge(plan: Plan, retry_unparsed: bool = False) -> Outcome:
    """Ask for what has no verdict yet. Each verdict is on disk as soon as it has come."""
    asker = Asker(plan.judge)
    with adding_verdicts(plan.folder, plan.judge) as add:
        outcome = Outcome(read_answers(plan.folder, plan.judge))
        if not (due := plan.due(outcome.answers, retry_unparsed)):
            return outcome
        log.info(f"Requests to {plan.judge.model}: {len(due):,}. Ctrl-C keeps what has come.")
        with progress_bar("judging", len(due), "requests", delay=1) as bar:

            def deliver(verdict: Verdict | None) -> None:
                if verdict:
                    add(verdict)
                    outcome.note(verdict)
                outcome.requests += 1
                bar.update()

            has_answered = any(answer is not None for answer in outcome.answers.values())
            asker.ask_all(due, deliver, has_answered)
    outcome.failures, outcome.gave_up = asker.failures, outcome.requests < len(due)
    return outcome


def _chosen_questions(asked: Sequence[Question], names: Sequence[str]) -> list[Question]:
    known = [question.name for question in asked]
    if unknown := [name for name in names if name not in known]:
        raise JaxdialError(f"--question {unknown[0]}: the study asks {listed(known, 21)}.")
    # No result rests on a free text, so it is paid for only on request.
    return [one for one in asked if one.name in names or (not names and one.kind != "text")]


def _jobs(subjects: Iterable[Subject], questions: Sequence[Question]) -> dict[Key, Job]:
    """A subject's jobs stand together, so that a run that is stopped leaves whole ones."""
    return {
        key_of(case, question): Job(case, question)
        for subject in subjects
        for question in questions
        for case in cases_of(subject, question)
    }
