"""A list of chat messages, as APIs and fine-tuning files write them, as one dialogue."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.conversation.text import SILENCE
from jaxdial.support.files import is_text

TOOLS, REASONING = "tool calls and tool results", "parts with reasoning"

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "model", "bot"), "assistant"),
    **dict.fromkeys(("tool", "tool_call", "tool_response", "observation", "ipython"), "tool"),
    **dict.fromkeys(("function", "function_call", "function_response"), "tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_SKIPPED_PARTS = {
    **dict.fromkeys(("reasoning", "reasoning_text", "thinking", "redacted_thinking"), REASONING),
    **dict.fromkeys(("tool_use", "tool_call", "tool_result", "function_call"), TOOLS),
}

Message = dict[str, Any]


class MalformedError(Exception):
    """What is wrong with a record, before its place is known."""


@dataclass
class _Turn:
    role: str
    texts: list[str]
    context_only: bool = False


def from_messages(messages: list[Message], skipped: Counter[str], trim: bool = True) -> Dialogue:
    """Turn messages into alternating turns, and system messages into the persona.

    Args:
        messages: Each has a `role` and a `content`, or ShareGPT's `from` and `value`.
        skipped: Counts what is left out, by its kind.
        trim: Whether to take the white space off both ends of each message.

    Returns:
        A dialogue that may have no reply, and may end with the user's turn.
    """
    persona: list[str] = []
    turns = [_Turn("user", [])]
    answered_by_tool = False
    for number, message in enumerate(messages, start=1):
        role = _role(message, number)
        text = _text(message, role, number, skipped)
        if text and trim:
            text = text.strip()
        if text is None:
            answered_by_tool = True
        elif role == "system":
            persona += persona_lines(text) if trim else [text]
        else:
            context_only = role == "assistant" and _is_context_only(message, number)
            if role == "assistant" and not text.strip() and not context_only:
                raise MalformedError(f"message {number} is an empty reply. Complete or remove it")
            _append(turns, _Turn(role, [text], context_only))
            answered_by_tool = False
    if turns[-1].role == "user" and (answered_by_tool or not turns[-1].texts):
        turns.pop()
    return Dialogue(
        tuple(persona),
        tuple(" ".join(filter(None, turn.texts)) or SILENCE for turn in turns),
        frozenset(index for index, turn in enumerate(turns) if turn.context_only),
    )


def persona_lines(text: str) -> list[str]:
    """The lines of a system message. Joined with line breaks, they give it back as written."""
    lines: list[str] = []
    for line in text.strip().splitlines():
        if line.strip():
            lines.append(line)
        else:
            lines[-1] += f"\n{line}"
    return lines


def _append(turns: list[_Turn], new: _Turn) -> None:
    """Messages in a row from one side make one turn, unless only some are to be learnt."""
    last = turns[-1]
    if (last.role, last.context_only) == (new.role, new.context_only):
        last.texts += new.texts
    elif last.role == new.role:
        turns += [_Turn("user", []), new]
    else:
        turns.append(new)


def _either(message: Message, key: str, other_key: str) -> Any:
    """In Parquet every row has every key, and those that it lacks hold None."""
    return message.get(other_key) if message.get(key) is None else message[key]


def is_from_assistant(message: Message) -> bool:
    """Whether a message that is yet to be checked is a reply."""
    return _ROLES.get(str(_either(message, "role", "from")).strip().lower()) == "assistant"


def _role(message: Message, number: int) -> str:
    name = str(_either(message, "role", "from")).strip().lower()
    if name not in _ROLES:
        raise MalformedError(
            f"message {number} has the role {name[:40]!r}. Use system, user, assistant or tool"
        )
    return _ROLES[name]


def _is_context_only(message: Message, number: int) -> bool:
    # OpenAI's key, then those that other fine-tuning tools use for the same.
    for key in ("weight", "train", "loss"):
        if (value := message.get(key)) is not None:
            if not isinstance(value, int | float):
                raise MalformedError(f'the "{key}" of message {number} must be 0 or 1')
            return value == 0
    return False


def _text(message: Message, role: str, number: int, skipped: Counter[str]) -> str | None:
    """What a message says, or None if it holds only tool calls, their results or reasoning."""
    if role == "tool":
        skipped[TOOLS] += 1
        return None
    calls = message.get("tool_calls") or message.get("function_call") or []
    left_out = [TOOLS] * (len(calls) if isinstance(calls, list) else 1)
    content = _either(message, "content", "value")
    if content is None and (left_out or message.get("refusal")):
        content = message.get("refusal") or ""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        kind = str(part.get("type") or "text") if isinstance(part, dict) else "text"
        if kind in _SKIPPED_PARTS:
            left_out.append(_SKIPPED_PARTS[kind])
        else:
            texts.append(_part_text(part, kind, number))
    skipped.update(left_out)
    text = " ".join(texts)
    return None if left_out and not text.strip() else text


def _part_text(part: Any, kind: str, number: int) -> str:
    if kind not in _TEXT_PARTS:
        raise MalformedError(
            f'the "content" of message {number} has a part of type {kind[:40]!r}, and only text '
            "is read. Remove the part"
        )
    text = _either(part, "text", "refusal") if isinstance(part, dict) else part
    if not (isinstance(text, str) and is_text(text)):
        raise MalformedError(f'the "content" of message {number} must be text')
    return text
