"""What a search finds, at the level of text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Candidate:
    """One reply that a search found.

    Attributes:
        text: The reply.
        log_prob: The model's own log-probability of it, with its end token.
        score: `log_prob` under the strategy's length penalty. Candidates are ranked by it.
        truncated: Whether the reply was cut off at `max_length`.
    """

    text: str
    log_prob: float
    score: float
    truncated: bool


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
