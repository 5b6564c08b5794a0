"""What a study needs of a system that writes replies."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class BotReply(NamedTuple):
    """`details` is stored with it: the candidates, the log-probability and the signature."""

    text: str
    details: dict[str, Any]


class ReplyFailedError(Exception):
    """Its message is safe to log."""


class Bot(Protocol):
    """A system that writes replies. A study pins its `settings`, which are JSON values."""

    settings: dict[str, Any]  # all that decides its replies

    def prepare(self, persona: Sequence[str], turns: int) -> None:
        """Do what is slow the first time, for conversations of about so many turns."""

    async def reply(self, history: list[str], persona: list[str]) -> BotReply:
        """The next turn after `history`, oldest turn first, or `ReplyFailedError`."""
