"""What a search finds, at the level of text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Candidate:
    """`log_prob` includes the end token. `truncated` marks a reply cut off at `max_length`."""

    text: str
    log_prob: float
    score: float
    truncated: bool


@dataclass(frozen=True)
class Reply:
    """The selected `text`, and all candidates by falling score. With none the text is empty."""

    text: str
    candidates: tuple[Candidate, ...]

    @property
    def chosen(self) -> Candidate | None:
        """The candidate that `text` is."""
        return next((one for one in self.candidates if one.text == self.text), None)
