"""A model and a strategy as a study's system. Requests that wait together share a search."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future

from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import Reply, reply_record
from jaxdial.conversation.thoughts import split_thoughts
from jaxdial.decoding.decoder import Decoder
from jaxdial.decoding.selection import Selector
from jaxdial.systems.bots import BotReply, ReplyFailedError
from jaxdial.systems.config import ModelSystem

log = logging.getLogger(__name__)

_LARGEST_BATCH = 8


class ModelBot:
    """A `Bot` that searches a model.

    Args:
        system: Names the strategy and its settings.
        decoder: The loaded model, which several bots may share.
        selector: Chooses among the candidates.
        searchers: The threads that search, so that the event loop never waits.
    """

    def __init__(
        self, system: ModelSystem, decoder: Decoder, selector: Selector, searchers: Executor
    ) -> None:
        self._decoder, self._strategy, self._searchers = decoder, system.search(), searchers
        self._selector = selector
        _warn_of_short_replies(system, decoder)
        self._rows = decoder.batch_rows(self._strategy, _LARGEST_BATCH, None)
        self._waiting: deque[tuple[Context, Future[Reply]]] = deque()
        self._taking = threading.Lock()
        self._signature = decoder.signature([self._strategy], selector)
        self.lower_cases = decoder.model.lower_cases
        self.settings = {
            "kind": system.kind,
            "weights": decoder.model.digest,
            "max_context": decoder.model.max_context,
            "precision": decoder.precision,
            "strategy": self._strategy.name,
            "select": selector.label,
            **self._strategy.settings,
        }

    def prepare(self, persona: Sequence[str], turns: int) -> None:
        """Compile for one request and for a full batch, at each width that such a chat reaches."""
        history = [" ".join(persona[:2])] * turns
        contexts = [Context(history[:length], persona) for length in range(1, turns + 1)]
        for rows in {1, self._rows}:
            self._decoder.prepare(
                self._decoder.encode(contexts, self._strategy), self._strategy, rows
            )
        # A first answer, for what the selector compiles.
        self._decoder.answer(contexts[:1], self._strategy, 1, self._selector)

    async def reply(self, history: list[str], persona: list[str]) -> BotReply:
        promise: Future[Reply] = Future()
        self._waiting.append((Context(history, persona), promise))
        self._searchers.submit(self._search_waiting)
        reply = await asyncio.wrap_future(promise)
        text, details = bot_reply(reply)
        return BotReply(text, details | {"signature": self._signature})

    def _search_waiting(self) -> None:
        """Runs once per request, and finds nothing if an earlier run took that request along."""
        with self._taking:
            taken = [self._waiting.popleft() for _ in range(min(self._rows, len(self._waiting)))]
        batch = [
            (context, promise)
            for context, promise in taken
            if promise.set_running_or_notify_cancel()
        ]
        if not batch:
            return
        contexts = [context for context, _ in batch]
        # These are the two sizes that `prepare` has compiled.
        rows = 1 if len(batch) == 1 else self._rows
        try:
            replies = self._decoder.answer(contexts, self._strategy, rows, self._selector)
        except Exception as error:
            for _, promise in batch:
                promise.set_exception(error)
        else:
            for (_, promise), reply in zip(batch, replies, strict=True):
                promise.set_result(reply)


def bot_reply(reply: Reply) -> BotReply:
    """A search's result as it is shown and stored, or `ReplyFailedError`.

    Thinking is off where a model's template has a switch for it. Some models think regardless,
    and their thoughts go into the details.
    """
    if not reply.chosen:
        raise ReplyFailedError("no reply meets the search settings")
    text, reasoning = split_thoughts(reply.text)
    if reasoning and not text:
        raise ReplyFailedError("the model only thought, and gave no answer, so raise max_length")
    candidates = [
        candidate | {"text": split_thoughts(candidate["text"]).answer}
        for candidate in reply_record(reply)["candidates"]
    ]
    details = {
        "log_prob": reply.chosen.log_prob,
        "truncated": reply.chosen.truncated,
        "candidates": candidates,
    }
    return BotReply(text, details | ({"reasoning": reasoning} if reasoning else {}))


def _warn_of_short_replies(system: ModelSystem, decoder: Decoder) -> None:
    """A study's systems keep the classes' defaults, so that no upgrade changes what is rated."""
    strategy = system.search()
    suited = decoder.model.search_defaults(strategy)
    for name, value in suited.items():
        if name not in (system.model_extra or {}) and getattr(strategy, name, value) != value:
            log.warning(
                "%s: has %s = %s, which can spoil a chat model's answers. Unless it has ratings, "
                "set it to %s in study.toml.",
                *(system.name, name, getattr(strategy, name), value),
            )
