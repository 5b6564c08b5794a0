"""Two systems talking with each other, in many conversations at once."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import Reply
from jaxdial.conversation.text import SILENCE
from jaxdial.dialogues.personas import Persona
from jaxdial.metrics.tally import Turn, comparison
from jaxdial.replies.journal import Journal
from jaxdial.replies.transcripts import transcript
from jaxdial.replies.writing import Write
from jaxdial.simulation.runner import Runner
from jaxdial.support.formats import Record
from jaxdial.support.progress import progress_bar
from jaxdial.systems.model import ModelSystem

_CONVERSATIONS_AT_ONCE = 128
_SPEAKERS = ("system", "annotator")  # of side 0 and side 1, in transcripts


@dataclass
class _Chat:
    personas: list[Persona]  # of side 0 and side 1
    opener: int
    replies: list[Reply] = field(default_factory=list)

    def side_of(self, position: int) -> int:
        return (self.opener + position) % 2

    def replies_of(self, side: int) -> list[Reply]:
        return [reply for n, reply in enumerate(self.replies) if self.side_of(n) == side]

    def context(self) -> Context:
        """What the side that is due sees. For the opener, its partner began with silence."""
        side, history = self.side_of(len(self.replies)), [reply.text for reply in self.replies]
        if side == self.opener:
            history.insert(0, SILENCE)
        return Context(history, self.personas[side])


def chat_signature(sides: Mapping[str, ModelSystem]) -> str:
    """The signatures of both sides."""
    return " || ".join(str(side.signature) for side in sides.values())


def let_them_talk(
    sides: Mapping[str, ModelSystem],
    personas: Sequence[Persona],
    conversations: int,
    exchanges: int,
    write: Write,
    journal: Journal,
) -> dict[str, Any]:
    """Let two systems talk, and compare them.

    Args:
        sides: The two systems by name, which take turns to open.
        personas: Each conversation draws two of these, alike in every run.
        conversations: How many there are.
        exchanges: How often each side replies in one.
        write: Gets a transcript per conversation, in which the first side is the system.
        journal: Keeps the replies, so that the run can be resumed.

    Returns:
        The report of `decode --self-chat`.
    """
    rng, signature, total = random.Random(0), chat_signature(sides), 2 * conversations * exchanges
    with progress_bar("chatting", total, "replies", len(journal)) as bar:
        seen: Counter[str] = Counter()  # shared, since the sides may be the same system
        runners = [Runner(name, system, journal, bar, seen) for name, system in sides.items()]
        for first in range(0, conversations, _CONVERSATIONS_AT_ONCE):
            numbers = range(first, min(first + _CONVERSATIONS_AT_ONCE, conversations))
            chats = [_Chat(rng.sample(personas, 2), opener=number % 2) for number in numbers]
            _talk(runners, chats, exchanges)
            for chat in chats:
                for side, runner in enumerate(runners):
                    runner.count([Turn(reply, None) for reply in chat.replies_of(side)])
            write(_transcript(chat, list(sides), signature) for chat in chats)
    tallies = {runner.name: runner.tally for runner in runners}
    return {"examples": total, "signature": signature} | comparison(tallies)


def _talk(runners: list[Runner], chats: list[_Chat], exchanges: int) -> None:
    """All conversations advance together, a turn at a time."""
    for position in range(2 * exchanges):
        for side, runner in enumerate(runners):
            due = [chat for chat in chats if chat.side_of(position) == side]
            replies = runner.answer([chat.context() for chat in due])
            for chat, reply in zip(due, replies, strict=True):
                chat.replies.append(reply)


def _transcript(chat: _Chat, names: list[str], signature: str) -> Record:
    turns = [(_SPEAKERS[chat.side_of(n)], reply) for n, reply in enumerate(chat.replies)]
    partner = {"annotator": names[1], "annotator_persona": chat.personas[1]}
    return transcript(names[0], chat.personas[0], turns, **partner, signature=signature)
