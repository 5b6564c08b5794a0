"""What every search has, whichever rule chooses its tokens: its sizes, limits and penalties."""

from dataclasses import dataclass

from jaxdial.search.settings import MAX_HYPOTHESES, checked, is_default


@dataclass(frozen=True)
class Rules:
    """`iterations` beam searches that advance together. The defaults switch each limit off.

    The strategies document the fields that they share with this class. `returned_per_iteration`
    is how many ended hypotheses each iteration adds to the result. It, `max_length`, `beam_size`
    and `iterations` are shapes, and only a change of those compiles a new program.
    """

    max_length: int
    beam_size: int = 1
    n_best: int = 1
    length_penalty: float = 0.0
    no_repeat_ngram_size: int = 0
    min_length: int = 0
    iterations: int = 1
    returned_per_iteration: int = 1
    repetition_penalty: float = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            checked(name, value)
        # A length that was not given may yet be replaced by a model's own.
        if not is_default(self.min_length) and not is_default(self.max_length):
            self.check_lengths()
        if self.hypotheses > MAX_HYPOTHESES:
            raise ValueError(f"iterations times beam_size must be at most {MAX_HYPOTHESES}")

    @property
    def hypotheses(self) -> int:
        """How many can be live at once, for one context."""
        return self.iterations * self.beam_size

    def check_lengths(self) -> None:
        """Raise `ValueError` unless some length is both long and short enough."""
        if self.min_length > self.max_length:
            raise ValueError(
                f"min_length ({self.min_length}) must not be above max_length ({self.max_length})"
            )
