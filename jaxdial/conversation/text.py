"""The paper's tokenizer, and the mapping between words and token ids."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

SILENCE = "__silence__"

# `tokenize` splits at angle brackets, so no typed text can spell a control token.
RESERVED = ("<pad>", "<unk>", "<start>", "<end>", "<persona>", "<partner>", "<self>", SILENCE)
PAD, UNKNOWN, START, END, PERSONA, PARTNER, SELF, SILENT = range(len(RESERVED))
NEVER_IN_A_REPLY = (PAD, UNKNOWN, START, PERSONA, PARTNER, SELF, SILENT)

_TOKEN = re.compile(r"\w+|[^\w\s]")


def tokenize(text: str) -> list[str]:
    """Lower-case `text` and split it into words and single punctuation marks."""
    return _TOKEN.findall(text.lower().replace("__ silence __", SILENCE))


class Vocabulary:
    """The reserved tokens, then the words; a token's id is its position."""

    unknown: int | None = UNKNOWN
    never_in_a_reply: tuple[int, ...] = NEVER_IN_A_REPLY

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = tuple(tokens)
        self.ids = {token: index for index, token in enumerate(self.tokens)}

    @classmethod
    def from_texts(cls, texts: Iterable[str], max_size: int | None = None) -> "Vocabulary":
        """Keep the most frequent words. `max_size` counts the reserved tokens too."""
        counts = Counter(word for text in texts for word in tokenize(text))
        del counts[SILENCE]
        words = sorted(counts, key=lambda word: (-counts[word], word))
        return cls([*RESERVED, *words][:max_size])

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(word, UNKNOWN) for word in tokenize(text)]

    def decode(self, ids: Iterable[int]) -> str:
        """Join tokens with spaces, so that `encode` gives the same ids back."""
        return " ".join(self.tokens[index] for index in ids)

    def spellings(self) -> list[bytes]:
        """The bytes that each token adds to a reply."""
        return [b""] * len(RESERVED) + [f" {w}".encode() for w in self.tokens[len(RESERVED) :]]

    def as_written(self, text: str) -> str:
        """`text` as a model with this vocabulary writes it."""
        return " ".join(tokenize(text)) or text

    def stored(self) -> str:
        """The content of its file in a model folder."""
        return "".join(f"{token}\n" for token in self.tokens)
