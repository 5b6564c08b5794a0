"""Characters to play: a small set written for jaxdial, a user's list, or a dialogue file's."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.dialogues.dialogue_files import dialogues_in
from jaxdial.dialogues.messages import MalformedError
from jaxdial.dialogues.parlai import PERSONA_LINE
from jaxdial.dialogues.reading import Reading
from jaxdial.dialogues.records import PERSONA_KEYS, persona_texts, shape_of
from jaxdial.support.errors import JaxdialError
from jaxdial.tables.record_files import NUMBERED_LINE, Content, Group, filled, open_content

Persona = tuple[str, ...]

_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


def read_personas(path: Path | None, encoding: str | None = None) -> list[Persona]:
    """Read the different personas in a file.

    Args:
        path: A list of personas, as text, JSON or a table, or any dialogue file. None gives
            the personas that come with jaxdial.
        encoding: That of the file, if it is not UTF-8.

    Returns:
        Two or more personas, each as its lines, in the file's order.
    """
    path = path or Path(__file__).with_suffix(".txt")
    content = open_content(path, encoding, "Save the file as UTF-8.")
    groups = [Group(split, list(records)) for split, records in content.groups]
    lines = list(content.lines)
    records = (record for group in groups for _, record in group.records)
    if any(map(shape_of, records)) or _is_parlai_text(lines):
        dialogues = dialogues_in(Content(groups, lines), path, Reading(prompts="auto"))
        return personas_of(dialogues, str(path))
    return _different(_in_records(groups) or _in_text(lines), str(path))


def personas_of(dialogues: Iterable[Dialogue], source: str) -> list[Persona]:
    """The different personas of `dialogues`. Fewer than two are an error that names `source`."""
    return _different((dialogue.persona for dialogue in dialogues), source)


def _different(personas: Iterable[Iterable[str]], source: str) -> list[Persona]:
    trimmed = (tuple(filter(None, map(str.strip, lines))) for lines in personas)
    # Corpora repeat a persona with its lines in another order.
    found = {frozenset(persona): persona for persona in trimmed if persona}
    if len(found) < 2:
        raise JaxdialError(
            f"{source}: needs at least two different personas, and has {len(found)}."
        )
    return list(found.values())


def _is_parlai_text(lines: list[tuple[int, str]]) -> bool:
    numbered = (NUMBERED_LINE.fullmatch(line) for _, line in lines)
    return any(match and "\t" in match[2].strip() for match in numbered)


def _in_text(lines: list[tuple[int, str]]) -> list[list[str]]:
    """Personas with empty lines between them or with ParlAI's numbers, or else one on each line."""
    blocks: list[list[str]] = []
    previous = -1
    for number, line in filled(lines):
        numbered = NUMBERED_LINE.fullmatch(line)
        described = PERSONA_LINE.fullmatch(numbered[2] if numbered else line)
        begins = int(numbered[1]) == 1 if numbered and described else number > previous + 1
        if begins or not blocks:
            blocks.append([])
        if not described:
            blocks[-1].append(_BULLET.sub("", line))
        elif described[1].lower() == "your":
            blocks[-1].append(described[2])
        previous = number
    return [[line] for line in blocks[0]] if len(blocks) == 1 else blocks


def _in_records(groups: list[Group]) -> list[list[str]]:
    personas = []
    for group in groups:
        found = [one for place, record in group.records for one in _in_record(record, place)]
        # In JSON Lines, a line with a list of texts is one persona.
        if len(groups) > 1 and not group.split:
            found = [[line for persona in found for line in persona]]
        personas += found
    return personas


def _in_record(record: Any, place: str) -> list[list[str]]:
    """The personas in a text, a list of texts, or an object that holds one or a list of them."""
    if not isinstance(record, dict):
        record = {"persona": record}
    if isinstance(record.get("personas"), list):
        return [one for inner in record["personas"] for one in _in_record(inner, place)]
    try:
        texts = [
            text
            for key in PERSONA_KEYS
            if record.get(key) is not None
            for text in persona_texts(record, key)
        ]
    except MalformedError:
        texts = []
    if not texts:
        raise JaxdialError(
            f'{place}: is neither a dialogue nor a persona. Write a text, or {{"persona": [...]}}.'
        )
    return [[line for text in texts for line in text.splitlines()]]
