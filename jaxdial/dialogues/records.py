"""The shapes that a dialogue has as a record of JSON, Parquet or CSV."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.conversation.text import SILENCE
from jaxdial.dialogues.messages import MalformedError, Message, from_messages, persona_lines
from jaxdial.dialogues.parlai import PERSONA_LINE
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.files import is_text
from jaxdial.support.formats import TRANSCRIPTS

Record = dict[str, Any]

PERSONA_KEYS = ("system", "system_prompt", "persona", "personality")
COMPLETION_KEYS = ("completion", "response", "reference")


def parse_record(record: Any, place: str, skipped: Counter[str]) -> list[Dialogue]:
    """Read one record, whose shape its keys tell.

    Args:
        record: What a line of JSON or a row holds.
        place: Names the record in errors.
        skipped: Counts what is left out, by its kind.

    Returns:
        Usually one dialogue. It may have no reply, and may end with the user's turn.
    """
    try:
        if shape := shape_of(record):
            if shape == "turns":
                record = TRANSCRIPTS.read(record, place)
            return _SHAPES[shape](record, shape, skipped)
        found = f", and it has {listed(record, 8)}" if isinstance(record, dict) and record else ""
        raise MalformedError(
            'is not a dialogue. Expected an object such as {"messages": [{"role": ..., '
            f'"content": ...}}]}}. It needs one of the keys {listed(_SHAPES, 8)}{found}'
        )
    except MalformedError as error:
        raise JaxdialError(f"{place}: {error}.") from None


def shape_of(record: Any) -> str | None:
    """The key that holds a record's dialogue, or None if it is no dialogue."""
    if not isinstance(record, dict):
        return None
    # Beside a prompt, "conversation" may well be an id.
    keys = (key for key in _SHAPES if record.get(key) is not None)
    return next(
        (key for key in keys if key != "conversation" or isinstance(record[key], list)), None
    )


def as_first_read(record: Any) -> Any:
    """A record without what the first release passed over: weights, types and other keys.

    A run that began then can only go on with the data that it had.
    """
    if shape_of(record) != "messages":
        return record
    messages = []
    with suppress(MalformedError):
        for message in _objects(record, "messages"):
            content = message.get("content")
            if isinstance(content, list):
                content = [part.get("text") if isinstance(part, dict) else part for part in content]
            messages.append({"role": message.get("role"), "content": content})
    return {"messages": messages}


def _from_chat(record: Record, key: str, skipped: Counter[str]) -> list[Dialogue]:
    return [_with_persona(from_messages(_objects(record, key), skipped), record)]


def _from_prompt(record: Record, key: str, skipped: Counter[str]) -> list[Dialogue]:
    """A prompt, with or without its completion. Either is a text or a list of messages."""
    if isinstance(record[key], list):
        messages = [message | {"weight": 0} for message in _objects(record, key)]
    else:
        messages = [{"role": "user", "content": _text(record, key)}]
    answer = next((name for name in COMPLETION_KEYS if record.get(name) not in (None, "")), None)
    if answer and isinstance(record[answer], list):
        messages += _objects(record, answer)
    elif answer:
        messages.append({"role": "assistant", "content": _text(record, answer)})
    elif record[key] == "":
        raise MalformedError("has an empty prompt. Complete or remove it")
    return [_with_persona(from_messages(messages, skipped), record)]


def _with_persona(dialogue: Dialogue, record: Record) -> Dialogue:
    """Put a persona or system prompt that stands beside the messages before their own."""
    lines: list[str] = []
    for key in PERSONA_KEYS:
        # In a file of replies, "system" names the one that replied.
        if record.get(key) is None or (key == "system" and "reply" in record):
            continue
        lines += [line for text in persona_texts(record, key) for line in persona_lines(text)]
    repeated = set(dialogue.persona)
    return replace(dialogue, persona=(*(x for x in lines if x not in repeated), *dialogue.persona))


def persona_texts(record: Record, key: str) -> list[str]:
    """The text under `key`, or the texts in a list of them or of `{"text": ...}` parts."""
    parts = record[key] if isinstance(record[key], list) else [record[key]]
    texts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not all(isinstance(text, str) and is_text(text) for text in texts):
        raise MalformedError(
            f'"{key}" is read as the persona, so it must be text. Mend or rename it'
        )
    return texts


def _from_transcript(record: Record, key: str, skipped: Counter[str]) -> list[Dialogue]:
    """The system's side of the paper's transcripts, or of ours. It may not have said anything."""
    persona = _texts(record, "system_persona") if record.get("system_persona") is not None else ()
    messages = [{"role": "system", "content": "\n".join(filter(None, persona))}]
    roles = {"annotator": "user", "system": "assistant"}
    for number, turn in enumerate(_objects(record, key) if record[key] else (), start=1):
        role = roles.get(str(turn.get("speaker")).strip().lower())
        if role is None or not isinstance(turn.get("text"), str):
            raise MalformedError(
                f'turn {number} needs a "text", and annotator or system as "speaker"'
            )
        if turn["text"].strip():
            messages.append({"role": role, "content": turn["text"]})
    return [from_messages(messages, skipped).answered()]


