"""An annotator's way through any task: consent, one place at a time, and one completion."""

import json
import secrets
import sqlite3
import time
from collections.abc import Mapping

from jaxdial.study.config import StudyConfig
from jaxdial.study.refusals import RefusedError
from jaxdial.study.store import exclusions
from jaxdial.study.store.task_results import FAILED_CHECK
from jaxdial.study.store.values import is_paused
from jaxdial.study.web.links import read_link
from jaxdial.study.web.presence import Presence
from jaxdial.study.web.task import Task, View, Visit

_PAUSED = "This study is not taking new participants just now."
_FULL = "This study has no places left just now."
_NO_MORE = "There is no more work for you in this study."
_ENOUGH = "You have rated enough to finish. You can go on, but press Finish before you leave."
_IN_USE_ELSEWHERE = (
    "Your participant id is at work in another browser. Go on there, or close the study there, "
    "and this page will let you go on in about 20 seconds."
)
_LEFT_ELSEWHERE = (
    "You have unfinished work in another browser, and can complete it only there. "
    "If you go on here instead, it ends and does not count."
)


class Lobby:
    """Lets annotators in, and gives them the places of `task`. A `key` is a visit's id.

    An id is no password. Someone who knows another's id counts as that annotator, and so shares
    their place and their completion, but sees none of their work.
    """

    def __init__(
        self, database: sqlite3.Connection, config: StudyConfig, task: Task, presence: Presence
    ) -> None:
        self._database, self._config = database, config
        self.task, self.presence = task, presence

    def visit(self, key: str) -> Visit | None:
        """The visit whose id is `key`, if that browser has joined."""
        return self._database.execute("SELECT * FROM visits WHERE id = ?", [key]).fetchone()

    def join(self, key: str, parameters: Mapping[str, str]) -> None:
        """Record a browser's consent, with the `parameters` of the link that it opened."""
        if self.visit(key):
            return
        link = read_link(self._config.crowd, parameters)
        if is_paused(self._database) and not self._visits_of(link.annotator):
            raise RefusedError(409, self._turned_away(_PAUSED))
        annotator = link.annotator or f"anonymous-{secrets.token_hex(6)}"
        with self._database as database:
            database.execute(
                "INSERT INTO visits (id, annotator, consented_at, link) VALUES (?, ?, ?, ?)",
                [key, annotator, time.time(), json.dumps(link.others)],
            )

    def start(self, visit: Visit) -> None:
        """Give the annotator their next piece of work, in this browser."""
        if self.task.holds_place(visit):
            return
        if self._has_finished(visit) or not self._has_room(visit):
            raise RefusedError(409, _NO_MORE)
        self._move_here(visit)
        self.task.start(visit)

    def finish(self, visit: Visit) -> None:
        """Complete the study for this annotator, in all their browsers."""
        if self._has_finished(visit):
            return
        if self.task.holds_place(visit) or not self._may_finish(visit, self._has_room(visit)):
            raise RefusedError(409, "You have more to rate before you can finish.")
        self._move_here(visit)
        with self._database as database:
            query = "UPDATE visits SET finished_at = ? WHERE id = ?"
            database.execute(query, [time.time(), visit["id"]])

    def acted(self, visit: Visit) -> None:
        """Wake the browsers that see a change after a request of this one."""
        for own in self._visits_of(visit["annotator"]):
            self.presence.wake(own["id"])
        self.task.acted(visit)

    def note_code_given(self, key: str) -> None:
        """Record that this browser is sent the completion code, or the way back."""
        if self._config.crowd.completion_code or self._config.crowd.redirect_url:
            with self._database as database:
                query = "UPDATE visits SET code_given_at = ? WHERE id = ? AND code_given_at IS NULL"
                database.execute(query, [time.time(), key])

    def view(self, key: str, parameters: Mapping[str, str]) -> View:
        """What this browser should show. Its link's `parameters` matter until it has joined."""
        if not (visit := self.visit(key)):
            return {"phase": "consent", "rated": 0, "refusal": self._refusal(parameters)}
        rated = {"rated": self.task.rated(visit["annotator"])}
        if at_work := self.task.view(visit):
            return at_work | rated
        if self._has_finished(visit):
            way_back = self._config.crowd.model_dump(include={"completion_code", "redirect_url"})
            return {"phase": "done", "elsewhere": not visit["finished_at"]} | way_back | rated
        # Read again, since the task may just have ended a wait.
        return self._ready_view(self.visit(key) or visit) | rated

    def _refusal(self, parameters: Mapping[str, str]) -> str:
        """Why this link's owner need not read the consent form, if there is a reason."""
        try:
            link = read_link(self._config.crowd, parameters)
        except RefusedError as error:
            return str(error)
        if self._visits_of(link.annotator):
            return ""
        if is_paused(self._database):
            return self._turned_away(_PAUSED)
        return "" if self.task.has_room(None) else self._turned_away(_FULL)

    def _ready_view(self, visit: Visit) -> View:
        has_room, others = self._has_room(visit), self._at_work_elsewhere(visit)
        may_finish, in_use = self._may_finish(visit, has_room), self._any_here(others)
        advice = ""
        if in_use:
            advice = _IN_USE_ELSEWHERE
        elif others:
            advice = _LEFT_ELSEWHERE
        elif not has_room:
            advice = _NO_MORE if may_finish else self._turned_away(_FULL)
        elif may_finish:
            advice = _ENOUGH
        return {
            "phase": "ready",
            "notice": self.task.notice(visit),
            "advice": advice,
            "elsewhere": bool(others),
            "can_start": has_room and not in_use,
            "can_finish": may_finish and not in_use,
        }

    def _turned_away(self, reason: str) -> str:
        return f"{reason} {self._config.crowd.no_place_advice}".strip()

    def _visits_of(self, annotator: str | None) -> list[Visit]:
        query = "SELECT * FROM visits WHERE annotator = ?"
        return self._database.execute(query, [annotator]).fetchall()

    def _has_finished(self, visit: Visit) -> bool:
        return any(own["finished_at"] for own in self._visits_of(visit["annotator"]))

    def _has_room(self, visit: Visit) -> bool:
        """A place that the annotator holds in another browser can be traded for one here."""
        if reason := exclusions.reason_of(self._database, visit["annotator"]):
            # To stop at a failed check would give it away, and be a short cut to the code.
            least = self._config.protocol.min_per_annotator
            if reason != FAILED_CHECK or self.task.rated(visit["annotator"]) >= least:
                return False
        return bool(self._at_work_elsewhere(visit)) or self.task.has_room(visit["annotator"])

    def _may_finish(self, visit: Visit, has_room: bool) -> bool:
        """Whoever rated something and can get no further work has done their part."""
        rated = self.task.rated(visit["annotator"])
        stuck = not has_room or self.task.is_stalled(visit)
        return rated >= self._config.protocol.min_per_annotator or bool(rated and stuck)

    def _at_work_elsewhere(self, visit: Visit) -> list[Visit]:
        others = (own for own in self._visits_of(visit["annotator"]) if own["id"] != visit["id"])
        return [other for other in others if self.task.holds_place(other)]

    def _any_here(self, visits: list[Visit]) -> bool:
        return any(self.presence.is_here(visit["id"]) for visit in visits)

    def _move_here(self, visit: Visit) -> None:
        """Free what the annotator holds in browsers that have gone. An open one keeps its place."""
        others = self._at_work_elsewhere(visit)
        if self._any_here(others):
            raise RefusedError(409, _IN_USE_ELSEWHERE)
        for other in others:
            self.task.release(other)
