"""The one loop that asks a system: it batches, paces, retries and gives up."""

import asyncio
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jaxdial.replies.reply_sets import Item, SystemReply
from jaxdial.support.errors import JaxdialError
from jaxdial.systems.system import (
    HopelessError,
    NotAskedError,
    PassingError,
    ReplyFailedError,
    ReplyOrFailure,
    System,
)

Deliver = Callable[[list[tuple[Item, ReplyOrFailure]]], None]

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 8
_SECONDS_TO_NOTICE_A_STOP = 0.1


class OtherModelError(JaxdialError):
    """The server behind a system's address reports another model than it did before."""


class Asker:
    """Asks one system, within its limits. It serves one event loop.

    Args:
        system: What replies.
        served_by: The model that the server reported with the replies that are kept already.
            A reply from another one raises `OtherModelError`.
        has_answered: Whether any of those replies is an answer.
    """

    def __init__(
        self, system: System, served_by: str | None = None, has_answered: bool = False
    ) -> None:
        self.system, self._served_by, self._has_answered = system, served_by, has_answered
        self._places, self._pacing = asyncio.Semaphore(system.limits.concurrency), asyncio.Lock()
        self._next_start = 0.0
        self._waiting: deque[tuple[Item, asyncio.Future[SystemReply]]] = deque()
        self._serving: set[asyncio.Task[None]] = set()
        self._misses_in_a_row = 0
        self._why_given_up = ""

    async def ask(self, item: Item) -> SystemReply:
        """The reply to one item, or `ReplyFailedError`. Items that wait together share a batch."""
        promise: asyncio.Future[SystemReply] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, promise))
        # A task of its own, so that a caller who is cancelled takes no other's reply along.
        serving = asyncio.create_task(self._serve_waiting())
        self._serving.add(serving)
        serving.add_done_callback(self._serving.discard)
        return await promise

    async def ask_all(self, items: Sequence[Item], deliver: Deliver) -> None:
        """Pass each item's reply, or why there is none, to `deliver` as soon as it is known.

        Once the system is given up on, the items that are left get a `NotAskedError`.
        """
        limits = self.system.limits
        # A batch is as slow as its longest item.
        waiting = deque(sorted(items, key=_characters) if limits.batch_size > 1 else items)

        async def work() -> None:
            while waiting and not self._why_given_up:
                if self._misses_in_a_row:
                    # Neighbours tend to fail alike, and a run of them must not bar the rest.
                    drawn = random.randrange(len(waiting))
                    waiting[0], waiting[drawn] = waiting[drawn], waiting[0]
                batch = _taken(waiting, limits.batch_size)
                found = await self._answer(batch)
                deliver(list(zip(batch, found, strict=True)))
                self._count_misses(found)

        await asyncio.gather(*(work() for _ in range(limits.concurrency)))
        if waiting:
            unasked = NotAskedError(f"not asked, {self._why_given_up}")
            deliver([(item, unasked) for item in waiting])

    async def _serve_waiting(self) -> None:
        """Runs once for each item, and finds none if an earlier run took that item along."""
        async with self._places:
            taken = _taken(self._waiting, self.system.limits.batch_size)
            batch = [(item, promise) for item, promise in taken if not promise.cancelled()]
            found: Sequence[SystemReply | Exception]
            try:
                found = await self._answer([item for item, _ in batch]) if batch else []
            except Exception as error:
                found = [error] * len(batch)
        for (_, promise), reply in zip(batch, found, strict=True):
            if promise.cancelled():
                continue
            if isinstance(reply, Exception):
                promise.set_exception(reply)
            else:
                promise.set_result(reply)

    async def _answer(self, batch: list[Item]) -> Sequence[ReplyOrFailure]:
        try:
            found = await self._with_retries(batch)
        except ReplyFailedError as failure:
            return [failure] * len(batch)
        for reply in found:
            if isinstance(reply, SystemReply):
                self._require_same_model(reply.served_by)
        return found

    async def _with_retries(self, batch: list[Item]) -> Sequence[ReplyOrFailure]:
        """All tries and the pauses between them share one deadline. Waiting for a turn is free."""
        limits = self.system.limits
        seconds_left, retries = limits.timeout_seconds or float("inf"), 0
        while True:
            await self._wait_for_turn()
            began = time.monotonic()
            try:
                async with asyncio.timeout(limits.timeout_seconds and seconds_left):
                    return await self.system.answer(batch)
            except TimeoutError:
                cause = f"no reply within timeout_seconds ({limits.timeout_seconds:g} s)"
                raise ReplyFailedError(cause) from None
            except PassingError as error:
                pause = error.pause or _back_off(retries)
                seconds_left -= time.monotonic() - began + pause
                if retries == limits.retries or seconds_left <= 0:
                    raise
            await asyncio.sleep(pause)
            retries += 1

    async def _wait_for_turn(self) -> None:
        """Requests are spread evenly, as providers apply a minute's limit to its seconds too."""
        if rate := self.system.limits.requests_per_minute:
            async with self._pacing:
                await asyncio.sleep(self._next_start - time.monotonic())
                self._next_start = time.monotonic() + 60 / rate

    def _count_misses(self, found: Iterable[ReplyOrFailure]) -> None:
        if not (most := self.system.limits.misses_to_give_up):
            return
        for reply in found:
            if isinstance(reply, HopelessError):
                self._why_given_up = "as no request can succeed"
            elif isinstance(reply, SystemReply) and not reply.fault:
                self._has_answered, self._misses_in_a_row = True, 0
            # A system that has shown that it can answer may stay silent on hard items.
            elif isinstance(reply, ReplyFailedError) or not self._has_answered:
                self._misses_in_a_row += 1
        if self._misses_in_a_row >= most:
            self._why_given_up = f"after {most} failures in a row"

    def _require_same_model(self, served_by: str | None) -> None:
        self._served_by = self._served_by or served_by
        if served_by not in (None, self._served_by) and not self.system.limits.several_models:
            raise OtherModelError(
                f"The server of {self.system.settings['model']!r} now reports the model "
                f"{served_by!r:.100}, and earlier replies are from {self._served_by!r:.100}. They "
                "are not mixed. Serve that model again, or give this one a name of its own. If "
                "the server routes among models by design, set several_models = true."
            )


def run_together(jobs: Sequence[Callable[[], Coroutine[Any, Any, None]]]) -> None:
    """Run the jobs at once, until all have ended, one has failed or Ctrl-C comes.

    Their event loop has a thread of its own, since in a notebook this one runs a loop already.
    """
    stopped = threading.Event()

    async def run() -> None:
        running = {asyncio.create_task(job()) for job in jobs}
        while running and not stopped.is_set():
            done, running = await asyncio.wait(running, timeout=_SECONDS_TO_NOTICE_A_STOP)
            for task in done:
                task.result()

    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(asyncio.run, run()).result()
        finally:
            stopped.set()


def _taken(waiting: deque[Any], most: int) -> list[Any]:
    return [waiting.popleft() for _ in range(min(most, len(waiting)))]


def _characters(item: Item) -> int:
    return sum(map(len, (*item.context.history, *item.context.persona)))


def _back_off(retries: int) -> float:
    return min(_FIRST_PAUSE_SECONDS * 2**retries, _LONGEST_PAUSE_SECONDS) * random.uniform(0.75, 1)
