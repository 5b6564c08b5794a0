"""Dialogues whose turns name their speakers, as a list in one record or with a row for each."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from jaxdial.dialogues.messages import ROLES
from jaxdial.support.errors import listed
from jaxdial.tables.columns import Field, FieldFinder, matching
from jaxdial.tables.json_files import Located
from jaxdial.tables.values import MalformedError, located, text_of

UTTERANCE = Field("utterance", ("utterance",), ("text", "message", "content"))
SPEAKER = Field(
    "speaker", ("role", "speaker"), ("speaker_id", "speaker_idx", "from", "sender", "author")
)
_DIALOGUE_ID = Field(
    "dialogue_id",
    ("dialogue_id",),
    ("dialog_id", "conversation_id", "conv_id", "chat_id", "session_id", "thread_id", "episode"),
)
_POSITION = Field(
    "turn", ("utterance_idx", "turn_index", "turn_idx", "turn_number", "turn_id", "turn")
)

_SIDES = {
    **ROLES,
    **dict.fromkeys(("apprentice", "customer", "seeker", "usr", "prompter"), "user"),
    **dict.fromkeys(("wizard", "agent", "supporter", "sys", "chatbot", "ai"), "assistant"),
}
_PARTNER = {"user": "assistant", "assistant": "user"}


def is_utterance(record: Any) -> bool:
    """Whether `record` is one turn of a dialogue that goes on in other rows."""
    if not isinstance(record, dict) or not matching(record, UTTERANCE.names):
        return False
    return bool(matching(record, (*UTTERANCE.own, *SPEAKER.names)))


def gathered(rows: Iterable[Located], source: str) -> Iterator[Located]:
    """Rows of utterances as a `dialog` record for each dialogue, at the place of its first row."""
    fields = FieldFinder(source)
    dialogues: dict[str, list[tuple[float, str, dict[str, str]]]] = {}
    for place, row in rows:
        with located(place):
            if not is_utterance(row):
                raise MalformedError("is no utterance, as the first row is. Mend or remove it")
            if (name := fields.value(row, _DIALOGUE_ID)) is None:
                raise MalformedError(
                    'is one utterance, and has no "dialogue_id" that says of which dialogue. '
                    "Add one"
                )
            position = _text(row, _POSITION, fields).strip()
            act = {
                "speaker": _text(row, SPEAKER, fields).strip(),
                # As EmpatheticDialogues spells it.
                "text": _text(row, UTTERANCE, fields).replace("_comma_", ","),
            }
            number = float(position) if re.fullmatch(r"\d+(\.\d+)?", position) else 0
            dialogues.setdefault(text_of(name, "dialogue_id").strip(), []).append(
                (number, place, act)
            )
    fields.log()
    for acts in dialogues.values():
        yield acts[0][1], {"dialog": [act for *_, act in sorted(acts, key=lambda one: one[0])]}


def _text(row: dict[str, Any], field: Field, fields: FieldFinder) -> str:
    value = fields.value(row, field)
    return "" if value is None else text_of(value, field.role)


class Sides:
    """Tells which speaker replies, in the dialogues of one source."""

    def __init__(self) -> None:
        self._openers: dict[frozenset[str], str] = {}

    def roles(self, speakers: list[str]) -> list[str]:
        """The role of each turn. Names such as "wizard" tell it, or else the second one replies."""
        if not any(speakers):
            return [("user", "assistant")[number % 2] for number in range(len(speakers))]
        # Wizard of Wikipedia puts the order of speaking before the name, as in "0_Wizard".
        names = {one: re.sub(r"^\d+_(?=\D)", "", one.strip().lower()) for one in speakers}
        known = {name: _SIDES.get(name) for name in names.values()}
        if known.get("system") and len(known) == 2 and "assistant" not in known.values():
            known["system"] = "assistant"
        talkers = [name for name, role in known.items() if role not in ("system", "tool")]
        if unknown := [name for name in talkers if not known[name]]:
            if len(talkers) > 2:
                raise MalformedError(f"has the speakers {listed(talkers)}. A dialogue has two")
            told = [role for name in talkers if (role := known[name])]
            known |= {unknown[0]: _PARTNER[told[0]]} if told else self._in_order(talkers)
        elif len(talkers) == 2 and known[talkers[0]] == known[talkers[1]]:
            known |= self._in_order(talkers)
        return [str(known[names[speaker]]) for speaker in speakers]

    def _in_order(self, names: list[str]) -> dict[str, str]:
        opener = self._openers.setdefault(frozenset(names), names[0])
        # Numbers and letters, as in "A" or "worker 7", tell people apart and name no sides.
        if opener != names[0] and all(len(one) > 1 and not re.search(r"\d", one) for one in names):
            raise MalformedError(
                f"is opened by {names[0]!r}, and an earlier dialogue by {opener!r}, so it is not "
                'known which of them gives the replies. Call that one "assistant"'
            )
        return dict(zip(names, ("user", "assistant"), strict=False))
