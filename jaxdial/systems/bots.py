"""What a study needs of a system that writes replies."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class BotReply(NamedTuple):
    """`details` is stored with it: the candidates, log-probability, signature and reasoning."""

    text: str
    details: dict[str, Any]


class ReplyFailedError(Exception):
    """Its message gives the cause, and is safe to log. `status` is an endpoint's HTTP status."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class NoAnswerError(ReplyFailedError):
    """The request went through, and may have been paid for, but the response holds no answer."""


class Bot(Protocol):
    """A system that writes replies. A study pins its `settings`, which are JSON values."""

    settings: dict[str, Any]  # all that decides its replies
    lower_cases: bool  # whether it writes in lower case only, which would give it away

    def prepare(self, persona: Sequence[str], turns: int) -> None:
        """Do what is slow the first time, for conversations of about so many turns."""

    async def reply(self, history: list[str], persona: list[str]) -> BotReply:
        """The next turn after `history`, oldest turn first, or `ReplyFailedError`."""
