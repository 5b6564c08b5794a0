"""A pretrained language model as a dialogue model."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial.conversation.dialogues import Context
from jaxdial.models.batching import Pair, padded_size
from jaxdial.models.settings import CHAT_DEFAULTS
from jaxdial.models.transformers import hub
from jaxdial.models.transformers.architecture import read_architecture
from jaxdial.models.transformers.checkpoint import load_transformer, weight_files
from jaxdial.models.transformers.fitting import fitted_messages
from jaxdial.models.transformers.inference import PADDING, Closing, Stepper
from jaxdial.models.transformers.prompts import ChatTemplate, format_of
from jaxdial.models.transformers.scoring import reply_log_probs
from jaxdial.models.transformers.tokenizer import TextTokenizer
from jaxdial.search.constraints import SpecialTokens
from jaxdial.search.rules import MAX_LENGTH, Rules
from jaxdial.support.devices import replicate
from jaxdial.support.errors import JaxdialError

_LONGEST_PROMPT, _USUAL_REPLY_ROOM = 8192, 128
# Only real tokens are read in, so padding is cheap. Widths double, and a chat seldom compiles.
_SMALLEST_WIDTH = 256
_SHORTEST_CHAT_LENGTH = 40
# Unless users set its size, a batch stays within these.
_LARGEST_BATCH, _CACHE_BYTES_PER_BATCH = 16, 2**30


class LanguageModel:
    """The model in `folder` as a `jaxdial.models.loading.DialogueModel`.

    Args:
        folder: Holds its files, in Hugging Face's format.
        name: What messages call it.
        thinking: Whether its chat template lets it think before it answers.
    """

    padding, unknown, lower_cases = PADDING, None, False

    def __init__(self, folder: Path, name: str, thinking: bool = False) -> None:
        self._folder, self._name, self.thinking = folder, name, thinking
        self._config = hub.read_object(folder / hub.CONFIG)
        self._shape = read_architecture(self._config, name)
        self._tokenizer = TextTokenizer(folder, name, may_be_gpt2s=self._shape.family == "gpt2")
        self._format = format_of(folder, self._tokenizer, name, thinking)
        self.special = self._special_tokens()
        window = self._shape.max_positions
        self.max_context = min(_LONGEST_PROMPT, window - min(_USUAL_REPLY_ROOM, window // 4))

    @classmethod
    def from_hub(cls, name: str, thinking: bool = False) -> "LanguageModel":
        # The small files first, so that a model is refused before its weights are fetched.
        cls(hub.download(name, hub.TEXT_FILES), name, thinking)
        return cls(hub.download(name, hub.TEXT_FILES + hub.WEIGHT_FILES), name, thinking)

    def _special_tokens(self) -> SpecialTokens:
        generation = hub.read_object(self._folder / "generation_config.json")
        stated = generation.get("eos_token_id", self._config.get("eos_token_id"))
        if not isinstance(stated, list):
            stated = [] if stated is None else [stated]
        ends, size = tuple(dict.fromkeys([*self._format.ends, *stated])), self._shape.vocabulary
        if not ends or not all(isinstance(end, int) and 0 <= end < size for end in ends):
            raise JaxdialError(f"{self._name}: needs an eos_token_id in its vocabulary: {ends}.")
        # Some models have more rows than their tokenizer has tokens.
        unused = range(self._tokenizer.size, size)
        banned = {*self._tokenizer.special.values(), *unused} - set(ends)
        known = tuple(sorted(token for token in banned if token < size))
        # The first step reads the prompt's last token, whatever `bos` is.
        return SpecialTokens(ends[0], ends, known)

    @cached_property
    def digest(self) -> str:
        """Of the weights, and of the files that decide the prompts."""
        texts = [path for name in hub.TEXT_FILES if (path := self._folder / name).exists()]
        whole = hashlib.sha256()
        for path in texts + weight_files(self._folder):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:12]

    @property
    def search_defaults(self) -> dict[str, Any]:
        """A reply gets at most a quarter of a small window, so that the prompt keeps its room."""
        if not isinstance(self._format, ChatTemplate):
            return {}
        wanted = MAX_LENGTH if self.thinking else CHAT_DEFAULTS["max_length"]
        length = max(_SHORTEST_CHAT_LENGTH, min(wanted, self._shape.max_positions // 4))
        return CHAT_DEFAULTS | {"max_length": length}

    def largest_batch(self, rules: Rules) -> int:
        shape = self._shape
        bytes_per_token = shape.layers * 2 * shape.key_heads * shape.head_size * 4
        tokens = rules.hypotheses * rules.max_length
        return min(_LARGEST_BATCH, _CACHE_BYTES_PER_BATCH // (bytes_per_token * tokens))

    def encode_context(self, context: Context, reply_tokens: int = 0) -> list[int]:
        return self._known(self._format.prompt(self._messages(context, reply_tokens)))

    def pair(self, context: Context | None, reply: str) -> Pair:
        reply = self._tokenizer.as_text(reply)
        neutral = self._format.pair(self._format.neutral, reply, self.special.eos)
        if len(neutral.reply) > self.max_context:
            raise JaxdialError(
                f"A reply to be scored has {len(neutral.reply):,} tokens, and {self._name} takes "
                f"{self.max_context:,}. Shorten or remove it."
            )
        found = neutral
        if context is not None:
            messages = self._messages(context, len(neutral.reply))
            found = self._format.pair(messages, reply, self.special.eos)
        return Pair(self._known(found.context), self._known(found.reply))

    def _messages(self, context: Context, reply_tokens: int) -> list[dict[str, str]]:
        room = min(self.max_context, self._shape.max_positions - reply_tokens)
        as_text = self._tokenizer.as_text
        safe = Context([*map(as_text, context.history)], [*map(as_text, context.persona)])
        return fitted_messages(safe, lambda messages: len(self._format.prompt(messages)) <= room)

    def _known(self, tokens: list[int]) -> list[int]:
        if not tokens or max(tokens) >= self._shape.vocabulary:
            raise JaxdialError(f"{self._name}: its tokenizer or template does not fit its weights.")
        return tokens

    @property
    def vocabulary_size(self) -> int:
        return self._shape.vocabulary

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(self._tokenizer.as_text(text))

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens)

    def spellings(self) -> list[bytes]:
        ends = set(self.special.eos)
        spellings = self._tokenizer.spellings(self._shape.vocabulary)
        return [b"" if token in ends else spelling for token, spelling in enumerate(spellings)]

    def as_written(self, text: str) -> str:
        return text

    def width(self, tokens: int) -> int:
        return padded_size(tokens, _SMALLEST_WIDTH, per_doubling=1)

    def stepper(self, precision: str, mesh: Mesh) -> Stepper:
        network = load_transformer(self._folder, self._name, self._shape, precision)
        closers, vocabulary = self._format.closers, self._shape.vocabulary
        closing = Closing.of(closers, self.special.eos[0], vocabulary) if closers else None
        return replicate(Stepper(network, closing), mesh)

    def score(self, stepper: Stepper, pairs: Sequence[Pair], mesh: Mesh) -> NDArray[np.float64]:
        return reply_log_probs(stepper.network, pairs, mesh)
