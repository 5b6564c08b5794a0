"""A vocabulary that is learnt from the data, spells any text, and gives it back as written.

It is byte-pair encoding over characters. One that training never saw is spelt by its bytes, so
nothing is unknown.
"""

import json
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from jaxdial.conversation.dialogues import is_silence
from jaxdial.conversation.text import NEVER_IN_A_REPLY, RESERVED, SILENT, Vocabulary

_BYTES = tuple(f"<0x{byte:02X}>" for byte in range(256))
FIRST_PIECE = len(RESERVED) + len(_BYTES)
# No token reaches across these parts: a Han character, letters with their marks and joiners, a
# digit, punctuation, white space. So typed text can never spell a reserved token or a byte.
# A part is short, since learning takes time with the square of its length.
_PARTS = (
    r" ?\p{Han}| ?[\p{L}\p{M}\x{200C}\x{200D}&&[^\p{Han}]]{1,64}| ?\p{N}| ?[^\s\p{L}\p{N}]{1,64}"
    r"|\s{1,64}(?!\S)|\s{1,64}"
)
# A rarer token could not be learnt, and a longer one would be a whole clause of Thai or Japanese.
_FEWEST_USES, _LONGEST_TOKEN = 3, 16
_CACHED_TEXTS = 1024


class Subwords(Vocabulary):
    """The reserved tokens, the 256 bytes, then the characters and the pieces made of them.

    Args:
        stored: What `tokenizer.json` holds.
    """

    unknown = None
    # Single bytes are for reading and scoring. In a reply they could make a broken character.
    never_in_a_reply = (*NEVER_IN_A_REPLY, *range(len(RESERVED), FIRST_PIECE))

    def __init__(self, stored: str) -> None:
        self._stored, self._tokenizer = stored, Tokenizer.from_str(stored)
        ids = self._tokenizer.get_vocab()
        super().__init__(sorted(ids, key=lambda token: ids[token]))
        # A turn comes again in the context of every later reply.
        self._cached_ids = lru_cache(_CACHED_TEXTS)(self._ids_of)

    @classmethod
    def from_texts(cls, texts: Iterable[str], max_size: int | None = None) -> "Subwords":
        """Merge the most frequent pairs. `max_size` counts all tokens but the bytes."""
        pieces = (max_size or 2**20) - len(RESERVED)
        tokenizer = Tokenizer(models.BPE(byte_fallback=True))
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_PARTS), "isolated")
        tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        spoken = [_valid(text) for text in texts if not is_silence(text)]
        trainer = trainers.BpeTrainer(
            vocab_size=FIRST_PIECE + pieces,
            min_frequency=_FEWEST_USES,
            max_token_length=_LONGEST_TOKEN,
            special_tokens=[*RESERVED, *_BYTES],
            # Named here, since the trainer would break ties among rare characters by chance.
            initial_alphabet=(alphabet := _commonest_characters(spoken, pieces)),
            limit_alphabet=len(alphabet),
            show_progress=False,
        )
        tokenizer.train_from_iterator(spoken, trainer)
        # As added tokens, the reserved ones would be found in what people type.
        stored = json.loads(tokenizer.to_str()) | {"added_tokens": []}
        return cls(json.dumps(stored))

    def encode(self, text: str) -> list[int]:
        return list(self._cached_ids(text))

    def _ids_of(self, text: str) -> list[int]:
        if text.strip() and is_silence(text):
            return [SILENT]
        return self._tokenizer.encode(_valid(text)).ids

    def decode(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode(list(ids))

    def spellings(self) -> list[bytes]:
        pieces = (piece.encode() for piece in self.tokens[FIRST_PIECE:])
        return [b""] * len(RESERVED) + [bytes([byte]) for byte in range(256)] + list(pieces)

    def as_written(self, text: str) -> str:
        return text

    def stored(self) -> str:
        return self._stored


def _commonest_characters(texts: list[str], count: int) -> list[str]:
    uses: Counter[str] = Counter()
    for text in texts:
        uses.update(text)
    return sorted(uses, key=lambda character: (-uses[character], character))[:count]


def _valid(text: str) -> str:
    """Half of an emoji, as a cut string holds it, is no text to the library."""
    return text.encode(errors="replace").decode()
