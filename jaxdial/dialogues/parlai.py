"""ParlAI's numbered text: `N message<TAB>reply[<TAB>reward<TAB>candidates]`, N restarting at 1."""

import re
from collections.abc import Iterable, Iterator

from jaxdial.conversation.dialogues import Dialogue
from jaxdial.conversation.text import SILENCE
from jaxdial.support.errors import JaxdialError

NUMBERED_LINE = re.compile(r"\s*(\d{1,9})(?:\s|$)(.*)")
PERSONA_LINE = re.compile(r"\s*(your|partner['’]s)\spersona\s*:(.*)", re.IGNORECASE)
_EXPECTED = "Expected `N message<TAB>reply` or `N your persona: ...`."


def parse_parlai(lines: Iterable[tuple[int, str]], source: str) -> Iterator[Dialogue]:
    """The dialogues in `lines`, which are (number, text). Errors name the file as `source`."""
    episode: list[tuple[str, str]] = []
    for number, line in lines:
        if not line.strip():
            continue
        place = f"{source}, line {number}"
        match = NUMBERED_LINE.fullmatch(line)
        if not match:
            raise JaxdialError(f"{place}: does not begin with a number. {_EXPECTED}")
        index = int(match[1])
        if index == 1 and episode:
            yield _dialogue(episode)
            episode = []
        if index != len(episode) + 1:
            raise JaxdialError(
                f"{place}: is numbered {index}, where {len(episode) + 1} was expected. "
                "Number each dialogue's lines 1, 2, 3, ..."
            )
        episode.append((place, match[2]))
    if episode:
        yield _dialogue(episode)


def _dialogue(episode: list[tuple[str, str]]) -> Dialogue:
    persona: list[str] = []
    turns: list[str] = []
    for place, text in episode:
        message, reply, *_ = (field.strip() for field in f"{text}\t".split("\t"))
        described = PERSONA_LINE.fullmatch(message)
        if reply and described:
            raise JaxdialError(f"{place}: is a persona line, yet holds a tab. Remove the tab.")
        if reply:
            turns += [message or SILENCE, reply]
        elif not described:
            raise JaxdialError(f"{place}: has no reply after a tab. {_EXPECTED}")
        elif described[1].lower() == "your":
            persona.append(described[2].strip())
    if not turns:
        raise JaxdialError(f"{episode[0][0]}: this dialogue has no reply. Complete or remove it.")
    return Dialogue(tuple(persona), tuple(turns))
