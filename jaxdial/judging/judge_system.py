"""A judge as a system: an endpoint whose items are questions about cases."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from jaxdial.conversation.dialogues import Context
from jaxdial.judging.answers import read_answer
from jaxdial.judging.cases import Case
from jaxdial.judging.prompts import messages_for, options_for
from jaxdial.judging.verdicts import Verdict
from jaxdial.replies.reply_sets import Item, SystemReply
from jaxdial.study.judge_settings import Judge
from jaxdial.study.questions import Answer, Question
from jaxdial.systems.completions import ServerError
from jaxdial.systems.endpoint import EndpointSystem
from jaxdial.systems.system import ReplyFailedError, ReplyOrFailure

log = logging.getLogger(__name__)

_CUT_OFF = "it was cut off before an answer, so raise max_tokens in options"
_NO_ANSWER = "it gave none of the possible answers in the form that was asked for"


class Job(NamedTuple):
    """One request."""

    case: Case
    question: Question


class JudgeSystem(EndpointSystem):
    """Asks `judge` about `jobs`. A reply in which no answer can be read has a `fault`.

    Attributes:
        items: One for each job. Its id is the job's index. Its messages are made when it is due.
    """

    def __init__(self, judge: Judge, jobs: Sequence[Job]) -> None:
        super().__init__(judge)
        self._judge, self._jobs = judge, jobs
        self.items = [Item(str(index), Context((), ())) for index in range(len(jobs))]
        self._takes_temperature = True

    async def answer(self, items: Sequence[Item]) -> list[ReplyOrFailure]:
        return [await self._judged(self._jobs[int(item.id)]) for item in items]

    def verdict(self, item: Item, reply: SystemReply) -> Verdict:
        """What is stored of the `reply` to one of `items`."""
        case, question = job = self._jobs[int(item.id)]
        return Verdict(
            judge=self._judge.name,
            case=case.id,
            item=case.item,
            systems=case.systems,
            question=question.name,
            question_digest=question.digest,
            answer=_answer_in(reply, job),
            written=reply.text,
            fault=reply.fault,
            reasoning=reply.reasoning,
            served_by=reply.served_by,
            usage=reply.usage,
            settings=self._judge.pinned,
            judged_at=datetime.now(UTC).isoformat(timespec="seconds"),
        )

    async def _judged(self, job: Job) -> SystemReply:
        options = options_for(self._judge, job.question)
        if not self._takes_temperature:
            del options["temperature"]
        try:
            reply = await self.complete(messages_for(self._judge, job.question, job.case), options)
        except ServerError as error:
            if "temperature" in options and self._refuses_our_temperature(error):
                self._leave_temperature_out()
                return await self._judged(job)
            raise self._with_cure(error) from None
        if reply.fault or _answer_in(reply, job) is not None:
            return reply
        return reply._replace(fault=_CUT_OFF if reply.truncated else _NO_ANSWER)

    def _refuses_our_temperature(self, error: ServerError) -> bool:
        is_ours = "temperature" not in (*self._judge.options, *self._judge.leave_out)
        return is_ours and error.status in (400, 422) and "temperature" in str(error).lower()

    def _leave_temperature_out(self) -> None:
        if self._takes_temperature:
            log.info("%s takes no temperature of 0, so it is asked without.", self._judge.model)
        self._takes_temperature = False

    def _with_cure(self, error: ServerError) -> ReplyFailedError:
        cause = str(error).rstrip(".")
        if self._judge.json_schema and ("response_format" in cause or "json_schema" in cause):
            return ReplyFailedError(f"{cause}. Set json_schema = false for this judge.")
        return error


def _answer_in(reply: SystemReply, job: Job) -> Answer | None:
    return read_answer(reply.text, job.question, job.case.text, reply.truncated)
