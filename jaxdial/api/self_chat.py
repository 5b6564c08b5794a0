"""Two systems talking with each other, in many conversations at once."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from jaxdial.api.systems import Runner, System, transcript
from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import Reply
from jaxdial.conversation.text import SILENCE
from jaxdial.dialogues.personas import Persona
from jaxdial.metrics.tally import Turn, comparison
from jaxdial.replies.journal import Journal
from jaxdial.support.files import json_line
from jaxdial.support.progress import progress_bar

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


def let_them_talk(
    sides: tuple[System, System],
    personas: Sequence[Persona],
    conversations: int,
    exchanges: int,
    batch_size: int | None = None,
    output: IO[bytes] | None = None,
    journal: Journal | None = None,
) -> dict[str, Any]:
    """Let two systems talk, and compare them.

    Args:
        sides: The two systems, which take turns to open.
        personas: Each conversation draws two of these, alike in every run.
        conversations: How many there are.
        exchanges: How often each side replies in one.
        batch_size: How many contexts to search at once, or None for the device's default.
        output: Gets a transcript per conversation, in which the first side is the system.
        journal: Keeps what is computed, so that the run can be resumed.

    Returns:
        The report of `decode --self-chat`.
    """
    journal, rng = journal or Journal(), random.Random(0)
    names = [f"{label}: {side.strategy.name}" for label, side in zip("AB", sides, strict=True)]
    signature = " || ".join(side.signature for side in sides)
    due_at_once = math.ceil(conversations / 2)
    rows = [side.decoder.batch_rows(side.strategy, due_at_once, batch_size) for side in sides]
    total = 2 * conversations * exchanges
    with progress_bar("chatting", total, "replies", journal.count_replies()) as bar:
        runners = [Runner(*own, journal, bar) for own in zip(sides, rows, strict=True)]
        for first in range(0, conversations, _CONVERSATIONS_AT_ONCE):
            numbers = range(first, min(first + _CONVERSATIONS_AT_ONCE, conversations))
            chats = [_Chat(rng.sample(personas, 2), opener=number % 2) for number in numbers]
            _talk(runners, chats, exchanges)
            for chat in chats:
                for side, runner in enumerate(runners):
                    runner.tally.add([Turn(reply, None) for reply in chat.replies_of(side)])
                if output:
                    output.write(_line(chat, names, signature))
    tallies = {name: runner.tally for name, runner in zip(names, runners, strict=True)}
    return {"examples": total, "signature": signature} | comparison(tallies)


def _talk(runners: list[Runner], chats: list[_Chat], exchanges: int) -> None:
    """All conversations advance together, a turn at a time."""
    for position in range(2 * exchanges):
        for side, runner in enumerate(runners):
            due = [chat for chat in chats if chat.side_of(position) == side]
            replies = runner.answer([chat.context() for chat in due])
            for chat, reply in zip(due, replies, strict=True):
                chat.replies.append(reply)


def _line(chat: _Chat, names: list[str], signature: str) -> bytes:
    turns = [(_SPEAKERS[chat.side_of(n)], reply) for n, reply in enumerate(chat.replies)]
    partner = {"annotator": names[1], "annotator_persona": chat.personas[1]}
    return json_line(transcript(names[0], chat.personas[0], turns, **partner, signature=signature))
