"""What a search finds, at the level of text."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Candidate:
    """One reply that a search found.

    Attributes:
        text: The reply.
        log_prob: The model's own log-probability of it, with its end token.
        score: `log_prob` under the strategy's length penalty. Candidates are ranked by it.
        truncated: Whether the reply was cut off at `max_length`.
        tokens: Its token ids as the model wrote them, without the end token.
    """

    text: str
    log_prob: float
    score: float
    truncated: bool
    tokens: tuple[int, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class Reply:
    """A model's answer to one conversation.

    Attributes:
        text: The selected candidate's text. It is empty if the search found none.
        candidates: All that the search found, by falling score.
    """

    text: str
    candidates: tuple[Candidate, ...]

    @property
    def chosen(self) -> Candidate | None:
        """The candidate that `text` is."""
        return next((one for one in self.candidates if one.text == self.text), None)


def reply_record(reply: Reply) -> dict[str, Any]:
    """As files hold it. Token ids are left out, since they mean nothing without the model."""
    candidates = [asdict(candidate) for candidate in reply.candidates]
    for candidate in candidates:
        del candidate["tokens"]
    return {"text": reply.text, "candidates": candidates}
