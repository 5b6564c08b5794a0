"""Putting questions to a judge, several at a time, until all are answered or that is hopeless."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from jaxdial.judging.answers import read_answer
from jaxdial.judging.cases import Case
from jaxdial.judging.prompts import messages_for, options_for
from jaxdial.judging.verdicts import Verdict
from jaxdial.study.judge_settings import Judge
from jaxdial.study.questions import Question
from jaxdial.systems.bots import NoAnswerError, ReplyFailedError
from jaxdial.systems.endpoint import EndpointClient

MISSES_TO_GIVE_UP = 12
_FAULTS_OF_THE_CASE = (400, 413, 422)
_CUT_OFF = "it was cut off before an answer, so raise max_tokens in options"
_NO_ANSWER = "it gave none of the possible answers in the form that was asked for"

Deliver = Callable[[Verdict | None], None]


class Job(NamedTuple):
    """One request."""

    case: Case
    question: Question


class Asker:
    """Asks `judge`. If its key is not set, making one raises `JaxdialError`.

    Attributes:
        failures: How many requests brought no response to store, by their cause.
    """

    def __init__(self, judge: Judge) -> None:
        self._judge, self._client = judge, EndpointClient(judge)
        self._has_answered, self._misses_in_a_row = False, 0
        self.failures: Counter[str] = Counter()

    def ask_all(self, jobs: Iterable[Job], deliver: Deliver, has_answered: bool) -> None:
        """Ask in the order of `jobs`, and stop after `MISSES_TO_GIVE_UP` misses in a row.

        Args:
            jobs: What to ask.
            deliver: Gets each verdict as soon as it is known, or None after a failure.
            has_answered: Whether the judge has ever given an answer that could be parsed.
        """
        self._has_answered = has_answered
        asyncio.run(self._share_out(iter(jobs), deliver))

    async def _share_out(self, jobs: Iterator[Job], deliver: Deliver) -> None:
        async def work() -> None:
            while self._misses_in_a_row < MISSES_TO_GIVE_UP and (job := next(jobs, None)):
                deliver(await self._ask(job))

        await asyncio.gather(*(work() for _ in range(self._client.concurrency)))

    async def _ask(self, job: Job) -> Verdict | None:
        case, question = job
        try:
            text, details = await self._client.ask(
                messages_for(self._judge, question, case), options_for(self._judge, question)
            )
        except NoAnswerError as error:
            # It has been paid for, and would come again.
            self._note_miss(of_the_case=True)
            return self._verdict(job, answer=None, fault=str(error))
        except ReplyFailedError as error:
            self._note_miss(of_the_case=error.status in _FAULTS_OF_THE_CASE)
            self.failures[self._with_cure(str(error))] += 1
            return None
        answer = read_answer(text, question, case.text, details["truncated"])
        kept = {name: details.get(name) for name in ("reasoning", "served_by", "usage")}
        if answer is None:
            self._note_miss(of_the_case=True)
            kept["fault"] = _CUT_OFF if details["truncated"] else _NO_ANSWER
        else:
            self._has_answered, self._misses_in_a_row = True, 0
        return self._verdict(job, answer=answer, written=text, **kept)

    def _note_miss(self, of_the_case: bool) -> None:
        """Once a judge has shown that it can answer, a run of hard cases must not bar the rest."""
        if not (of_the_case and self._has_answered):
            self._misses_in_a_row += 1

    def _with_cure(self, cause: str) -> str:
        if self._judge.json_schema and ("response_format" in cause or "json_schema" in cause):
            return f"{cause.rstrip('.')}. Set json_schema = false for this judge."
        if "temperature" in cause and "temperature" not in self._judge.options:
            return f"{cause.rstrip('.')}. Set options = {{ temperature = 1 }} for this judge."
        return cause

    def _verdict(self, job: Job, **outcome: Any) -> Verdict:
        return Verdict(
            judge=self._judge.name,
            case=job.case.id,
            item=job.case.item,
            systems=job.case.systems,
            question=job.question.name,
            question_digest=job.question.digest,
            settings=self._judge.pinned,
            judged_at=datetime.now(UTC).isoformat(timespec="seconds"),
            **outcome,
        )
