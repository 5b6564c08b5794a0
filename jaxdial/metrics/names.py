"""The figures by name, and how each is shown."""

from typing import NamedTuple

TOKENIZERS = ("13a", "intl", "zh", "char", "none")  # those of sacrebleu that need no download
EQUAL_LENGTH = "distinct_2_equal_length"


class Shown(NamedTuple):
    label: str
    digits: int


FIGURES = {
    "mean_length": Shown("tokens per reply", 1),
    "mean_characters": Shown("characters per reply", 1),
    **{f"distinct_{n}": Shown(f"distinct-{n} over all replies", 3) for n in (1, 2, 3)},
    EQUAL_LENGTH: Shown("distinct-2 at equal length", 3),
    "repetition": Shown("repetition", 3),
    "f1": Shown("unigram F1", 3),
    "chrf": Shown("chrF", 2),
    "bleu": Shown("BLEU", 2),
}
# A user's metric stands beside these in the report.
RESERVED_NAMES = (
    *FIGURES,
    *("a", "b", "name", "items", "intervals", "counts", "missing", "failures", "signatures"),
    *("empty", "truncated", "clear"),
)
