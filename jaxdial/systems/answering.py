"""Models, endpoints and files behind one interface: each answers many items."""

import asyncio
import json
import random
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

from jaxdial.conversation.dialogues import chat_messages
from jaxdial.replies.reply_files import read_replies
from jaxdial.replies.reply_sets import Item, ReplySet, SystemReply
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.systems.bots import BotReply, ReplyFailedError
from jaxdial.systems.config import EndpointSystem, PinnedEndpoint, StoredSystem
from jaxdial.systems.listing import Compared

Outcome = SystemReply | ReplyFailedError
Deliver = Callable[[list[tuple[Item, Outcome]]], None]

# A study's 30 s suit a line of chat. A long answer that is given up on has been paid for.
_TIMEOUT_SECONDS = 300
_FAILURES_TO_GIVE_UP = 12
_FAULTS_OF_THE_ITEM = (400, 413, 422)


class Answerer(Protocol):
    """A system that answers many items.

    Attributes:
        signature: One line with all that decides its replies, or None if they are only looked up.
    """

    signature: str | None

    async def answer(self, items: Sequence[Item], deliver: Deliver) -> None:
        """Pass each item's reply, or why there is none, to `deliver` as soon as it is known."""


class StoredAnswerer:
    """An `Answerer` with the replies of `system` in `stored`. It skips the items that it lacks."""

    def __init__(self, stored: ReplySet, system: str) -> None:
        self.signature: str | None = None
        self._stored, self._system = stored, system

    def replies_to(self, items: Sequence[Item]) -> dict[str, SystemReply]:
        """Those that it has, by the ids of `items`."""
        own = self._stored.replies[self._system]
        matches = self._stored.matching(items).items()
        return {name: own[stored] for name, stored in matches if stored in own}

    async def answer(self, items: Sequence[Item], deliver: Deliver) -> None:
        replies = self.replies_to(items)
        deliver([(item, replies[item.id]) for item in items if item.id in replies])


class EndpointAnswerer:
    """An `Answerer` that sends each context as it is, after any `prompt` that is set."""

    def __init__(self, system: EndpointSystem) -> None:
        from jaxdial.systems.endpoint import EndpointClient

        # The default prompt asks for small talk, which only a study's chats want.
        self._prompt = system.prompt if "prompt" in system.model_fields_set else ""
        if "timeout_seconds" not in system.model_fields_set:
            system = system.model_copy(update={"timeout_seconds": _TIMEOUT_SECONDS})
        self._client = EndpointClient(system)
        self._failures_in_a_row = 0
        # Without the defaults, a setting that a later release adds changes no signature.
        pinned = set(PinnedEndpoint.model_fields) - {"kind", "prompt"}
        settings = system.model_dump(include=pinned, exclude_defaults=True)
        settings |= {"prompt": self._prompt} if self._prompt else {}
        self.signature: str | None = f"endpoint:{json.dumps(settings, sort_keys=True)}"

    async def answer(self, items: Sequence[Item], deliver: Deliver) -> None:
        waiting = list(reversed(items))
        if len(waiting) > _FAILURES_TO_GIVE_UP:
            random.shuffle(waiting)  # or a run of items that always fail would bar the rest

        async def work() -> None:
            while waiting and self._failures_in_a_row < _FAILURES_TO_GIVE_UP:
                item = waiting.pop()
                deliver([(item, await self._ask(item))])

        await asyncio.gather(*(work() for _ in range(self._client.concurrency)))
        unasked = ReplyFailedError(f"not asked, after {_FAILURES_TO_GIVE_UP} failures in a row")
        deliver([(item, unasked) for item in waiting])

    async def _ask(self, item: Item) -> Outcome:
        history, persona = item.context
        messages = chat_messages(history, [self._prompt, *persona] if self._prompt else persona)
        try:
            reply = await self._client.ask(messages)
        except ReplyFailedError as error:
            self._failures_in_a_row += error.status not in _FAULTS_OF_THE_ITEM
            return error
        self._failures_in_a_row = 0
        return system_reply(reply, reply.details["truncated"], self.signature)


def system_reply(reply: BotReply, truncated: bool, signature: str | None) -> SystemReply:
    """What a replies file keeps of a bot's reply. A single candidate says nothing new."""
    candidates = tuple(
        {name: value for name, value in one.items() if name != "reasoning" and value is not None}
        for one in reply.details["candidates"]
    )
    return SystemReply(reply.text, candidates if len(candidates) > 1 else (), truncated, signature)


def load_answerers(
    systems: Iterable[Compared], folder: Path, encoding: str | None = None
) -> dict[str, Answerer]:
    """An answerer for each system, by name. Systems of one model share its weights.

    Args:
        systems: The systems.
        folder: What their paths are relative to.
        encoding: That of their replies files, if it is not UTF-8.
    """
    systems = list(systems)
    stored = cache(lambda path: read_replies(path, encoding))
    found: dict[str, Answerer] = {}
    # These come first, so that a missing key or file is reported before any model is loaded.
    for system in systems:
        if system.kind == "endpoint":
            found[system.name] = EndpointAnswerer(system)
        elif system.kind == "file":
            path = system.file(folder)
            found[system.name] = StoredAnswerer(stored(path), _chosen(system, stored(path), path))
    if models := [system for system in systems if system.kind == "model"]:
        from jaxdial.systems.model_answerer import model_answerers  # JAX takes seconds

        found |= model_answerers(models, folder)
    return {system.name: found[system.name] for system in systems}


def _chosen(system: StoredSystem, stored: ReplySet, path: Path) -> str:
    if system.system is None and len(stored.systems) == 1:
        return stored.systems[0]
    if (name := system.system or system.name) not in stored.replies:
        raise JaxdialError(
            f"{path}: has no system {name!r}, but {listed(stored.systems, 12)}. Choose one with "
            f'`system = "..."` in the table of {system.name!r}.'
        )
    return name