def _from_parlai_log(record: Record, key: str, skipped: Counter[str]) -> list[Dialogue]:
    """ParlAI's conversation logs, from the side of the second speaker."""
    exchanges = record[key]
    if not isinstance(exchanges, list):
        raise MalformedError(f'"{key}" must be a list of exchanges')
    acts = [act for one in exchanges for act in (one if isinstance(one, list) else [one])]
    context = record.get("context") or []
    if not isinstance(context, list) or not all(map(_is_act, [*context, *acts])):
        raise MalformedError(f'"{key}" and "context" must hold objects with an "id" and a "text"')
    context = context + [act for act in acts if act.get("id") == "context"]
    acts = [act for act in acts if act.get("id") != "context"]
    # In self-chat each side is told its own context, in the order in which they speak.
    told = context[1:] if len(context) == 2 else context
    persona, other_lines = _own_persona("\n".join(act["text"] for act in told))
    persona += other_lines
    messages: list[Message] = []
    for act, role in zip(acts, _speakers(acts), strict=True):
        text = act["text"]
        if role == "user":
            described, said = _own_persona(text)
            persona, text = persona + described, "\n".join(said)
        if text.strip() and (role == "user" or text.strip() != SILENCE):
            messages.append({"role": role, "content": text})
    messages.insert(0, {"role": "system", "content": "\n".join(persona)})
    return [from_messages(messages, skipped).answered()]


def _is_act(act: Any) -> bool:
    return isinstance(act, dict) and isinstance(act.get("text"), str)


def _own_persona(text: str) -> tuple[list[str], list[str]]:
    """The `your persona:` lines of a text, and the lines that are nobody's persona."""
    persona, others = [], []
    for line in text.splitlines():
        if not (described := PERSONA_LINE.fullmatch(line)):
            others.append(line)
        elif described[1].lower() == "your":
            persona.append(described[2].strip())
    return persona, others


def _speakers(acts: list[Record]) -> list[str]:
    """The role of each act: by its id, or in turn where both sides have the same."""
    ids = [str(act.get("id")) for act in acts]
    if len(set(ids)) > 2:
        raise MalformedError(f"has the speakers {listed(dict.fromkeys(ids))}. A dialogue has two")
    if len(set(ids)) == 2:
        return ["user" if name == ids[0] else "assistant" for name in ids]
    return ["assistant" if number % 2 else "user" for number in range(len(ids))]


def _from_utterances(record: Record, key: str, skipped: Counter[str]) -> list[Dialogue]:
    return list(_continued(_texts(record, "personality"), _objects(record, key)))


def _continued(persona: tuple[str, ...], utterances: list[Record]) -> Iterator[Dialogue]:
    """Each utterance repeats the history so far. One that does not begins another dialogue."""
    turns: list[str] = []
    context_only: frozenset[int] = frozenset()
    for utterance in utterances:
        *earlier, message = _texts(utterance, "history") or (SILENCE,)
        candidates = _texts(utterance, "candidates")
        if not candidates or not candidates[-1]:
            raise MalformedError('"candidates" must end with the true reply')
        # Histories are often cut to their last few turns.
        if not earlier or turns[-len(earlier) :] != earlier:
            if turns:
                yield Dialogue(persona, tuple(turns), context_only)
            turns = [SILENCE, *earlier] if len(earlier) % 2 else earlier
            context_only = frozenset(range(1, len(turns), 2))
        turns += [message, candidates[-1]]
    yield Dialogue(persona, tuple(turns), context_only)


def _objects(record: Record, key: str) -> list[Record]:
    items = record[key]
    # A cell of a table often holds its list as JSON.
    if isinstance(items, str):
        with suppress(ValueError, RecursionError):
            items = json.loads(items)
    if not isinstance(items, list) or not items or not all(isinstance(i, dict) for i in items):
        raise MalformedError(f'"{key}" must be a list of one or more objects')
    return items


def _text(record: Record, key: str) -> str:
    if not (isinstance(record[key], str) and is_text(record[key])):
        raise MalformedError(f'"{key}" must be a text, or a list of messages')
    return record[key]


def _texts(record: Record, key: str) -> tuple[str, ...]:
    items = record.get(key)
    if not isinstance(items, list) or not all(isinstance(i, str) and is_text(i) for i in items):
        raise MalformedError(f'"{key}" must be a list of texts')
    return tuple(item.strip() for item in items)


# By the key that marks each shape. Where a record has several, the first counts.
_SHAPES: dict[str, Callable[[Record, str, Counter[str]], list[Dialogue]]] = {
    "messages": _from_chat,
    "utterances": _from_utterances,
    "turns": _from_transcript,
    "conversations": _from_chat,
    "conversation": _from_chat,
    "dialog": _from_parlai_log,
    "prompt": _from_prompt,
}
