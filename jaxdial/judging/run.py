"""`jaxdial judge`: what is still to be asked, asking it, and how far that has come."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from jaxdial.judging.cases import Subject, cases_of
from jaxdial.judging.judge_system import Job, JudgeSystem
from jaxdial.judging.material import read_material
from jaxdial.judging.verdicts import (
    JudgeAnswers,
    Key,
    Verdict,
    adding_verdicts,
    key_of,
    read_answers,
    served_by,
)
from jaxdial.replies.reply_sets import Item, SystemReply
from jaxdial.study.config import CONFIG, read_config
from jaxdial.study.judge_settings import Judge, chosen_judge
from jaxdial.study.questions import Question
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.progress import progress_bar
from jaxdial.systems.asking import Asker, run_together
from jaxdial.systems.system import NotAskedError, ReplyFailedError, ReplyOrFailure

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JudgingPlan:
    """All that `judge` is to be asked about the study in `folder`, answered already or not."""

    folder: Path
    judge: Judge
    jobs: dict[Key, Job]

    def due(self, answers: JudgeAnswers, retry_unparsed: bool) -> list[Job]:
        """The jobs that `answers` leave to do."""
        return [
            job
            for key, job in self.jobs.items()
            if key not in answers or (retry_unparsed and answers[key] is None)
        ]


@dataclass
class JudgingProgress:
    """Where a run has ended.

    Attributes:
        answers: All of the judge's, with those of earlier runs.
        requests: How many this run has made, without retries.
        usage: The tokens that the server has counted in this run, by their kind.
        failures: How many requests have failed, by their cause.
        faults: How many of this run's responses had no answer, by their cause.
        gave_up: Whether it stopped early, as further requests were hopeless.
    """

    answers: JudgeAnswers
    requests: int = 0
    usage: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    gave_up: bool = False

    def note(self, verdict: Verdict) -> None:
        """Count in a new verdict."""
        self.requests += 1
        self.answers[verdict.key] = verdict.answer
        self.usage.update(verdict.usage or {})
        if verdict.fault:
            self.faults[verdict.fault] += 1

    def note_failure(self, failure: ReplyFailedError) -> None:
        """Count in a job that has brought nothing to store."""
        if isinstance(failure, NotAskedError):
            self.gave_up = True
        else:
            self.requests += 1
            self.failures[str(failure)] += 1


def plan_judging(
    folder: Path, judge: str | None = None, questions: Sequence[str] = (), limit: int | None = None
) -> JudgingPlan:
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
    return JudgingPlan(folder, chosen, jobs)


def run_judge(plan: JudgingPlan, retry_unparsed: bool = False) -> JudgingProgress:
    """Ask for what has no verdict yet. Each verdict is on disk as soon as it has come."""
    with adding_verdicts(plan.folder, plan.judge) as add:
        progress = JudgingProgress(read_answers(plan.folder, plan.judge))
        if not (due := plan.due(progress.answers, retry_unparsed)):
            return progress
        system = JudgeSystem(plan.judge, due)
        has_answered = any(answer is not None for answer in progress.answers.values())
        asker = Asker(system, served_by(plan.folder, plan.judge), has_answered)
        log.info(f"Requests to {plan.judge.model}: {len(due):,}. Ctrl-C keeps what has come.")
        with progress_bar("judging", len(due), "requests", delay=1) as bar:

            def deliver(found: list[tuple[Item, ReplyOrFailure]]) -> None:
                for item, reply in found:
                    if isinstance(reply, SystemReply):
                        add(verdict := system.verdict(item, reply))
                        progress.note(verdict)
                    else:
                        progress.note_failure(reply)
                bar.update(len(found))

            run_together([lambda: asker.ask_all(system.items, deliver)])
    return progress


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
