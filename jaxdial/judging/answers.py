"""The answer in what a judge wrote. Whatever could mean two things has none."""

import json
import re
from typing import Any

from jaxdial.judging.prompts import spellings
from jaxdial.study.questions import Answer, Question

_LONGEST_OBJECT = 20_000
_KEY = re.compile(r'(?<!\\)"answer"\s*:', re.IGNORECASE)
_BARE = re.compile(r'(?:answer:)?[\s*"]*(-?\w+)[*".]*', re.IGNORECASE)


def read_answer(text: str, question: Question, rated: str, truncated: bool) -> Answer | None:
    """The answer to `question`, or None if `text` does not plainly give one that is possible.

    Args:
        text: What the judge wrote, without its thoughts. It must end in the only JSON object with
            an `answer`, or else be nothing but an answer.
        question: What was asked.
        rated: The text that was judged. An object that stands in it may have been copied.
        truncated: Whether `text` was cut off. A "1" could then be the beginning of "10".
    """
    if found := _closing_object(text):
        written, fields = found
        if _without_spaces(written) in _without_spaces(rated):
            return None
        values = [value for name, value in fields.items() if name.lower() == "answer"]
        return _possible(values[0], question) if values else None
    bare = _BARE.fullmatch(text.strip().lstrip("*"))
    return _possible(bare[1], question) if bare and question.options and not truncated else None


def _closing_object(text: str) -> tuple[str, dict[str, Any]] | None:
    """The object at the end of `text`, as written and as read. A code fence may follow it."""
    if len(_KEY.findall(text)) != 1:
        return None
    text = text.rstrip().removesuffix("```").rstrip()[-_LONGEST_OBJECT:]
    for start in re.finditer(r'\{\s*"', text):
        try:
            return text[start.start() :], json.loads(text[start.start() :], strict=False)
        except (ValueError, RecursionError):
            continue
    return None


def _possible(value: Any, question: Question) -> Answer | None:
    if question.kind == "text":
        return value.strip() if question.accepts(value) and value.strip() else None
    if isinstance(value, bool):
        return value if question.kind == "yes-no" else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int):
        return None
    by_text = {str(spelt).lower(): answer for spelt, answer in spellings(question).items()}
    return by_text.get(str(value).strip().lower())


def _without_spaces(text: str) -> str:
    return "".join(text.split())
