"""A conversation as a prompt: through the model's chat template, or as a plain transcript."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn, Protocol

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from jaxdial.conversation.dialogues import Context, chat_messages
from jaxdial.models.transformers.hub import read_text
from jaxdial.models.transformers.tokenizer import TextTokenizer
from jaxdial.support.errors import JaxdialError

Messages = list[dict[str, str]]

# For templates that state the date. Results must not change overnight; this is Llama 3's default.
_TODAY = datetime(2024, 7, 26)


class Format(Protocol):
    ends: list[int]  # tokens that close a turn, the usual one first
    closers: list[int]  # tokens that hold text and close the turn as well

    def prompt(self, messages: Messages) -> list[int]: ...

    def reply(self, text: str, end: int) -> list[int]:
        """With what closes it."""


class Transcript:
    """The persona, an empty line, and lines that begin with `A:` and `B:`. The model is B."""

    def __init__(self, tokenizer: TextTokenizer) -> None:
        self._tokenizer, breaks = tokenizer, tokenizer.line_breaks()
        ends = [index for index, text in breaks.items() if not text.strip("\n")]
        self.ends = sorted(ends, key=lambda index: len(breaks[index]))
        # Llama 3 and Qwen2 spell a full stop and the line break after it as one token.
        self.closers = sorted(breaks.keys() - set(ends))

    def prompt(self, messages: Messages) -> list[int]:
        forms = {
            "system": "B says of themselves: {}\n\n",
            "user": "A: {}\n",
            "assistant": "B: {}\n",
        }
        lines = (forms[m["role"]].format(" ".join(m["content"].split())) for m in messages)
        return self._tokenizer.encode("".join(lines) + "B:", as_document=True)

    def reply(self, text: str, end: int) -> list[int]:
        return self._tokenizer.encode("".join(f" {word}" for word in text.split()) + "\n")


class ChatTemplate:
    def __init__(self, tokenizer: TextTokenizer, source: str, name: str) -> None:
        self._tokenizer, self._name = tokenizer, name
        closing = tokenizer.special.get(tokenizer.roles.get("eos_token", ""))
        self.ends, self.closers = [closing] if closing is not None else [], list[int]()
        # The settings and names that templates are written for. The sandbox keeps them from Python.
        templates = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        templates.filters["tojson"] = lambda x, **how: json.dumps(
            x, **{"ensure_ascii": False} | how
        )
        templates.globals |= {"raise_exception": _refuse, "strftime_now": _TODAY.strftime}
        # `generation` only marks spans for training.
        source = re.sub(r"(\{%-?\s*)(end)?generation(?=\s*-?%\})", _as_condition, source)
        try:
            self._template = templates.from_string(source)
        except TemplateError as error:
            raise JaxdialError(f"{name}: its chat template cannot be read ({error}).") from error

    def prompt(self, messages: Messages) -> list[int]:
        values: Any = {"add_generation_prompt": True, "tools": None, "documents": None}
        try:
            text = self._template.render(messages=messages, **values, **self._tokenizer.roles)
        except (TemplateError, TypeError, ArithmeticError) as error:
            if messages[0]["role"] != "system":
                raise JaxdialError(f"{self._name}: its chat template failed ({error}).") from error
            # Some templates take no system message, so the persona opens the first turn.
            opening = f"{messages[0]['content']}\n\n{messages[1]['content']}"
            return self.prompt([{"role": "user", "content": opening}, *messages[2:]])
        return self._tokenizer.encode(text)

    def reply(self, text: str, end: int) -> list[int]:
        return [*self._tokenizer.encode(text), end]


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _as_condition(tag: re.Match[str]) -> str:
    return tag[1] + ("endif" if tag[2] else "if true")


def format_of(folder: Path, tokenizer: TextTokenizer, name: str) -> Format:
    source = tokenizer.settings.get("chat_template")
    if (folder / "chat_template.jinja").exists():
        source = read_text(folder / "chat_template.jinja")
    elif isinstance(source, list):
        source = next((one["template"] for one in source if one["name"] == "default"), None)
    return ChatTemplate(tokenizer, source, name) if source else Transcript(tokenizer)


def fitted_prompt(
    form: Format, context: Context, room: int, as_text: Callable[[str], str]
) -> list[int]:
    """Drop the oldest turns until it fits. Then cut the persona's end and the last turn's start."""
    history, persona = list(context.history), "\n".join(context.persona)

    def tokens(turns: list[str], about: str) -> list[int]:
        return form.prompt(chat_messages([*map(as_text, turns)], [as_text(about)] if about else []))

    def without_turns(first: int) -> list[int]:
        return tokens(history[first:], persona)

    def shortened(most: int) -> list[int]:
        return tokens([turn[-most:] for turn in history[-1:]], persona[:most])

    if len(whole := without_turns(0)) <= room:
        return whole

    def first_that_fits(build: Callable[[int], list[int]], steps: range) -> list[int] | None:
        first = bisect_left(steps, True, key=lambda step: len(build(step)) <= room)
        return build(steps[first]) if first < len(steps) else None

    longest = max(map(len, [persona, *history[-1:]]))
    fitted = first_that_fits(without_turns, range(1 - len(history) % 2, len(history), 2))
    if fitted := fitted or first_that_fits(shortened, range(longest, 0, -1)):
        return fitted
    raise JaxdialError("The model's window has no room for a prompt. Lower --max-length.")
