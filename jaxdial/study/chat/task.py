"""The task of chatting with a hidden partner and rating them, with the bots at work."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Mapping

from jaxdial.dialogues.personas import Persona
from jaxdial.study.chat.bots import askers_of, details_of, next_turn
from jaxdial.study.chat.conversations import Conversation, Conversations
from jaxdial.study.chat.failures import record_failure
from jaxdial.study.chat.pairing import Pairing
from jaxdial.study.chat.spelling import settle_spelling
from jaxdial.study.config import StudyConfig
from jaxdial.study.web import views
from jaxdial.study.web.live import LiveStudy
from jaxdial.study.web.lobby import Lobby
from jaxdial.study.web.presence import Presence
from jaxdial.study.web.task import View, Visit
from jaxdial.support.errors import JaxdialError
from jaxdial.systems.system import ReplyFailedError, System

log = logging.getLogger(__name__)


def chat_study(
    database: sqlite3.Connection,
    config: StudyConfig,
    personas: list[Persona],
    bots: Mapping[str, System],
) -> LiveStudy:
    """A study in which annotators chat with `bots`, by name, or with each other."""
    presence = Presence()
    task = ChatTask(database, config, personas, bots, presence)
    return LiveStudy(config, Lobby(database, config, task, presence))


class ChatTask:
    """A `Task` whose places are the seats of conversations."""

    def __init__(
        self,
        database: sqlite3.Connection,
        config: StudyConfig,
        personas: list[Persona],
        bots: Mapping[str, System],
        presence: Presence,
    ) -> None:
        self._database, self._config, self._presence = database, config, presence
        self._askers = askers_of(bots, database)
        respells = settle_spelling(config, bots, database)
        self.conversations = Conversations(database, config, respells)
        self._pairing = Pairing(database, config, personas, self.conversations, presence)
        self._replying: dict[str, asyncio.Task[None]] = {}
        self._failed: set[str] = set()

    def describe(self) -> View:
        return views.rules_view(self._config)

    def rated(self, annotator: str) -> int:
        """Without those that they left early, or leaving would be a short cut to the code."""
        query = (
            "SELECT count(*) FROM seats WHERE annotator = ? AND status = 'rated' AND reason IS NULL"
        )
        return self._database.execute(query, [annotator]).fetchone()[0]

    def has_room(self, annotator: str | None) -> bool:
        return bool(self._pairing.options(annotator))

    def holds_place(self, visit: Visit) -> bool:
        return bool(visit["waiting_until"] or self._open_seat(visit))

    def is_stalled(self, visit: Visit) -> bool:
        return bool(visit["found_nobody"])

    def start(self, visit: Visit) -> None:
        self._pairing.start(visit)

    def release(self, visit: Visit) -> None:
        self._pairing.stop_waiting(visit)
        if seat := self._open_seat(visit):
            self.conversations.abandon(visit["id"], seat["conversation"], "moved")
            self._announce(seat["conversation"])

    def view(self, visit: Visit) -> View | None:
        """Asking also sets off a reply that is due."""
        if self._pairing.goes_on_waiting(visit):
            return {"phase": "waiting"}
        if not (seat := self._open_seat(visit)):
            return None
        conversation = self.conversations.get(seat["conversation"])
        failed = conversation.id in self._failed
        if conversation.awaits_bot and not failed and conversation.id not in self._replying:
            self._replying[conversation.id] = asyncio.create_task(self._reply(conversation))
        limit = self.conversations.time_limit(conversation.closed)
        return views.conversation_view(conversation, seat, limit, failed)

    def notice(self, visit: Visit) -> str:
        if visit["found_nobody"]:
            return "No partner is free just now. Try again soon."
        seat = self.last_seat(visit)
        return views.seat_notice(seat) if seat else ""

    def acted(self, visit: Visit) -> None:
        if seat := self.last_seat(visit):
            self._announce(seat["conversation"])

    def expire(self) -> None:
        for conversation in self.conversations.expire(self._presence):
            self._announce(conversation)

    def last_seat(self, visit: Visit) -> sqlite3.Row | None:
        """The visit's seat in its latest conversation, if it has had one."""
        query = "SELECT * FROM seats WHERE visit = ? ORDER BY number DESC LIMIT 1"
        return self._database.execute(query, [visit["id"]]).fetchone()

    def retry(self, visit: str, conversation: str) -> None:
        """Let the bot try a failed reply again, if `visit` has a seat in the conversation."""
        self.conversations.get(conversation).seat_of(visit)
        if conversation in self._failed:
            self._failed.remove(conversation)
            self.conversations.restart_clock(conversation)

    def _open_seat(self, visit: Visit) -> sqlite3.Row | None:
        seat = self.last_seat(visit)
        return seat if seat and seat["status"] == "open" else None

    def _announce(self, conversation: str) -> None:
        for seat in self.conversations.get(conversation).seats:
            self._presence.wake(seat["visit"])

    async def _reply(self, conversation: Conversation) -> None:
        try:
            await self._write_reply(conversation)
        except Exception as error:
            is_worded = isinstance(error, ReplyFailedError | JaxdialError)
            cause = str(error) if is_worded else _named(error)
            self._failed.add(conversation.id)
            log.warning("%s failed to reply: %s", conversation.system, cause)
            record_failure(self._database, conversation.id, cause)
        finally:
            del self._replying[conversation.id]
            self._announce(conversation.id)

    async def _write_reply(self, conversation: Conversation) -> None:
        history, began = [message["text"] for message in conversation.messages], time.monotonic()
        persona = conversation.personas[conversation.side_to_write]
        reply = await next_turn(self._askers[conversation.system], history, persona)
        seconds = time.monotonic() - began
        await asyncio.sleep(self._config.protocol.min_reply_seconds - seconds)
        if self.conversations.get(conversation.id).awaits_bot:
            details = details_of(reply) | {"seconds": round(seconds, 3)}
            self.conversations.add_message(conversation.id, len(history), reply.text, details)


def _named(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
