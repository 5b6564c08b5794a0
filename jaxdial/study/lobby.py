"""An annotator between conversations: joining, getting a partner, and finishing."""

import random
import secrets
import sqlite3
import time
from collections.abc import Mapping

from jaxdial.corpus.personas import Persona
from jaxdial.study.assignment import count_seen, least_met, least_seen, systems_with_room
from jaxdial.study.config import StudyConfig
from jaxdial.study.conversations import Conversations, RefusedError

_LONGEST_ID = 128
_GONE_AFTER_SECONDS = 6


class Lobby:
    """Seats annotators with partners. A `visit` is the row of one browser of one annotator."""

    def __init__(
        self, database: sqlite3.Connection, config: StudyConfig, personas: list[Persona]
    ) -> None:
        self._database, self._config, self._personas = database, config, personas
        self._rng = random.Random()
        self._last_heard: dict[str, float] = {}
        self.conversations = Conversations(database, config)

    def visit(self, key: str) -> sqlite3.Row | None:
        """The visit whose id is `key`, if that browser has joined."""
        return self._database.execute("SELECT * FROM visits WHERE id = ?", [key]).fetchone()

    def last_seat(self, visit: sqlite3.Row) -> sqlite3.Row | None:
        """The visit's seat in its latest conversation, if it has had one."""
        query = "SELECT * FROM seats WHERE visit = ? ORDER BY number DESC LIMIT 1"
        return self._database.execute(query, [visit["id"]]).fetchone()

    def rated(self, visit: sqlite3.Row) -> int:
        """How many conversations this annotator has rated, in any browser."""
        query = "SELECT count(*) FROM seats WHERE annotator = ? AND status = 'rated'"
        return self._database.execute(query, [visit["annotator"]]).fetchone()[0]

    def join(self, key: str, link: Mapping[str, str]) -> None:
        """Record a browser's consent. `link` holds the parameters of the address that it opened.

        Someone who knows another's id counts as that annotator, but sees none of their chats.
        """
        with self._database as database:
            database.execute(
                "INSERT OR IGNORE INTO visits (id, annotator, consented_at) VALUES (?, ?, ?)",
                [key, self._annotator_in(link), time.time()],
            )

    def _annotator_in(self, link: Mapping[str, str]) -> str:
        crowd = self._config.crowd
        given = {parameter.casefold(): value.strip() for parameter, value in link.items()}
        ids = [given.get(parameter.casefold()) for parameter in crowd.id_parameters]
        name = next(filter(None, ids), "")
        if not name and not crowd.require_id:
            return f"anonymous-{secrets.token_hex(6)}"
        # A link whose placeholder was never filled in would make everyone one annotator.
        if not name or len(name) > _LONGEST_ID or not name.isprintable() or "{" in name:
            raise RefusedError(
                422, "This link lacks your participant id. Use the one you were given."
            )
        return name

    def options(self, visit: sqlite3.Row) -> list[str]:
        """The names of the systems that this annotator may still meet."""
        return systems_with_room(self._config, count_seen(self._database, visit["annotator"]))

    def start(self, visit: sqlite3.Row) -> None:
        """Seat the annotator with the next system, or let them wait for a human partner."""
        if self._busy(visit):
            return
        if visit["finished_at"] or not (options := self.options(visit)):
            raise RefusedError(409, "There are no more conversations for you.")
        human, seen = self._config.human, count_seen(self._database, visit["annotator"])
        with self._database:
            if (
                human
                and human in least_met(options, seen)
                and (other := self._someone_waiting(visit))
            ):
                self._seat(human, [visit, other])
            elif (system := least_seen(options, seen, self._rng)) != human:
                self._seat(system, [visit, None])
            else:
                # With a fixed wait, any shorter one would mean a human partner.
                wait = self._rng.uniform(0.25, 1) * self._config.protocol.pairing_wait_seconds
                self._set_waiting(visit, time.time() + wait)
                self._last_heard[visit["id"]] = time.time()

    def end_overdue_wait(self, visit: sqlite3.Row) -> bool:
        """Let a bot stand in if nobody has come in time. Returns whether that ended a wait."""
        if not visit["waiting_until"]:
            return False
        if visit["waiting_until"] > time.time():
            self._last_heard[visit["id"]] = time.time()
            return False
        seen = count_seen(self._database, visit["annotator"])
        bots = [name for name in self.options(visit) if name != self._config.human]
        with self._database:
            if bots:
                self._seat(least_seen(bots, seen, self._rng), [visit, None])
            else:
                self._set_waiting(visit, None, found_nobody=True)
        return True

    def may_finish(self, visit: sqlite3.Row) -> bool:
        """Whoever rated something and can get no further partner has done their part."""
        rated, stuck = self.rated(visit), visit["found_nobody"] or not self.options(visit)
        return rated >= self._config.protocol.min_per_annotator or bool(rated and stuck)

    def finish(self, visit: sqlite3.Row) -> None:
        """End the visit, which shows the completion code."""
        if visit["finished_at"]:
            return
        if self._busy(visit) or not self.may_finish(visit):
            raise RefusedError(409, "You have conversations left to rate.")
        with self._database as database:
            query = "UPDATE visits SET finished_at = ? WHERE id = ?"
            database.execute(query, [time.time(), visit["id"]])

    def _busy(self, visit: sqlite3.Row) -> bool:
        seat = self.last_seat(visit)
        return bool(visit["waiting_until"] or (seat and seat["status"] == "open"))

    def _someone_waiting(self, visit: sqlite3.Row) -> sqlite3.Row | None:
        waiting = self._database.execute(
            "SELECT * FROM visits WHERE waiting_until > ? AND annotator != ? "
            "ORDER BY waiting_until",
            [time.time(), visit["annotator"]],
        ).fetchall()
        recently = time.time() - _GONE_AFTER_SECONDS
        present = (other for other in waiting if self._last_heard.get(other["id"], 0) > recently)
        return next((other for other in present if self._config.human in self.options(other)), None)

    def _seat(self, system: str, visits: list[sqlite3.Row | None]) -> None:
        # Of two people one must open, so where there are human partners, bots open as often.
        if self._config.human:
            self._rng.shuffle(visits)
        length = self._rng.choice(self._config.protocol.min_exchanges)
        self.conversations.create(system, visits, self._rng.sample(self._personas, 2), length)
        for visit in filter(None, visits):
            self._set_waiting(visit, None)

    def _set_waiting(
        self, visit: sqlite3.Row, until: float | None, found_nobody: bool = False
    ) -> None:
        query = "UPDATE visits SET waiting_until = ?, found_nobody = ? WHERE id = ?"
        self._database.execute(query, [until, found_nobody, visit["id"]])
