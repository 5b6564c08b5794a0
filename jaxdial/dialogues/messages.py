"""A list of chat messages, as APIs and fine-tuning files write them, as one dialogue."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jaxdial.conversation.dialogues import Dialogue, instructed
from jaxdial.conversation.text import SILENCE
from jaxdial.conversation.thoughts import REASONING_KEYS, split_thoughts
from jaxdial.tables.values import MalformedError, text_of

TOOLS, ONLY_THOUGHTS = "tool calls and tool results", "replies that hold only thoughts"

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "model", "bot"), "assistant"),
    **dict.fromkeys(("tool", "tool_call", "tool_response", "observation", "ipython"), "tool"),
    **dict.fromkeys(("function", "function_call", "function_response"), "tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_THOUGHT_PARTS = ("reasoning", "reasoning_text", "thinking", "redacted_thinking")
_TOOL_PARTS = ("tool_use", "tool_call", "tool_result", "function_call")
# Empty lines, or the one space with which completions often begin. More is an indent.
_NO_INDENT = re.compile(r"\A(?:\s*\n|[^\S\t](?=\S))")

Message = dict[str, Any]


class Said(NamedTuple):
    """What one message holds, with the number of tool calls and results that are left out."""

    text: str
    reasoning: str
    tools: int


@dataclass
class _Turn:
    """The messages of one side in a row, and the system messages before and after the user's."""

    role: str
    context_only: bool = False
    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


def from_messages(messages: list[Message], skipped: Counter[str], trim: bool = True) -> Dialogue:
    """Turn messages into alternating turns, and the system messages that open them into a persona.

    Args:
        messages: Each has a `role` and a `content`, or ShareGPT's `from` and `value`.
        skipped: Counts what is left out, by its kind.
        trim: Whether each message is `trimmed`.

    Returns:
        A dialogue that may have no reply, and may end with the user's turn.
    """
    persona: list[str] = []
    turns = [_Turn("user")]
    thoughts: list[str] = []  # of the reply to come
    answer_left_out = False
    for number, message in enumerate(messages, start=1):
        role = _role(message, number)
        text, reasoning, tools = said_in(message, role, number)
        text = trimmed(text) if trim else text
        skipped[TOOLS] += tools
        if role == "user" and thoughts:
            skipped[ONLY_THOUGHTS] += 1
            thoughts = []
        if (tools or reasoning) and not text.strip():
            thoughts += [] if tools else [reasoning]
            answer_left_out = True
        elif role != "system":
            context_only = role == "assistant" and _is_context_only(message, number)
            if role == "assistant" and not text.strip() and not context_only:
                raise MalformedError(f"message {number} is an empty reply. Complete or remove it")
            turn = _turn_for(turns, role, context_only)
            turn.texts.append(text)
            turn.reasoning += filter(None, [*thoughts, reasoning])
            thoughts, answer_left_out = [], False
        elif len(turns) == 1 and not turns[0].texts:
            persona += persona_lines(text) if trim else [text]
        else:
            turn = _turn_for(turns, "user")
            (turn.after if turn.texts else turn.before).append(text)
    skipped[ONLY_THOUGHTS] += bool(thoughts)
    if turns[-1].role == "user" and (answer_left_out or not turns[-1].texts):
        turns.pop()
    return _dialogue(persona, turns)


def _turn_for(turns: list[_Turn], role: str, context_only: bool = False) -> _Turn:
    """Messages in a row from one side make one turn, unless only some are to be learnt."""
    if (turns[-1].role, turns[-1].context_only) != (role, context_only):
        if turns[-1].role == role:
            turns.append(_Turn("user"))
        turns.append(_Turn(role, context_only))
    return turns[-1]


def _dialogue(persona: list[str], turns: list[_Turn]) -> Dialogue:
    def joined(texts: list[str]) -> str:
        return "\n\n".join(filter(None, texts))

    texts = (
        instructed(joined(turn.texts) or SILENCE, joined(turn.before), joined(turn.after))
        for turn in turns
    )
    return Dialogue(
        tuple(persona),
        tuple(texts),
        frozenset(index for index, turn in enumerate(turns) if turn.context_only),
        {index: joined(turn.reasoning) for index, turn in enumerate(turns) if turn.reasoning},
    )


def trimmed(text: str) -> str:
    """`text` without the white space around it, but with the indent of its first line."""
    return _NO_INDENT.sub("", text.rstrip())


def persona_lines(text: str) -> list[str]:
    """The lines of a system message. Joined with line breaks, they give it back as written."""
    lines: list[str] = []
    for line in text.strip().splitlines():
        if line.strip():
            lines.append(line)
        else:
            lines[-1] += f"\n{line}"
    return lines


def _either(message: Message, key: str, other_key: str) -> Any:
    """In Parquet every row has every key, and those that it lacks hold None."""
    return message.get(other_key) if message.get(key) is None else message[key]


def is_from_assistant(message: Message) -> bool:
    """Whether a message that is yet to be checked is a reply."""
    return ROLES.get(str(_either(message, "role", "from")).strip().lower()) == "assistant"


def _role(message: Message, number: int) -> str:
    name = str(_either(message, "role", "from")).strip().lower()
    if name not in ROLES:
        raise MalformedError(
            f"message {number} has the role {name[:40]!r}. Use system, user, assistant or tool"
        )
    return ROLES[name]


def _is_context_only(message: Message, number: int) -> bool:
    # OpenAI's key, then those that other fine-tuning tools use for the same.
    for key in ("weight", "train", "loss"):
        if (value := message.get(key)) is not None:
            if not isinstance(value, int | float):
                raise MalformedError(f'the "{key}" of message {number} must be 0 or 1')
            return value == 0
    return False


def said_in(message: Message, role: str, number: int) -> Said:
    """The text of a message, which errors call by its `number`. A reply's thoughts come apart."""
    if role == "tool":
        return Said("", "", tools=1)
    calls = message.get("tool_calls") or message.get("function_call") or []
    tools = len(calls) if isinstance(calls, list) else 1
    thoughts = [reasoning_in(message)]
    content = _either(message, "content", "value")
    if content is None and (tools or thoughts[0] or message.get("refusal")):
        content = message.get("refusal") or ""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        kind = str(part.get("type") or "text") if isinstance(part, dict) else "text"
        if kind in _TOOL_PARTS:
            tools += 1
        elif kind in _THOUGHT_PARTS:
            thoughts.append(reasoning_in(part, ("text", *REASONING_KEYS)))
        else:
            texts.append(_part_text(part, kind, number))
    if role != "assistant":
        return Said("\n".join(texts), "", tools)
    answer, inline = split_thoughts("\n".join(texts))
    return Said(answer, "\n\n".join(dict.fromkeys(filter(None, [*thoughts, inline]))), tools)


def reasoning_in(holder: Message, keys: tuple[str, ...] = REASONING_KEYS) -> str:
    """The thoughts that a message holds apart from its content, or an empty text."""
    texts = (holder[key] for key in keys if isinstance(holder.get(key), str))
    return text_of(next(filter(str.strip, texts), ""), "reasoning").strip()


def _part_text(part: Any, kind: str, number: int) -> str:
    if kind not in _TEXT_PARTS:
        raise MalformedError(
            f'the "content" of message {number} has a part of type {kind[:40]!r}, and only text '
            "is read. Remove the part"
        )
    text = _either(part, "text", "refusal") if isinstance(part, dict) else part
    if not isinstance(text, str):
        raise MalformedError(f'the "content" of message {number} must be text')
    return text_of(text, "content")
