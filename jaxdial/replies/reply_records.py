"""One record of a replies file, or of `decode --output`, as rows."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from jaxdial.conversation.dialogues import Context, is_silence
from jaxdial.conversation.text import SILENCE
from jaxdial.dialogues.messages import MalformedError, is_from_assistant
from jaxdial.dialogues.records import parse_record
from jaxdial.replies.reply_columns import (
    CONTEXT,
    EPISODE,
    ITEM,
    PERSONA,
    REFERENCE,
    REPLY,
    SYSTEM,
    Columns,
    Field,
    is_blank,
    text_of,
    unpacked,
)
from jaxdial.replies.reply_sets import Item, Row, SystemReply
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import is_text
from jaxdial.support.formats import RecordFormat
from jaxdial.tables.record_files import plain_name

log = logging.getLogger(__name__)

Record = dict[Any, Any]

# Of the files of `decode --output`, which `api/candidates.py` writes.
CANDIDATES = RecordFormat(upgrades={})

_LONGEST_NAME = 100
_SYSTEM_PROMPT = re.compile(r"you(?: are|'re) ", re.IGNORECASE)
_CANDIDATES, _TRUNCATED = Field(("candidates",)), Field(("truncated",))
_SIGNATURE = Field(("signature",))


class RecordReader:
    """Reads the records of one file, which messages call `source`.

    Many rows have the same item, so each is parsed once, and shared.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._columns: dict[tuple[Any, ...], Columns] = {}
        self._items: dict[str, Item] = {}
        self._skipped: Counter[str] = Counter()

    def columns(self, record: Any) -> Columns:
        """Where the fields of `record` are."""
        if not isinstance(record, dict):
            raise MalformedError(
                'is not a row. Expected an object such as {"system": ..., "prompt": ..., '
                '"reply": ...}'
            )
        keys = tuple(record)
        if keys not in self._columns:
            self._columns[keys] = Columns(keys, self._source)
        return self._columns[keys]

    def row(self, record: Any, place: str) -> Row:
        """The record as a row, whose system is empty if the record has no such column."""
        try:
            columns = self.columns(record)
            context = context_in(record, columns)
            text, context = _reply_in(record, columns, context)
            item = self.item(record, place, context, PERSONA, REFERENCE)
            reply = None if text is None else _with_details(text, record, columns)
            return Row(place, _system_in(record, columns), item, reply)
        except MalformedError as error:
            raise JaxdialError(f"{place}: {error}.") from None

    def item(
        self, record: Record, place: str, context: Any, persona: Field, reference: Field
    ) -> Item:
        """The item with `context`, and with what else `record` says of it."""
        columns = self.columns(record)
        values = [columns.value(record, field) for field in (ITEM, EPISODE, persona, reference)]
        key = repr((context, values))
        if key not in self._items:
            name, episode, lines, references = values
            if "references" in map(plain_name, columns.keys_of(reference)):
                references = _list_or_cell(references, record.get("reference"))
            self._items[key] = Item(
                "" if name is None else text_of(name, "item").strip(),
                self._context(context, _list_or_cell(lines), place),
                _references(references),
                None if episode is None else text_of(episode, "episode").strip(),
            )
        return self._items[key]

    def log_skipped(self) -> None:
        """Say what the contexts held that is not text."""
        for kind, count in self._skipped.items():
            log.warning("%s: %s left out of the contexts: %s", self._source, kind, f"{count:,}")

    def _context(self, messages: list[Any], persona: Any, place: str) -> Context:
        record = {"messages": messages, "persona": persona}
        (dialogue,) = parse_record(record, place, self._skipped)
        if dialogue.turns and not dialogue.ends_with_prompt:
            raise MalformedError(
                "its messages end with an assistant message that is not its reply. End them with "
                'the user\'s, and put a recorded reply under "reference"'
            )
        return plain_context(dialogue.turns, dialogue.persona)


def plain_context(history: Sequence[str], persona: Iterable[str]) -> Context:
    """A context with one spelling of silence, and with a turn to reply to."""
    turns = [SILENCE if is_silence(turn) else turn.strip() for turn in history]
    return Context(tuple(turns if len(turns) % 2 else [SILENCE, *turns]), tuple(persona))


def context_in(record: Record, columns: Columns) -> list[Any]:
    """The record's prompt, turns or messages, as messages that are yet to be checked."""
    keys = columns.keys_of(CONTEXT)
    filled = [key for key in keys if not is_blank(record[key])]
    if not keys:
        raise MalformedError(
            f'has no "prompt" or "messages". It has {columns.names}. Add or rename a column'
        )
    if not filled:
        raise MalformedError("has an empty prompt. Complete or remove it")
    if [*map(plain_name, filled)] == ["instruction", "input"]:
        text = "\n\n".join(text_of(record[key], key).strip() for key in filled)
        return [{"role": "user", "content": text}]
    return _messages(record[filled[0]], str(filled[0]))


