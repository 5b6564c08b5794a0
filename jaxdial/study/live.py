"""A running study: bots at work, and browsers waiting for news. It lives on one event loop."""

import asyncio
import hashlib
import json
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from jaxdial.study import views
from jaxdial.study.config import StudyConfig
from jaxdial.study.conversations import Conversation
from jaxdial.study.lobby import Lobby
from jaxdial.systems.bots import Bot, ReplyFailedError

log = logging.getLogger(__name__)

_LONGEST_POLL_SECONDS, _WAITING_POLL_SECONDS, _TICK_SECONDS = 20, 1, 0.5


class LiveStudy:
    """Sets the bots to work, and tells browsers of changes. A `key` is a visit's id."""

    def __init__(self, config: StudyConfig, lobby: Lobby, bots: Mapping[str, Bot]) -> None:
        self.config, self.lobby, self._bots = config, lobby, bots
        self.stopping = False
        self._replying: dict[str, asyncio.Task[None]] = {}
        self._failed: set[str] = set()
        self._news: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    def state(self, key: str) -> dict[str, Any]:
        """What this browser should show. Asking also sets off a reply that is due."""
        view = self._view(key)
        return view | {"version": hashlib.sha256(json.dumps(view).encode()).hexdigest()[:16]}

    async def next_state(self, key: str, known_version: str) -> dict[str, Any]:
        """Hold the request until there is something new to show, or for a while."""
        if (state := self.state(key))["version"] != known_version or self.stopping:
            return state
        news = self._news.setdefault(key, asyncio.Event())
        # A browser that waits for a partner comes back soon, which shows that it is still there.
        seconds = _WAITING_POLL_SECONDS if state["phase"] == "waiting" else _LONGEST_POLL_SECONDS
        with suppress(TimeoutError):
            await asyncio.wait_for(news.wait(), seconds)
        return self.state(key)

    def wake(self, key: str) -> None:
        """Answer this browser's held request now."""
        if news := self._news.pop(key, None):
            news.set()

    def acted(self, key: str) -> dict[str, Any]:
        """After a browser's action: tell it and its partner, and return its state."""
        self.wake(key)
        if (visit := self.lobby.visit(key)) and (seat := self.lobby.last_seat(visit)):
            self.announce(seat["conversation"])
        return self.state(key)

    def announce(self, conversation: str) -> None:
        """Wake the browsers of everyone in the conversation with this id."""
        for seat in self.lobby.conversations.get(conversation).seats:
            self.wake(seat["visit"])

    def retry(self, visit: str, conversation: str) -> None:
        """Let the bot try a failed reply again, if `visit` has a seat in the conversation."""
        self.lobby.conversations.get(conversation).seat_of(visit)
        self._failed.discard(conversation)

    def stop(self) -> None:
        """Answer all held requests, so that the server can end."""
        self.stopping = True
        for news in list(self._news.values()):
            news.set()

    async def expire_idle_forever(self) -> None:
        """Keep ending the conversations that nobody attends to."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            try:
                for conversation in self.lobby.conversations.expire_idle():
                    self.announce(conversation)
            except Exception as error:
                log.warning("Idle conversations could not be ended: %s", error)

    def _view(self, key: str) -> dict[str, Any]:
        if not (visit := self.lobby.visit(key)):
            return {"phase": "consent", "rated": 0}
        if self.lobby.end_overdue_wait(visit):
            return self._view(key)
        seat, rated = self.lobby.last_seat(visit), {"rated": self.lobby.rated(visit)}
        if not seat or seat["status"] != "open":
            return views.lobby_view(self.lobby, self.config, visit, seat) | rated
        conversation = self.lobby.conversations.get(seat["conversation"])
        failed = conversation.id in self._failed
        if conversation.awaits_bot and not failed and conversation.id not in self._replying:
            self._replying[conversation.id] = asyncio.create_task(self._reply(conversation))
        return views.conversation_view(conversation, seat["side"], failed) | rated

    async def _reply(self, conversation: Conversation) -> None:
        try:
            await self._write_reply(conversation)
        except Exception as error:
            self._failed.add(conversation.id)
            log.warning("%s failed to reply: %s", conversation.system, error)
            self.lobby.conversations.count_failure(conversation.id)
        finally:
            del self._replying[conversation.id]
            self.announce(conversation.id)

    async def _write_reply(self, conversation: Conversation) -> None:
        history, began = [message["text"] for message in conversation.messages], time.monotonic()
        persona = conversation.personas[conversation.side_to_write]
        text, details = await self._bots[conversation.system].reply(history, persona)
        if not text:
            raise ReplyFailedError("the reply was empty")
        seconds = time.monotonic() - began
        await asyncio.sleep(self.config.protocol.min_reply_seconds - seconds)
        if self.lobby.conversations.get(conversation.id).awaits_bot:
            details |= {"seconds": round(seconds, 3)}
            self.lobby.conversations.add_message(conversation.id, len(history), text, details)
