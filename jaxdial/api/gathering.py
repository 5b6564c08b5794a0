"""Systems answering items, so that no reply is asked for twice.

Each reply is saved in a journal as it arrives, and in the end the output holds it with its
signature. A later run takes a reply from either, if its system, signature and context are equal.
"""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from jaxdial.replies.journal import Journal, Result, digest, lasting_journal
from jaxdial.replies.reply_files import read_replies
from jaxdial.replies.reply_sets import Item, ReplySet, SystemReply
from jaxdial.replies.writing import write_replies
from jaxdial.support.errors import JaxdialError
from jaxdial.support.progress import ProgressBar, progress_bar
from jaxdial.systems.answering import Answerer, Outcome, StoredAnswerer

log = logging.getLogger(__name__)

Failures = dict[str, dict[str, str]]  # the cause, by system and item

_SECONDS_TO_NOTICE_A_STOP = 0.1


class Gathered(NamedTuple):
    """The replies that there are, and why others failed."""

    replies: ReplySet
    failures: Failures


def gather(
    answerers: Mapping[str, Answerer],
    items: Sequence[Item],
    output: Path | None,
    overwrite: bool = False,
    resume: bool = False,
) -> Gathered:
    """Have each system answer each item that it has not answered before.

    Args:
        answerers: The systems, by name.
        items: What they answer.
        output: The replies file to write or to complete. Without one, nothing is kept.
        overwrite: Whether the replies in `output` are dropped.
        resume: Whether, in spite of `overwrite`, those of them that fit this run stay.
    """
    if output is None:
        return _Run(answerers, items, Journal()).finished()
    with lasting_journal(output) as journal:
        run = _Run(answerers, items, journal)
        if output.exists() and (resume or not overwrite):
            run.take_over(output, may_drop=overwrite)
        gathered = run.finished()
        if any(gathered.replies.replies.values()):
            write_replies(output, gathered.replies)
    return gathered


class _Run:
    def __init__(
        self, answerers: Mapping[str, Answerer], items: Sequence[Item], journal: Journal
    ) -> None:
        self._answerers, self._items, self._journal = answerers, items, journal
        self._found = ReplySet({item.id: item for item in items}, {name: {} for name in answerers})
        self._failures: Failures = {name: {} for name in answerers}
        self._repeats = Counter(item.digest for item in items)

    def take_over(self, output: Path, may_drop: bool) -> None:
        """Keep the replies of an earlier run. It is an error to lose any, unless `may_drop`."""
        try:
            earlier = read_replies(output)
        except JaxdialError:
            if may_drop:
                return
            raise JaxdialError(
                f"{output}: exists. Pass --overwrite to replace it, or another --output."
            ) from None
        for system, replies in earlier.replies.items():
            own = StoredAnswerer(earlier, system).replies_to(self._items)
            fitting = self._fitting(system, own)
            if len(fitting) < len(replies) and not may_drop:
                raise JaxdialError(
                    f"{output}: holds replies of {system!r} that this run would drop, as "
                    f"{self._why_unfit(system, len(own) < len(replies))}. Pass another --output, "
                    "or --overwrite --resume to replace only what does not fit, or --overwrite "
                    "to ask for everything again."
                )
            if fitting and self._answerers[system].signature:
                self._found.replies[system] |= fitting

    def _fitting(self, system: str, replies: dict[str, SystemReply]) -> dict[str, SystemReply]:
        answerer = self._answerers.get(system)
        if answerer is None:
            return {}
        if isinstance(answerer, StoredAnswerer):
            stored = answerer.replies_to(self._items)
            return {
                name: reply
                for name, reply in replies.items()
                # CSV does not keep the kind of line ending.
                if name in stored and stored[name].text.splitlines() == reply.text.splitlines()
            }
        return {name: one for name, one in replies.items() if one.signature == answerer.signature}

    def _why_unfit(self, system: str, has_other_items: bool) -> str:
        if system not in self._answerers:
            return "that is not one of its systems"
        if has_other_items:
            return "some are to other items"
        return "they were made under other settings, or come from another file"

    def finished(self) -> Gathered:
        """Ask for what is still missing."""
        self._recall()
        if kept := sum(map(len, self._found.replies.values())):
            log.info(f"resuming with {kept:,} replies that were made before")
        due = {
            system: [self._found.items[name] for name in missing]
            for system in self._answerers
            if (missing := self._found.missing(system))
        }
        total = sum(len(items) for name, items in due.items() if self._answerers[name].signature)
        with progress_bar("answering", total, "replies") as bar:
            _run_all([partial(self._answer, system, items, bar) for system, items in due.items()])
        return Gathered(self._found, {name: own for name, own in self._failures.items() if own})

    async def _answer(self, system: str, items: list[Item], bar: ProgressBar) -> None:
        await self._answerers[system].answer(items, partial(self._receive, system, bar))

    def _recall(self) -> None:
        recalled = 0
        for system in self._answerers:
            for item in self._items:
                if saved := self._journal.get(self._key(system, item)):
                    text, candidates, *rest = saved
                    self._found.replies[system][item.id] = SystemReply(
                        text, tuple(candidates), *rest
                    )
                    recalled += 1
        if others := self._journal.count_replies() - recalled:
            log.warning(
                f"{others:,} replies of an unfinished run are for other settings or items. They "
                "are not used, and are dropped when this run ends."
            )

    def _receive(self, system: str, bar: ProgressBar, outcomes: list[tuple[Item, Outcome]]) -> None:
        made = []
        for item, outcome in outcomes:
            if isinstance(outcome, SystemReply):
                self._found.replies[system][item.id] = outcome
                made.append(Result(self._key(system, item), outcome, 1))
            else:
                if not self._failures[system]:
                    log.warning("%s: a reply failed: %s", system, outcome)
                self._failures[system][item.id] = str(outcome)
        if self._answerers[system].signature:
            self._journal.save(made)
            bar.update(len(outcomes))

    def _key(self, system: str, item: Item) -> str:
        """The id counts only where it tells equal contexts apart, so items may be renumbered."""
        repeat = item.id if self._repeats[item.digest] > 1 else None
        return digest([system, self._answerers[system].signature, item.digest, repeat])


def _run_all(jobs: Sequence[Callable[[], Coroutine[Any, Any, None]]]) -> None:
    """Run the jobs at once, until one fails or Ctrl-C comes.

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
