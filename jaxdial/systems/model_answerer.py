"""A model and a strategy as a system that answers many items, in batches."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from pathlib import Path

from jaxdial.conversation.replies import Reply
from jaxdial.decoding.decoder import Decoder, load_decoder
from jaxdial.decoding.selection import Selector, selector_of
from jaxdial.replies.reply_sets import Item
from jaxdial.support.cache import keep_compiled_programs
from jaxdial.support.devices import all_devices
from jaxdial.systems.answering import Deliver, Outcome, system_reply
from jaxdial.systems.bots import ReplyFailedError
from jaxdial.systems.config import ModelSystem
from jaxdial.systems.model_bot import bot_reply

# The decoder overlaps two batches, and a killed run loses no more than these.
_BATCHES_AT_ONCE = 2


class ModelAnswerer:
    """An `Answerer` that searches a model. Settings that are left out are the model's own.

    Args:
        system: Names the strategy and its settings.
        decoder: The loaded model, which several answerers may share.
        selector: Chooses among the candidates.
        searcher: The thread in which the models take turns, while endpoints are being asked.
    """

    def __init__(
        self, system: ModelSystem, decoder: Decoder, selector: Selector, searcher: Executor
    ) -> None:
        self._decoder, self._selector, self._searcher = decoder, selector, searcher
        self._strategy = decoder.strategy(system.strategy, system.search_settings)
        self.signature: str | None = decoder.signature([self._strategy], selector)

    async def answer(self, items: Sequence[Item], deliver: Deliver) -> None:
        rows = self._decoder.batch_rows(self._strategy, len(items), None)
        by_length = sorted(items, key=_characters)
        for start in range(0, len(items), _BATCHES_AT_ONCE * rows):
            part = by_length[start : start + _BATCHES_AT_ONCE * rows]
            contexts = [item.context for item in part]
            search = self._searcher.submit(
                self._decoder.answer, contexts, self._strategy, rows, self._selector
            )
            replies = await asyncio.wrap_future(search)
            deliver(list(zip(part, map(self._outcome, replies), strict=True)))

    def _outcome(self, reply: Reply) -> Outcome:
        truncated = bool(reply.chosen and reply.chosen.truncated)
        try:
            return system_reply(bot_reply(reply), truncated, self.signature)
        except ReplyFailedError as error:
            return error


def model_answerers(systems: Sequence[ModelSystem], folder: Path) -> dict[str, ModelAnswerer]:
    """An answerer for each of `systems`, whose paths are relative to `folder`, by name."""
    keep_compiled_programs()
    decoder = cache(lambda model, precision: load_decoder(model, precision, all_devices(), folder))
    # By this name, the command knows a thread that Ctrl-C need not wait for.
    searcher = ThreadPoolExecutor(1, "search")
    return {
        one.name: ModelAnswerer(
            one, decoder(one.model, one.precision), selector_of(one.select, folder), searcher
        )
        for one in systems
    }


def _characters(item: Item) -> int:
    return sum(map(len, (*item.context.history, *item.context.persona)))
