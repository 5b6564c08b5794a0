"""The JSON shapes of a dialogue: `messages`, TransferTransfo's `utterances`, and `turns`."""

from collections.abc import Iterator
from typing import Any

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.conversation.text import SILENCE
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import is_text

SHAPES = (
    '{"messages": [{"role": ..., "content": ...}]}, '
    '{"turns": [{"speaker": ..., "text": ...}]} or '
    '{"personality": [...], "utterances": [{"history": [...], "candidates": [...]}]}'
)


class _MalformedError(Exception):
    """What is wrong with a record, before its place is known."""


def parse_record(record: Any, place: str) -> list[Dialogue]:
    """The dialogues in one record: usually one. `place` names the record in errors."""
    try:
        if isinstance(record, dict) and record.get("messages") is not None:
            dialogues = [_from_messages(_objects(record, "messages"))]
        elif isinstance(record, dict) and record.get("utterances") is not None:
            persona = _texts(record, "personality")
            dialogues = list(_from_utterances(persona, _objects(record, "utterances")))
        elif isinstance(record, dict) and record.get("turns") is not None:
            dialogues = _from_transcript(record)
        else:
            raise _MalformedError(f"is not a dialogue. Expected {SHAPES}")
    except _MalformedError as error:
        raise JaxdialError(f"{place}: {error}.") from None
    return dialogues


def _from_messages(messages: list[dict[str, Any]]) -> Dialogue:
    persona: list[str] = []
    turns: list[list[str]] = [[]]
    for number, message in enumerate(messages, start=1):
        role = str(message.get("role")).strip().lower()
        if role not in ("system", "developer", "user", "assistant"):
            raise _MalformedError(
                f"message {number} has the role {role[:40]!r}. Use system, user or assistant"
            )
        content = _content(message.get("content"), number)
        if role in ("system", "developer"):
            persona += filter(None, map(str.strip, content.splitlines()))
            continue
        if role == "assistant" and not content:
            raise _MalformedError(f"message {number} is an empty reply. Complete or remove it")
        # Several messages in a row from one side make one turn.
        last_role = "user" if len(turns) % 2 else "assistant"
        if role != last_role:
            turns.append([])
        turns[-1].append(content)
    if len(turns) < 2:
        raise _MalformedError("has no assistant message. Add a reply, or remove the dialogue")
    answered = turns[: len(turns) // 2 * 2]
    return Dialogue(tuple(persona), tuple(" ".join(turn).strip() or SILENCE for turn in answered))


def _from_transcript(record: dict[str, Any]) -> list[Dialogue]:
    """The system's side of the paper's transcripts, or of ours. It may not have said anything."""
    persona = _texts(record, "system_persona") if record.get("system_persona") is not None else ()
    messages = [{"role": "system", "content": "\n".join(persona)}]
    for number, turn in enumerate(_objects(record, "turns") if record["turns"] else (), start=1):
        role = {"annotator": "user", "system": "assistant"}.get(
            str(turn.get("speaker")).strip().lower()
        )
        if role is None or not isinstance(turn.get("text"), str):
            raise _MalformedError(
                f'turn {number} needs a "text", and annotator or system as "speaker"'
            )
        if turn["text"].strip():
            messages.append({"role": role, "content": turn["text"]})
    replied = any(message["role"] == "assistant" for message in messages)
    return [_from_messages(messages)] if replied else []


def _content(content: Any, number: int) -> str:
    """A message's text, which chat APIs also give as a list of `{"text": ...}` parts."""
    parts = content if isinstance(content, list) else [content]
    texts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not all(isinstance(text, str) and is_text(text) for text in texts):
        raise _MalformedError(f'the "content" of message {number} must be text')
    return " ".join(texts).strip()


def _from_utterances(
    persona: tuple[str, ...], utterances: list[dict[str, Any]]
) -> Iterator[Dialogue]:
    """Each utterance repeats the history so far. One that does not begins another dialogue."""
    turns: list[str] = []
    given = 0
    for utterance in utterances:
        *earlier, message = _texts(utterance, "history") or (SILENCE,)
        candidates = _texts(utterance, "candidates")
        if not candidates or not candidates[-1]:
            raise _MalformedError('"candidates" must end with the true reply')
        # Histories are often cut to their last few turns.
        if not earlier or turns[-len(earlier) :] != earlier:
            if turns:
                yield Dialogue(persona, tuple(turns), given)
            turns = [SILENCE, *earlier] if len(earlier) % 2 else earlier
            given = len(turns)
        turns += [message, candidates[-1]]
    yield Dialogue(persona, tuple(turns), given)


def _objects(record: dict[str, Any], key: str) -> list[dict[str, Any]]:
    items = record[key]
    if not isinstance(items, list) or not items or not all(isinstance(i, dict) for i in items):
        raise _MalformedError(f'"{key}" must be a list of one or more objects')
    return items


def _texts(record: dict[str, Any], key: str) -> tuple[str, ...]:
    items = record.get(key)
    if not isinstance(items, list) or not all(isinstance(i, str) and is_text(i) for i in items):
        raise _MalformedError(f'"{key}" must be a list of texts')
    return tuple(item.strip() for item in items)