def _messages(value: Any, key: str) -> list[Any]:
    found = unpacked(value)
    if _is_list_of(found, dict) and (found is value or {"role", "from"} & found[0].keys()):
        return found
    # A prompt's text may well look like a list.
    is_turns = found is value or plain_name(key) in ("messages", "history")
    if is_turns and _is_list_of(found, str):
        roles = ("assistant", "user") if len(found) % 2 == 0 else ("user", "assistant")
        return [{"role": roles[n % 2], "content": turn} for n, turn in enumerate(found)]
    if plain_name(key) in ("messages", "conversations"):
        raise MalformedError(f'"{key}" must be a list of objects with a "role" and a "content"')
    return [{"role": "user", "content": text_of(value, key)}]


def _reply_in(record: Record, columns: Columns, context: list[Any]) -> tuple[str | None, list[Any]]:
    """The reply, or None where it is null, and the context without it."""
    last = context[-1]
    closing = last.get("content", last.get("value")) if is_from_assistant(last) else None
    earlier = context[:-1] or [{"role": "user", "content": SILENCE}]
    if not (keys := columns.keys_of(REPLY)):
        if closing is None:
            raise MalformedError(
                f'has no "reply". It has {columns.names}. Each row holds one reply of one system, '
                "so add or rename a column"
            )
        return text_of(closing, "content"), earlier
    value = record[keys[0]]
    if not isinstance(value, str) and is_blank(value):
        return None, context
    text = text_of(value, keys[0])
    is_repeated = isinstance(closing, str) and closing.strip() == text.strip()
    return text, earlier if is_repeated else context


def _system_in(record: Record, columns: Columns) -> str:
    if not (keys := columns.keys_of(SYSTEM)):
        return ""
    if is_blank(record[keys[0]]):
        raise MalformedError(f'has an empty "{keys[0]}". Name the system that replied')
    name = text_of(record[keys[0]], keys[0]).strip()
    if len(name) > _LONGEST_NAME or "\n" in name or _SYSTEM_PROMPT.match(name):
        raise MalformedError(
            f'"{keys[0]}" must name the system that replied, in one line of at most '
            f'{_LONGEST_NAME} characters. If it is a system message, rename it to "system_prompt"'
        )
    return name


def _with_details(text: str, record: Record, columns: Columns) -> SystemReply:
    signature = columns.value(record, _SIGNATURE)
    return SystemReply(
        text,
        _candidates(columns.value(record, _CANDIDATES)),
        str(columns.value(record, _TRUNCATED)).strip().lower() in ("true", "1", "1.0", "yes"),
        signature if isinstance(signature, str) and is_text(signature) else None,
    )


def _candidates(value: Any) -> tuple[dict[str, Any], ...]:
    found = [] if value is None else unpacked(value)
    if not isinstance(found, list):
        raise MalformedError('"candidates" must be a list of texts, or of objects with a "text"')
    candidates = []
    for one in found:
        given = one if isinstance(one, dict) else {"text": one}
        scores = {str(name): score for name, score in given.items() if _is_score(score)}
        scores.pop("text", None)
        candidates.append({"text": text_of(given.get("text"), "candidates")} | scores)
    return tuple(candidates)


def _is_score(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _references(value: Any) -> tuple[str, ...]:
    parts = value if isinstance(value, list) else [value]
    texts = (text_of(part, "reference").strip() for part in parts if not is_blank(part))
    return tuple(dict.fromkeys(texts))


def _list_or_cell(value: Any, single: Any = None) -> Any:
    """The list of texts that a cell spells, unless it is the cell `single`, which holds a text."""
    found = unpacked(value)
    return found if value is not single and _is_list_of(found, str) else value


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, kind) for x in value)


def is_saved_turn(record: Any) -> bool:
    """Whether `record` is a line of `decode --output`."""
    return isinstance(record, dict) and {"strategies", "history"} <= record.keys()


def candidate_rows(record: Record, place: str) -> list[Row]:
    """A line of `decode --output`, as a row for each strategy."""
    try:
        saved = CANDIDATES.read(record, place)
        history = [text_of(turn, "history") for turn in saved["history"]]
        persona = [text_of(line, "persona") for line in saved["persona"]]
        item = Item(
            turn_id(saved["episode"], saved["turn"]),
            plain_context(history, persona),
            _references(saved["reference"]),
            str(saved["episode"]),
        )
        signature = text_of(saved["signature"], "signature")
        return [
            Row(place, text_of(name, "strategies"), item, searched_reply(reply, signature))
            for name, reply in saved["strategies"].items()
        ]
    except (KeyError, TypeError, AttributeError, MalformedError):
        raise JaxdialError(
            f"{place}: is not a turn's candidates as `decode --output` writes them. Restore it."
        ) from None


def turn_id(episode: int, turn: int) -> str:
    """The id of the item that is reply number `turn` of a dialogue. Both count from 0."""
    return f"{episode}/{turn}"


def searched_reply(record: Record, signature: str) -> SystemReply | None:
    """A search's `text` and `candidates` as a reply, or None if it found none."""
    candidates = _candidates(record["candidates"])
    text = text_of(record["text"], "text")
    truncated = any(one.get("truncated") for one in candidates if one["text"] == text)
    return SystemReply(text, candidates, truncated, signature) if candidates else None
