"""A study's task and questions in its database, where they are fixed once there are ratings."""

import json
import sqlite3
from collections.abc import Sequence

from jaxdial.study.config import CONFIG, StudyConfig
from jaxdial.study.questions import Question, directions
from jaxdial.study.store.values import TASK, get_value, set_value
from jaxdial.support.errors import JaxdialError
from jaxdial.tables.unwanted import sounds_unwanted

_QUESTIONS, _DIRECTIONS = "questions", "lower_is_better"
_ANY_RATING = " UNION ALL ".join(
    f"SELECT 1 FROM {work} WHERE status = 'rated'" for work in ("seats", "trials")
)


def pinned_questions(database: sqlite3.Connection) -> list[Question]:
    """The `[[questions]]` that the study was last served with."""
    return [Question.model_validate(one) for one in get_value(database, _QUESTIONS, [])]


def pinned_directions(database: sqlite3.Connection) -> dict[str, bool]:
    """The `directions` that the study was last served with."""
    return directions(pinned_questions(database)) | get_value(database, _DIRECTIONS, {})


def pin_questions(database: sqlite3.Connection, config: StudyConfig) -> bool:
    """Record the task and the `[[questions]]` that are about to be served. The caller commits.

    Returns:
        Whether annotators will be asked anything else than before.

    Raises:
        JaxdialError: If so, and the study has ratings. Or if a new question needs a direction.
    """
    has_changed = check_questions(database, config)
    _require_directions(config.questions, pinned_questions(database))
    set_value(database, _DIRECTIONS, directions(config.asked))
    set_value(database, TASK, config.task)
    stored = [one.model_dump(mode="json", exclude_unset=True) for one in config.questions]
    set_value(database, _QUESTIONS, stored)
    return has_changed


def check_questions(database: sqlite3.Connection, config: StudyConfig) -> bool:
    """Return and raise as `pin_questions` does, and record nothing."""
    task = get_value(database, TASK, "chat")
    change = _change(pinned_questions(database), config.questions)
    if task != config.task:
        change = f"The task was {task!r}, and is {config.task!r}"
    if change and database.execute(_ANY_RATING).fetchone():
        raise JaxdialError(
            f"The study has ratings, so what it asks is fixed. {change}. Restore it in {CONFIG}, "
            "or start a new study."
        )
    return change is not None


def _require_directions(questions: Sequence[Question], before: Sequence[Question]) -> None:
    """A question that has been served goes on without one, and its report asks instead."""
    settled = {*directions(questions), *(one.name for one in before)}
    for question in questions:
        if question.options and question.name not in settled and sounds_unwanted(question.name):
            raise JaxdialError(
                f"Is less of {question.name!r} better, or more? Give that question "
                f"lower_is_better = true or false in {CONFIG}."
            )


def _change(before: Sequence[Question], now: Sequence[Question]) -> str | None:
    """The first difference in what annotators see, apart from the order of the questions."""
    old, new = ({one.name: one.wording for one in questions} for questions in (before, now))
    for name, wording in old.items():
        if name not in new:
            return f"The question {name!r} is missing, which had {_as_toml(wording)}"
        for key, value in wording.items():
            if new[name].get(key) != value:
                return f"The question {name!r} had {_as_toml({key: value})}"
    return next((f"The question {name!r} is new" for name in new if name not in old), None)


def _as_toml(settings: dict[str, object]) -> str:
    pairs = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items())
    return ", ".join(pairs)
