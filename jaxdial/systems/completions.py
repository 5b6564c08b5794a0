"""What a chat endpoint sends back, read in the dialects that servers speak."""

import json
import math
import re
from typing import Any

from jaxdial.conversation.thoughts import REASONING_KEYS, split_thoughts
from jaxdial.systems.bots import BotReply, NoAnswerError, ReplyFailedError

_ANSWER_PARTS = ("text", "output_text", "refusal")
_REASONING_PARTS = ("thinking", "reasoning", "reasoning_text")
# JSON can spell these, and no text file or database holds them.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def read_completion(body: bytes) -> BotReply:
    """The first usable choice in the body of a successful response, with all as candidates.

    Raises:
        ReplyFailedError: If it has none. The message quotes the server, and so may hold the key.
    """
    completion = _parsed(body)
    if not isinstance(completion, dict):
        raise ReplyFailedError(
            f"the response is not a chat completion, so check base_url: {read_error(body)}"
        )
    choices = [choice for choice in _list(completion.get("choices")) if isinstance(choice, dict)]
    if not choices:
        if error := completion.get("error"):
            raise _reported(error)
        raise ReplyFailedError(f"the response has no choices: {read_error(body)}")
    candidates, failures = [], []
    for choice in choices:
        try:
            candidates.append(_candidate(choice))
        except ReplyFailedError as failure:
            failures.append(failure)
    if not candidates:
        raise _reported(completion["error"]) if completion.get("error") else failures[0]
    details: dict[str, Any] = candidates[0] | {
        "candidates": [_without_reasoning(candidates[0]), *candidates[1:]],
        "served_by": _text(completion.get("model")) or None,
    }
    if usage := _usage(completion):
        details["usage"] = usage
    return BotReply(details.pop("text"), details)


def read_error(body: bytes) -> str:
    """The server's own words in the body of a failure: its message, or else the body as text."""
    return _message(_parsed(body)) or _text(body.decode(errors="replace"))


def _candidate(choice: dict[str, Any]) -> dict[str, Any]:
    message, finish = _object(choice.get("message")), choice.get("finish_reason")
    if choice.get("error") or finish == "error":
        raise _reported(choice.get("error"))
    if finish == "content_filter":
        raise NoAnswerError("the server's content filter withheld the reply")
    content = message.get("content", choice.get("text"))
    text, thoughts = split_thoughts(_parts(content, _ANSWER_PARTS, plain=True))
    apart = next(filter(None, (_text(message.get(name)) for name in REASONING_KEYS)), "")
    found = (apart, _parts(content, _REASONING_PARTS, plain=False), thoughts)
    # Some servers fill the field and leave the block in the content too.
    reasoning = "\n\n".join(dict.fromkeys(filter(None, map(str.strip, found))))
    # A refusal is what the system has to say, and is rated like any other reply.
    text = text.strip() or _text(message.get("refusal")).strip()
    if not text:
        raise NoAnswerError(_why_empty(message, finish, reasoning))
    candidate = {
        "text": text,
        # With thoughts, the tokens are not those of the answer alone.
        "log_prob": None if reasoning else _log_prob(choice),
        "truncated": finish == "length",
    }
    return candidate | ({"reasoning": reasoning} if reasoning else {})


def _without_reasoning(candidate: dict[str, Any]) -> dict[str, Any]:
    """The chosen reply's thoughts can be long, and are stored once."""
    return {name: value for name, value in candidate.items() if name != "reasoning"}


def _parts(content: Any, kinds: tuple[str, ...], plain: bool) -> str:
    """The text of a content's parts of these `kinds`, and with `plain`, that of bare strings."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict) and (kind := part.get("type", "text")) in kinds:
            # Mistral's thinking part holds a list of text parts.
            inner = part.get(kind) or part.get("text")
            pieces = inner if isinstance(inner, list) else [inner]
            texts += [_text(_object(piece).get("text", piece)) for piece in pieces]
        elif plain:
            texts.append(_text(part))
    return "".join(texts)


def _why_empty(message: dict[str, Any], finish: Any, reasoning: str) -> str:
    if finish == "length":
        return "the model ran out of tokens before it answered, so raise max_tokens in options"
    if message.get("tool_calls") or message.get("function_call"):
        return "the model called a tool instead of answering"
    return "the model only thought, and gave no answer" if reasoning else "the reply was empty"


def _log_prob(choice: dict[str, Any]) -> float | None:
    tokens = _list(_object(choice.get("logprobs")).get("content"))
    try:
        total = sum(float(token["logprob"]) for token in tokens)
    except (TypeError, KeyError, ValueError, OverflowError):
        return None
    return total if tokens and math.isfinite(total) else None


def _usage(completion: dict[str, Any]) -> dict[str, int]:
    usage, names = _object(completion.get("usage")), ("prompt_tokens", "completion_tokens")
    return {name: usage[name] for name in names if isinstance(usage.get(name), int)}


def _reported(error: Any) -> ReplyFailedError:
    """OpenRouter has sent its 200 by the time a provider fails, and puts the status in `code`."""
    code = _object(error).get("code")
    status = code if isinstance(code, int) and 400 <= code < 600 else None
    name = f"error {status}" if status else "an error"
    return ReplyFailedError(f"the server reported {name}: {_message(error) or 'no cause'}", status)


def _message(error: Any) -> str:
    if isinstance(error, list) and error:  # Google's errors come in a list
        error = error[0]
    error = _object(error).get("error") or error
    if not isinstance(error, dict):
        return _text(error)
    # OpenRouter's own message only says that a provider failed.
    said = (error.get("message") or error.get("detail"), _object(error.get("metadata")).get("raw"))
    return ": ".join(filter(None, map(_text, said)))


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body.decode("utf-8-sig", errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: Any) -> str:
    return _NOT_TEXT.sub("\ufffd", value) if isinstance(value, str) else ""
