"""A running study, whose browsers wait for news. It lives on one event loop."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Mapping

from jaxdial.study.config import StudyConfig
from jaxdial.study.web.lobby import Lobby
from jaxdial.study.web.task import View

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_WAITING_POLL_SECONDS, _WORKING_POLL_SECONDS, _LOBBY_POLL_SECONDS = 1, 3, 15


class LiveStudy:
    """Tells each browser what to show, as soon as that changes. A `key` is a visit's id."""

    def __init__(self, config: StudyConfig, lobby: Lobby) -> None:
        self.config, self.lobby = config, lobby
        self.stopping = False

    def describe(self) -> View:
        """The texts and rules that are the same for every annotator."""
        return {
            **self.config.model_dump(include={"task", "title", "instructions", "consent"}),
            "id_parameters": self.config.crowd.id_parameters,
            **self.lobby.task.describe(),
        }

    async def next_state(self, key: str, known_version: str, link: Mapping[str, str]) -> View:
        """Hold the request until there is something new to show, or for a while.

        `link` holds the parameters of the address that the browser opened.
        """
        state = self._state(key, link)
        if state["version"] == known_version and not self.stopping:
            await self.lobby.presence.wait_for_news(key, _poll_seconds(state))
            state = self._state(key, link)
        return state

    def acted(self, key: str) -> View:
        """After a browser's action: tell whoever it concerns, and return its state."""
        if visit := self.lobby.visit(key):
            self.lobby.acted(visit)
        return self._state(key, {})

    def stop(self) -> None:
        """Answer all held requests, so that the server can end."""
        self.stopping = True
        self.lobby.presence.wake_all()

    async def expire_idle_forever(self) -> None:
        """Keep freeing the places that nobody attends to."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            try:
                self.lobby.task.expire()
            except Exception as error:
                log.warning("Idle places could not be freed: %s", error)

    def _state(self, key: str, link: Mapping[str, str]) -> View:
        view = self.lobby.view(key, link)
        if view["phase"] == "done":
            self.lobby.note_code_given(key)
        return view | {"version": hashlib.sha256(json.dumps(view).encode()).hexdigest()[:16]}


def _poll_seconds(state: View) -> float:
    """A browser that others depend on comes back soon, which shows that it is still there."""
    if state["phase"] == "waiting":
        return _WAITING_POLL_SECONDS
    in_lobby = state["phase"] in ("consent", "ready", "done") and not state.get("elsewhere")
    return _LOBBY_POLL_SECONDS if in_lobby else _WORKING_POLL_SECONDS
