"""One record of a replies file, or of `decode --output`, as rows."""

import hashlib
import json
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from jaxdial.conversation.dialogues import Context, is_silence, reworded
from jaxdial.conversation.text import SILENCE
from jaxdial.conversation.thoughts import split_thoughts
from jaxdial.dialogues.messages import Message, from_messages, is_from_assistant, said_in, trimmed
from jaxdial.dialogues.records import (
    PERSONA_BESIDE_A_REPLY,
    REASONING,
    persona_texts,
    spells_messages,
    with_persona,
)
from jaxdial.replies.candidate_files import CANDIDATES
from jaxdial.replies.reply_columns import (
    EPISODE,
    INSTRUCTION,
    ITEM,
    REFERENCE,
    REPLY,
    SYSTEM,
    context_field,
    require_one_reply,
)
from jaxdial.replies.reply_sets import Item, Row, SystemReply
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.support.formats import VERSION_KEY
from jaxdial.tables.columns import Field, FieldFinder, field_named, folded
from jaxdial.tables.values import MalformedError, is_blank, located, text_of, unpacked

log = logging.getLogger(__name__)

Record = dict[Any, Any]

_LONGEST_NAME = 100
# A sentence, or a text that begins as instructions do. A name such as "GPT 3.5" is neither.
_INSTRUCTION = re.compile(
    r".*\s.*[^\W\d_][.!?:]|.*[。！？]|(\S+\s+){9}.*|(you( are|'re| will| must| should)|be|act as"
    r"|answer|reply|respond|always|never|please|do not|don't|speak|talk|write|translate) .*",
    re.IGNORECASE,
)
_VERSION = field_named(VERSION_KEY)
_DETAILS = {name: field_named(name) for name in SystemReply._fields} | {"reasoning": REASONING}


class RecordReader:
    """Reads the records of one file. Many rows have one item, which is parsed once and shared.

    Args:
        source: What messages call the file.
        is_table: Whether its cells can hold nothing but text.
    """

    def __init__(self, source: str, is_table: bool = False) -> None:
        self.fields = FieldFinder(source)
        self._is_table = is_table
        self._items: dict[bytes, Item] = {}
        self._skipped: Counter[str] = Counter()

    def row(self, record: Any, place: str) -> Row:
        """The record as a row, whose system is empty if the record has no such column."""
        with located(place):
            reply, context = self._reply(record, self.context(record))
            item = self.item(record, context, PERSONA_BESIDE_A_REPLY, REFERENCE)
            return Row(place, self._system(record), item, reply)

    def context(self, record: Any) -> list[Message]:
        """The record's prompt, turns or messages, as messages that are yet to be checked."""
        if not isinstance(record, dict):
            raise MalformedError(
                'is not a row. Expected an object such as {"system": ..., "prompt": ..., '
                '"reply": ...}'
            )
        field = context_field(tuple(record))
        if not (keys := self.fields.keys(record, field)):
            raise _lacking(record, '"prompt" or "messages"')
        if not (filled := [key for key in keys if not is_blank(record[key])]):
            raise MalformedError("has an empty prompt. Complete or remove it")
        if field is INSTRUCTION:
            text = "\n\n".join(trimmed(text_of(record[key], key)) for key in filled)
            return [{"role": "user", "content": text}]
        self._require_no_printed_list(record, filled[0])
        return _messages(record[filled[0]], str(filled[0]))

    def item(
        self, record: Record, context: list[Message], persona: Field, reference: Field
    ) -> Item:
        """The item with `context`, and with what else `record` says of it."""
        name, episode = (self.fields.value(record, field) for field in (ITEM, EPISODE))
        about = persona_texts(record, persona, self.fields)
        references = self._references(record, reference)
        key = hashlib.sha256(ascii((context, name, episode, about, references)).encode()).digest()
        if key not in self._items:
            self._items[key] = Item(
                "" if name is None else text_of(name, "item").strip(),
                self._checked(context, about),
                references,
                None if episode is None else text_of(episode, "episode").strip(),
            )
        return self._items[key]

    def log(self) -> None:
        """Say which columns were taken, and what the contexts held that is not text."""
        self.fields.log()
        for kind, count in (+self._skipped).items():
            log.warning(
                "%s: %s left out of the contexts: %s", self.fields.source, kind, f"{count:,}"
            )

    def _checked(self, messages: list[Message], persona: list[str]) -> Context:
        dialogue = with_persona(from_messages(messages, self._skipped), persona)
        if dialogue.turns and not dialogue.ends_with_prompt:
            raise MalformedError(
                "its messages end with an assistant message that is not its reply. End them with "
                'the user\'s, and put a recorded reply under "reference"'
            )
        return plain_context(dialogue.turns, dialogue.persona)

    def _reply(self, record: Record, context: list[Message]) -> tuple[SystemReply, list[Message]]:
        """The reply, which is empty where it is null, and the context without it."""
        closing, written = None, None
        if is_from_assistant(context[-1]):
            closing = said_in(context[-1], "assistant", len(context))
        if keys := self.fields.keys(record, REPLY):
            if not self._is_ours(record):
                require_one_reply(tuple(record), keys[0])
            value = record[keys[0]]
            is_null = is_blank(value) and not isinstance(value, str)
            written = "" if is_null else text_of(value, keys[0])
            text, reasoning = split_thoughts(written)
        elif closing:
            text, reasoning = closing.text, closing.reasoning
        else:
            raise _lacking(record, '"reply"')
        if closing and closing.text.strip() == text.strip():
            context = context[:-1] or [{"role": "user", "content": SILENCE}]
        reply = self._with_details(text, reasoning, record)
        return reply if written in (None, text) else reply._replace(as_read=written), context

    def _with_details(self, text: str, thoughts: str, record: Record) -> SystemReply:
        def given(name: str) -> Any:
            return self.fields.value(record, _DETAILS[name])

        def words(name: str) -> str | None:
            return text_of(value, name) if isinstance(value := given(name), str) else None

        reply = SystemReply(
            text,
            _candidates(given("candidates")),
            _is_true(given("truncated")),
            words("signature"),
            reasoning=thoughts or words("reasoning"),
            fault="the reply holds only thoughts" if thoughts and not text else None,
        )
        # In other tools' files, columns of these names may mean anything.
        if not self._is_ours(record):
            return reply
        return reply._replace(
            log_prob=_stored(given("log_prob"), "log_prob", int | float),
            served_by=words("served_by"),
            usage=_stored(given("usage"), "usage", dict),
            dropped_turns=int(_stored(given("dropped_turns"), "dropped_turns", int | float) or 0),
            message_cut=_is_true(given("message_cut")),
            fault=words("fault") or reply.fault,
        )

    def _system(self, record: Record) -> str:
        if not (keys := self.fields.keys(record, SYSTEM)):
            return ""
        key = keys[0]
        if is_blank(record[key]):
            raise MalformedError(f'has an empty "{key}". Name the system that replied')
        name = text_of(record[key], key).strip()
        may_instruct = folded(key) == "system" and not self._is_ours(record)
        if (
            len(name) > _LONGEST_NAME
            or "\n" in name
            or (may_instruct and _INSTRUCTION.fullmatch(name))
        ):
            raise MalformedError(
                f'"{key}" holds {name[:40]!r}, which reads as a system message. If it is one, call '
                'the column "system_prompt". If it names the system that replied, in one line of '
                f'at most {_LONGEST_NAME} characters, call it "model"'
            )
        return name

    def _references(self, record: Record, field: Field) -> tuple[str, ...]:
        for key in self.fields.keys(record, field):
            if not is_blank(value := record[key]):
                self._require_no_printed_list(record, key)
                return _references(unpacked(value, key) if folded(key) == "references" else value)
        return ()

    def _require_no_printed_list(self, record: Record, key: Any) -> None:
        """In a table, a list that pandas has printed would pass for one text."""
        if self._is_table and not self._is_ours(record):
            unpacked(record[key], key)

    def _is_ours(self, record: Record) -> bool:
        return self.fields.value(record, _VERSION) is not None


