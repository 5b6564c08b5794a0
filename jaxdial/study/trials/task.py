"""The work of answering questions about one reply, or about two."""

import json
import random
import sqlite3
import time
from collections.abc import Mapping
from typing import Any

from jaxdial.study.config import StudyConfig
from jaxdial.study.questions import checked_answers
from jaxdial.study.refusals import RefusedError
from jaxdial.study.store import exclusions
from jaxdial.study.store.pinned_questions import pin_questions
from jaxdial.study.store.values import set_value
from jaxdial.study.trials import checks, views
from jaxdial.study.trials.assignment import Assignment, Place
from jaxdial.study.trials.pins import WANTED, pin_replies
from jaxdial.study.trials.store import Trial, Trials, place_of, shown_in, systems_of
from jaxdial.study.trials.units import Unit, Units
from jaxdial.study.web.live import LiveStudy
from jaxdial.study.web.lobby import Lobby
from jaxdial.study.web.presence import Presence
from jaxdial.study.web.task import View, Visit


def trial_study(database: sqlite3.Connection, config: StudyConfig, units: Units) -> LiveStudy:
    """A study in which annotators rate `units`. What is about to be served is pinned first."""
    sample = units.sample(config.protocol.sample)
    with database:
        asks_otherwise = pin_questions(database, config)
        changed = pin_replies(database, units.replies)
        set_value(database, WANTED, [[group, len(items)] for group, items in sample.items()])
    trials, known_checks = Trials(database), {check.unit.id for check in config.checks}

    def is_outdated(trial: Trial) -> bool:
        if trial["item"] is None:
            return asks_otherwise or trial["unit"] not in known_checks
        return asks_otherwise or any(system in changed for system in systems_of(trial))

    trials.end(list(filter(is_outdated, trials.open())), "cut short", "changed")
    # The time that the server was down is nobody's idleness.
    trials.restart_clocks(trials.open())
    presence = Presence()
    task = TrialTask(database, config, units, presence)
    return LiveStudy(config, Lobby(database, config, task, presence))


