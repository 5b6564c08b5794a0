"""The columns of a replies file, under the names that other tools give them."""

import ast
import json
import logging
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from jaxdial.dialogues.messages import MalformedError
from jaxdial.support.errors import listed
from jaxdial.support.files import is_text
from jaxdial.tables.record_files import plain_name

log = logging.getLogger(__name__)


class Field(NamedTuple):
    """Of the `own` names the first that is filled counts. Without them, one of the `others`."""

    own: tuple[str, ...]
    others: tuple[str, ...] = ()


REPLY = Field(
    ("reply",),
    (
        *("response", "output", "completion", "answer", "generation", "prediction"),
        *("hypothesis", "generated_text", "model_output", "model_response", "model_answer"),
    ),
)
CONTEXT = Field(
    ("messages", "prompt"),
    ("instruction", "question", "input", "query", "context", "history", "conversations"),
)
SYSTEM = Field(("system",), ("model", "model_name", "model_id", "system_name", "generator"))
REFERENCE = Field(
    ("references", "reference"),
    ("target", "gold", "ground_truth", "expected", "expected_output", "reference_answer", "ideal"),
)
ITEM = Field(("item", "item_id", "prompt_id", "question_id", "id"))
EPISODE = Field(("episode", "conversation_id", "dialogue_id"))
PERSONA = Field(("system_prompt", "persona", "personality"))

KNOWN_NAMES = tuple(
    name
    for kind in Field._fields
    for field in (REPLY, CONTEXT, SYSTEM, REFERENCE, ITEM)
    for name in getattr(field, kind)
)


class Columns:
    """Finds the fields of records that have these `keys`. Warnings name `source`."""

    def __init__(self, keys: Iterable[Any], source: str) -> None:
        self._keys: dict[str, list[Any]] = {}
        for key in keys:
            self._keys.setdefault(plain_name(key), []).append(key)
        self._source = source
        self._found: dict[Field, list[Any]] = {}

    @property
    def names(self) -> str:
        """All of them, for a message."""
        return listed((str(key) for keys in self._keys.values() for key in keys), 12)

    def keys_of(self, field: Field) -> list[Any]:
        """The keys that hold `field`. There are none if the records lack it."""
        if field not in self._found:
            self._found[field] = self._choose(field)
        return self._found[field]

    def value(self, record: dict[Any, Any], field: Field) -> Any:
        """The first of the field's values that is filled, or None."""
        return next((record[key] for key in self.keys_of(field) if not is_blank(record[key])), None)

    def _choose(self, field: Field) -> list[Any]:
        own, others = self._present(field.own), self._present(field.others)
        # Alpaca's form, in which the input completes the instruction.
        if not own and [*map(plain_name, others)] == ["instruction", "input"]:
            return others
        if not own and len(others) > 1:
            raise MalformedError(
                f"has {listed(map(str, others))}, and any of them could be the {field.own[-1]}. "
                f'Rename the right one to "{field.own[-1]}"'
            )
        if own and others:
            log.warning(
                "%s: the %s is read from %r. Not read as that: %s.",
                *(self._source, field.own[-1], own[0], listed(map(str, others))),
            )
        return own or others

    def _present(self, names: Iterable[str]) -> list[Any]:
        found = [self._keys[plain] for plain in map(plain_name, names) if plain in self._keys]
        for spellings in found:
            if len(spellings) > 1:
                raise MalformedError(f"has both {listed(map(str, spellings))}. Remove one")
        return [spellings[0] for spellings in found]


def is_blank(value: Any) -> bool:
    """Whether a cell holds nothing. pandas writes that as NaN."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))


def text_of(value: Any, name: str) -> str:
    """A cell as text. A number is spelt out, since an id or an answer may be one."""
    if isinstance(value, int | float):
        return json.dumps(value).removesuffix(".0")
    if not isinstance(value, str):
        raise MalformedError(f'"{name}" must be a text, not {value!r:.40}')
    if not is_text(value):
        raise MalformedError(f'"{name}" holds a NUL or half of a surrogate pair. Remove that')
    return value


def unpacked(value: Any) -> Any:
    """The list that a table's cell spells as JSON, or as pandas writes one. Or else the cell."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(value.strip())
    return value
