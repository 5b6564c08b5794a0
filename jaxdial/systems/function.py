"""A plain Python function, from messages to a reply or to candidates, as a system."""

import asyncio
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral, Real
from typing import Any

from jaxdial.conversation.dialogues import chat_messages
from jaxdial.conversation.replies import Candidate, Reply, candidate_record
from jaxdial.conversation.thoughts import split_thoughts
from jaxdial.decoding.code_labels import label_of
from jaxdial.replies.reply_sets import Item, SystemReply
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import is_text
from jaxdial.support.user_code import described
from jaxdial.systems.system import AskingLimits, ReplyFailedError, ReplyOrFailure, System

Function = Callable[[list[dict[str, str]]], Any]


class FunctionSystem(System):
    """Calls `function` with each item's messages, as an endpoint would get them.

    Args:
        function: It may be `async`. It returns a text, a `Reply`, or a list of candidates of which
            the first is the reply. A candidate is a text, a `Candidate` or a dict with a `text`.
        label: What signatures call it. By default its name, with a hash of its code.
        concurrency: How many calls may be under way at once.
    """

    def __init__(self, function: Function, label: str = "", concurrency: int = 1) -> None:
        self._function, self._label = function, label or label_of(function)
        self.signature = f"function:{self._label}"
        self.settings = {"kind": "function", "function": self._label}
        self.limits = AskingLimits(concurrency=concurrency)
        # By this name, the command knows a thread that Ctrl-C need not wait for.
        self._threads = ThreadPoolExecutor(concurrency, "search")

    async def answer(self, items: Sequence[Item]) -> list[ReplyOrFailure]:
        return [self._reply(await self._returned(item)) for item in items]

    async def _returned(self, item: Item) -> Any:
        messages = chat_messages(*item.context)
        returned = await asyncio.wrap_future(self._threads.submit(self._call, messages))
        try:
            return await returned if inspect.isawaitable(returned) else returned
        except Exception as error:
            raise ReplyFailedError(described(error)) from error

    def _call(self, messages: list[dict[str, str]]) -> Any:
        try:
            returned = self._function(messages)
            return list(returned) if inspect.isgenerator(returned) else returned
        except Exception as error:
            raise ReplyFailedError(described(error)) from error

    def _reply(self, returned: Any) -> SystemReply:
        chosen, candidates = self._choice(returned)
        text, reasoning = split_thoughts(chosen["text"])
        return SystemReply(
            text,
            tuple(one | {"text": split_thoughts(one["text"]).answer} for one in candidates),
            truncated=bool(chosen.get("truncated")),
            signature=self.signature,
            log_prob=chosen.get("log_prob"),
            reasoning=reasoning or chosen.get("reasoning"),
            fault=None if text.strip() else "the function returned no text",
        )

    def _choice(self, returned: Any) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The reply and all candidates, as files hold them."""
        if isinstance(returned, Reply):
            chosen = self._candidate(returned.chosen or returned.text)
            return chosen, [*map(self._candidate, returned.candidates)] or [chosen]
        is_list = isinstance(returned, Iterable) and not isinstance(returned, str | Mapping)
        candidates = [self._candidate(one) for one in (returned if is_list else [returned])]
        return (candidates or [{"text": ""}])[0], candidates

    def _candidate(self, given: Any) -> dict[str, Any]:
        if isinstance(given, Candidate):
            return candidate_record(given)
        fields = given if isinstance(given, Mapping) else {"text": "" if given is None else given}
        text = fields.get("text", fields.get("content"))
        if not (isinstance(text, str) and is_text(text)):
            raise JaxdialError(
                f"{self._label} must return a text or a list of texts, not {given!r:.60}."
            )
        figures = {name: fields.get(name) for name in ("log_prob", "score")}
        numbers = {k: float(v) for k, v in figures.items() if isinstance(v, Real)}
        finite = {name: number for name, number in numbers.items() if math.isfinite(number)}
        if isinstance(count := fields.get("count"), Integral) and int(count) > 0:
            finite["count"] = int(count)
        return {"text": text, **finite, "truncated": bool(fields.get("truncated"))}
