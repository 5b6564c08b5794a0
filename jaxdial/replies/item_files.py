"""The items that systems are to answer: prompts, the turns of dialogues, or a replies file's."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from jaxdial.conversation.dialogues import examples_of
from jaxdial.dialogues.dialogue_files import dialogues_in, evaluation_name
from jaxdial.dialogues.messages import MalformedError, is_from_assistant
from jaxdial.dialogues.parlai import PERSONA_LINE
from jaxdial.dialogues.reading import Reading
from jaxdial.dialogues.records import PERSONA_KEYS, shape_of
from jaxdial.replies.reply_columns import REFERENCE, REPLY, Field
from jaxdial.replies.reply_files import LAYOUT, refuse_workbook, rows_of
from jaxdial.replies.reply_records import (
    RecordReader,
    context_in,
    is_saved_turn,
    plain_context,
    turn_id,
)
from jaxdial.replies.reply_sets import Item, joined, require_one_context_per_id
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import NAME_THE_ENCODING, PathLike, content_suffix
from jaxdial.tables.record_files import (
    NUMBERED_LINE,
    Content,
    Group,
    filled,
    open_content,
    plain_name,
)

log = logging.getLogger(__name__)

Records = list[tuple[str, Any]]

# As in dialogue files, "system" is a system message here, and a recorded answer is the reference.
_PERSONA = Field(PERSONA_KEYS)
_REFERENCE = Field(REFERENCE.own, (*REFERENCE.others, *REPLY.others))
_ONLY_DIALOGUES = ("utterances", "turns", "dialog", "conversation")


def read_items(path: PathLike, encoding: str | None = None) -> list[Item]:
    """Read the contexts in a file. Equal ones are one item, unless the file gives each an id.

    Args:
        path: Prompts, as records or as the lines of a `.txt` file; any dialogue file, in which
            each recorded reply is an item's reference; or a replies file.
        encoding: That of the file, if it is not UTF-8.
    """
    refuse_workbook(path)
    content = open_content(path, encoding, NAME_THE_ENCODING, LAYOUT)
    records, lines = _evaluated_split(content.groups, path), list(filled(content.lines))
    if not records and not lines:
        raise JaxdialError(f"{path}: holds no prompts. Pass a file that does.")
    if lines and content_suffix(path) == ".txt" and not _is_parlai(lines[0][1]):
        log.info("%s: reading each of its %s lines as a prompt", path, f"{len(lines):,}")
        return _distinct(Item("", plain_context([line], ())) for _, line in lines)
    if records and _is_reply(records[0][1]):
        return list(joined(rows_of(records, str(path))[0]).items.values())
    if records and (prompts := _prompts(records, str(path))):
        return _distinct(prompts)
    content = Content([Group("", records)] if records else [], lines)
    return _distinct(_turns(content, path), by_id=False)


def _evaluated_split(groups: Iterable[Group], path: PathLike) -> Records:
    splits: dict[str, Records] = {}
    for name, records in groups:
        splits.setdefault(name, []).extend(records)
    return splits[evaluation_name(splits, str(path), "Name one of them valid.")] if splits else []


def _is_parlai(first_line: str) -> bool:
    numbered = NUMBERED_LINE.fullmatch(first_line)
    return bool(numbered and ("\t" in numbered[2] or PERSONA_LINE.fullmatch(numbered[2])))


def _is_reply(record: Any) -> bool:
    keys = map(plain_name, record) if isinstance(record, dict) else ()
    return is_saved_turn(record) or "reply" in keys


def _prompts(records: Records, source: str) -> list[Item] | None:
    """The records as items with their own ids and references, or None if they are dialogues."""
    reader, found = RecordReader(source), []
    for place, record in records:
        if shape_of(record) in _ONLY_DIALOGUES:
            return None
        try:
            columns = reader.columns(record)
            context, answer = context_in(record, columns), columns.value(record, _REFERENCE)
            is_message = isinstance(answer, list) and isinstance(answer[0], dict)
            if is_from_assistant(context[-1]) or is_message:
                return None
            found.append((place, reader.item(record, place, context, _PERSONA, _REFERENCE)))
        except MalformedError as error:
            raise JaxdialError(f"{place}: {error}.") from None
    reader.log_skipped()
    require_one_context_per_id(found)
    return [item for _, item in found]


def _turns(content: Content, path: PathLike) -> Iterable[Item]:
    for example in examples_of(dialogues_in(content, path, Reading(prompts="auto"))):
        yield Item(
            turn_id(example.episode, example.turn // 2),
            plain_context(example.history, example.persona),
            (example.reference,) if example.reference else (),
            str(example.episode),
        )


def _distinct(items: Iterable[Item], by_id: bool = True) -> list[Item]:
    """One item for each context, and with `by_id` for each of its ids, with all its references."""
    found: dict[tuple[str, str], Item] = {}
    for item in items:
        key = item.digest, item.id if by_id else ""
        first = found.get(key, item)
        references = tuple(dict.fromkeys((*first.references, *item.references)))
        found[key] = replace(first, id=first.id or item.digest, references=references)
    return list(found.values())