def _lacking(record: Record, column: str) -> MalformedError:
    return MalformedError(
        f"has no {column}. It has {listed(map(str, record), 12)}. Add or rename a column"
    )


def plain_context(history: Sequence[str], persona: Iterable[str]) -> Context:
    """A context with one spelling of silence, and with a turn to reply to."""
    turns = plain_turns(history)
    return Context(turns if len(turns) % 2 else (SILENCE, *turns), tuple(persona))


def plain_turns(turns: Iterable[str]) -> tuple[str, ...]:
    """The turns, trimmed and with one spelling of silence."""

    def plain(text: str) -> str:
        return SILENCE if is_silence(text) else trimmed(text)

    return tuple(reworded(turn, plain) for turn in turns)


def _messages(value: Any, key: str) -> list[Message]:
    # A prompt's text may well look like a list.
    holds_a_list = folded(key) in ("messages", "conversations", "history") or spells_messages(value)
    found = unpacked(value, key) if holds_a_list else value
    if _is_list_of(found, dict):
        return list(found)
    if _is_list_of(found, str):
        roles = ("assistant", "user") if len(found) % 2 == 0 else ("user", "assistant")
        return [{"role": roles[n % 2], "content": turn} for n, turn in enumerate(found)]
    if folded(key) in ("messages", "conversations"):
        raise MalformedError(f'"{key}" must be a list of objects with a "role" and a "content"')
    return [{"role": "user", "content": text_of(value, key)}]


def _is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "1", "1.0", "yes")


def _stored(value: Any, name: str, kind: Any) -> Any:
    """A number or an object that jaxdial wrote, which in CSV is spelt as JSON."""
    with suppress(ValueError):
        found = json.loads(value) if isinstance(value, str) else value
        if found is None or isinstance(found, kind):
            return found
    raise MalformedError(f'"{name}" is not as jaxdial wrote it. Restore it, or leave it empty')


def _candidates(value: Any) -> tuple[dict[str, Any], ...]:
    found = [] if value is None else unpacked(value, "candidates")
    if not isinstance(found, list):
        raise MalformedError('"candidates" must be a list of texts, or of objects with a "text"')
    candidates = []
    for one in found:
        given = one if isinstance(one, dict) else {"text": one}
        scores = {str(name): score for name, score in given.items() if _is_score(score)}
        scores.pop("text", None)
        candidates.append({"text": _answer(given.get("text"), "candidates")} | scores)
    return tuple(candidates)


def _is_score(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _references(value: Any) -> tuple[str, ...]:
    parts = value if isinstance(value, list) else [value]
    texts = (trimmed(_answer(part, "reference")) for part in parts if not is_blank(part))
    return tuple(dict.fromkeys(filter(None, texts)))


def _answer(value: Any, name: str) -> str:
    return split_thoughts(text_of(value, name)).answer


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


def searched_reply(record: Record, signature: str) -> SystemReply:
    """A search's `text` and `candidates` as a reply, which is empty if it found none."""
    candidates = _candidates(record["candidates"])
    text, reasoning = split_thoughts(text_of(record["text"], "text"))
    truncated = any(one.get("truncated") for one in candidates if one["text"] == text)
    fault = None if candidates else "no reply meets the search settings"
    return SystemReply(
        text, candidates, truncated, signature, reasoning=reasoning or None, fault=fault
    )