class TrialTask:
    """A `Task` whose places are the ratings that units are to have.

    `key` is a trial's id, and `visit`, where it is a text, the id of the visit that asks.
    """

    def __init__(
        self, database: sqlite3.Connection, config: StudyConfig, units: Units, presence: Presence
    ) -> None:
        self._database, self._config, self._protocol = database, config, config.protocol
        self._units, self._presence, self._trials = units, presence, Trials(database)
        self._checks = {check.unit.id: check for check in config.checks}
        self._sample = units.sample(config.protocol.sample)
        self._assignments: dict[int | None, Assignment] = {}
        self._rng: random.Random = random.SystemRandom()

    def describe(self) -> View:
        # A small study must not promise more work than it has.
        units = sum(map(len, self._sample.values()))
        return {"min_conversations": min(self._protocol.min_per_annotator, units)}

    def rated(self, annotator: str) -> int:
        return self._trials.count_rated(annotator)

    def has_room(self, annotator: str | None) -> bool:
        if annotator and self.rated(annotator) >= self._protocol.max_per_annotator:
            return False
        return self._assignment(annotator).has_room(annotator)

    def holds_place(self, visit: Visit) -> bool:
        return self._trials.open_in(visit) is not None

    def is_stalled(self, visit: Visit) -> bool:
        return False

    def start(self, visit: Visit) -> None:
        """What an annotator left unanswered comes again, so that nobody picks what to rate."""
        annotator, assignment = visit["annotator"], self._assignment(visit["annotator"])
        last = self._trials.last_of(annotator)
        unit = self._unanswered(last) if last and last["status"] == "abandoned" else None
        if last and unit:
            swapped = bool(last["swapped"])
        else:
            unit = self._due_check(annotator) or self._unit(assignment.choose(annotator, self._rng))
            swapped = len(unit.replies) == 2 and self._rng.random() < 0.5
        self._trials.create(visit, unit, swapped)
        if unit.systems:
            assignment.take(Place(annotator, unit.item.id, unit.systems))

    def release(self, visit: Visit) -> None:
        if trial := self._trials.open_in(visit):
            self._abandon(trial, "moved")

    def view(self, visit: Visit) -> View | None:
        if not (trial := self._trials.open_in(visit)):
            return None
        return views.trial_view(self._config, trial, *shown_in(self._database, trial))

    def notice(self, visit: Visit) -> str:
        last = self._trials.last_of(visit["annotator"])
        return views.notice(last) if last and last["visit"] == visit["id"] else ""

    def acted(self, visit: Visit) -> None:
        """Nobody else sees a trial."""

    def expire(self) -> None:
        for trial in self._trials.open(time.time() - self._protocol.abandon_after_seconds):
            self._abandon(trial, "idle")
            self._presence.wake(trial["visit"])

    def answer(self, visit: str, key: str, given: Mapping[str, Any]) -> bool:
        """Store the answers to a trial, by the questions' names. A repetition changes nothing.

        Returns:
            Whether the next trial should follow at once. There is a pause when the annotator has
            done enough to finish.
        """
        trial = self._own(visit, key)
        answers = checked_answers(self._config.asked, given, self._config.replies_shown)
        if trial["answers"] and json.loads(trial["answers"]) == answers:
            return False
        if trial["status"] != "open":
            raise RefusedError(409, "This one is over, and cannot be answered again.")
        check = self._checks.get(trial["unit"])
        passed = check.is_passed(answers, trial["swapped"]) if check else None
        self._trials.rate(trial, answers, passed)
        return self.rated(trial["annotator"]) != self._protocol.min_per_annotator

    def stay(self, visit: str, key: str) -> None:
        """Note that the annotator is still at work, which puts off the end of an idle trial."""
        if (trial := self._own(visit, key))["status"] == "open":
            self._trials.restart_clocks([trial])

    def leave(self, visit: str, key: str) -> None:
        """Stop without answering, which frees the place."""
        if (trial := self._own(visit, key))["status"] == "open":
            self._abandon(trial, "left")

    def _own(self, visit: str, key: str) -> Trial:
        if not (trial := self._trials.of_visit(visit, key)):
            raise RefusedError(404, "You were shown no such thing.")
        return trial

    def _assignment(self, annotator: str | None) -> Assignment:
        """Read anew whenever somebody has been excluded, which another process may do."""
        if annotator and exclusions.reason_of(self._database, annotator):
            # Their work does not count, so it takes no place from the others.
            return Assignment(self._sample, 1, self._trials.places(annotator))
        (decision,) = self._database.execute("SELECT max(number) FROM exclusions").fetchone()
        if decision not in self._assignments:
            ratings, taken = self._protocol.ratings_per_item, self._trials.places()
            self._assignments = {decision: Assignment(self._sample, ratings, taken)}
        return self._assignments[decision]

    def _unit(self, place: Place) -> Unit:
        return self._units.unit(place.item, place.group)

    def _unanswered(self, trial: Trial) -> Unit | None:
        """The unit of an abandoned trial, if it is still wanted."""
        if check := self._checks.get(trial["unit"]):
            return check.unit
        place = place_of(trial)
        return self._unit(place) if self._assignment(place.annotator).is_free(place) else None

    def _due_check(self, annotator: str) -> Unit | None:
        """Nobody gets a check twice, as they would know it."""
        done = self._trials.checks_rated(annotator)
        unseen = [check for key, check in self._checks.items() if key not in done]
        every = self._protocol.check_every
        if unseen and checks.is_due(self.rated(annotator), len(done), every, self._rng):
            return self._rng.choice(unseen).unit
        return None

    def _abandon(self, trial: Trial, reason: str) -> None:
        assignment = self._assignment(trial["annotator"])
        self._trials.end([trial], "abandoned", reason)
        if trial["item"] is not None:
            assignment.free(place_of(trial))
