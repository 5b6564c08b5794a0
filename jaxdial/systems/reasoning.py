"""A thinking model's text, parted into its answer and its thoughts."""

import re
from typing import NamedTuple

_OPENING = r"<(?:think|thinking|thought)>|\[THINK\]"
_CLOSING = r"</(?:think|thinking|thought)>|\[/THINK\]"
# Code is matched so that it is stepped over: an answer may quote the tags there.
_CODE = r"```(?s:.*?)```|`[^`\n]+`"
_MARK = re.compile(f"{_CODE}|(?P<opening>{_OPENING})|(?P<closing>{_CLOSING})")
_CLOSING_LINE = re.compile(f"^(?:{_CLOSING})$", re.MULTILINE)
_ANY_OPENING, _ANY_CLOSING = re.compile(_OPENING), re.compile(_CLOSING)


class Parted(NamedTuple):
    """`answer` is for people to read, and `reasoning` is only stored. Either may be empty."""

    answer: str
    reasoning: str


def split_reasoning(text: str) -> Parted:
    """Take the `<think>` blocks out of `text`, and change nothing else but the space around it.

    A block that is never closed runs to the end, as when a model is cut off in thought. A closing
    tag with no opening one ends thoughts that began the text, as when a chat template has put the
    opening tag into the prompt.
    """
    answer: list[str] = []
    thoughts: list[str] = []
    kept_from = 0
    # Looked for first, since a code fence that the thoughts leave open would hide it.
    if (end := _CLOSING_LINE.search(text)) and not _ANY_OPENING.search(text, 0, end.start()):
        thoughts, kept_from = [text[: end.start()]], end.end()
    position = kept_from
    last_closing = max((tag.start() for tag in _ANY_CLOSING.finditer(text)), default=0)
    while mark := _MARK.search(text, position):
        position = mark.end()
        if mark["opening"] and (position <= last_closing or not _is_mention(text, mark)):
            end = _ANY_CLOSING.search(text, position)
            answer.append(text[kept_from : mark.start()])
            thoughts.append(text[position : end.start() if end else None])
            kept_from = position = end.end() if end else len(text)
        elif mark["closing"]:
            thoughts.append(text[kept_from : mark.start()])
            kept_from = position
    answer.append(text[kept_from:])
    return Parted("".join(answer).strip(), "\n\n".join(filter(None, map(str.strip, thoughts))))


def _is_mention(text: str, tag: re.Match[str]) -> bool:
    """Whether an unclosed tag stands as a word in a sentence, as in "the <think> tag"."""
    before, after = text[max(0, tag.start() - 2) : tag.start()], text[tag.end() : tag.end() + 1]
    return bool(re.fullmatch(r"\w ", before)) and after in (" ", ",", ".")
