"""Two systems talking with each other, in many conversations at once."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.replies import Reply
from jaxdial.conversation.text import SILENCE
from jaxdial.corpus.personas import Persona
from jaxdial.evaluation.systems import System, transcript
from jaxdial.evaluation.tally import Tally, Turn, comparison
from jaxdial.support.files import json_line
from jaxdial.support.progress import progress_bar

_CONVERSATIONS_AT_ONCE = 128


@dataclass
class _Chat:
    personas: list[Persona]  # of side 0 and side 1
    opener: int
    replies: list[Reply] = field(default_factory=list)

    def side_of(self, position: int) -> int:
        return (self.opener + position) % 2

    def context(self) -> Context:
        opened = [SILENCE] * (len(self.replies) % 2 == 0)
        persona = self.personas[self.side_of(len(self.replies))]
        return Context(opened + [reply.text for reply in self.replies], persona)


def let_them_talk(
    sides: tuple[System, System],
    personas: Sequence[Persona],
    conversations: int,
    exchanges: int,
    batch_size: int | None = None,
    output: IO[bytes] | None = None,
) -> dict[str, Any]:
    """The sides take turns to open. The personas are drawn alike in every run."""
    rng, tallies = random.Random(0), (Tally(), Tally())
    names = [f"{label}: {side.strategy.name}" for label, side in zip("AB", sides, strict=True)]
    signature = " || ".join(side.signature for side in sides)
    rows = [s.decoder.batch_rows(s.strategy, -(-conversations // 2), batch_size) for s in sides]
    with progress_bar("chatting", 2 * conversations * exchanges, "replies") as bar:
        for first in range(0, conversations, _CONVERSATIONS_AT_ONCE):
            numbers = range(first, min(first + _CONVERSATIONS_AT_ONCE, conversations))
            chats = [_Chat(rng.sample(personas, 2), number % 2) for number in numbers]
            for position in range(2 * exchanges):
                for side, system in enumerate(sides):
                    due = [chat for chat in chats if chat.side_of(position) == side]
                    found = system.answer(
                        [c.context() for c in due], rows[side], tallies[side], bar
                    )
                    for chat, reply in zip(due, found, strict=True):
                        chat.replies.append(reply)
            for chat in chats:
                for side, tally in enumerate(tallies):
                    tally.add(
                        [Turn(reply, None) for reply in chat.replies[chat.side_of(side) :: 2]]
                    )
                if output:
                    output.write(_line(chat, names, signature))
    about = {"examples": 2 * conversations * exchanges, "signature": signature}
    return about | comparison(dict(zip(names, tallies, strict=True)))


def _line(chat: _Chat, names: list[str], signature: str) -> bytes:
    turns = [
        (("system", "annotator")[chat.side_of(n)], reply) for n, reply in enumerate(chat.replies)
    ]
    partner = {"annotator": names[1], "annotator_persona": chat.personas[1]}
    return json_line(transcript(names[0], chat.personas[0], turns, **partner, signature=signature))
