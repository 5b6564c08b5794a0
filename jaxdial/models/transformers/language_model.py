"""A pretrained language model as a dialogue model."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial.conversation.dialogues import Context
from jaxdial.models.batching import Pair, pad, padded_size
from jaxdial.models.transformers import hub
from jaxdial.models.transformers.architecture import read_architecture
from jaxdial.models.transformers.checkpoint import load_transformer, weight_files
from jaxdial.models.transformers.network import NO_TOKEN, Transformer
from jaxdial.models.transformers.prompts import fitted_prompt, format_of
from jaxdial.models.transformers.tokenizer import TextTokenizer
from jaxdial.search.constraints import SpecialTokens
from jaxdial.support.devices import on_each_device, replicate
from jaxdial.support.errors import JaxdialError

_LONGEST_PROMPT, _USUAL_REPLY_ROOM = 8192, 128
# Only real tokens are read in, so padding is cheap. Widths double, and a chat seldom compiles.
_SMALLEST_WIDTH = 256


class LanguageModel:
    padding, unknown, largest_batch = NO_TOKEN, None, 16

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._config = hub.read_object(folder / hub.CONFIG)
        self._shape = read_architecture(self._config, name)
        self._tokenizer = TextTokenizer(folder, name, may_be_gpt2s=self._shape.family == "gpt2")
        self._format = format_of(folder, self._tokenizer, name)
        self.special = self._special_tokens()
        window = self._shape.window
        self.max_context = min(_LONGEST_PROMPT, window - min(_USUAL_REPLY_ROOM, window // 4))

    @classmethod
    def from_hub(cls, name: str) -> "LanguageModel":
        # The small files first, so that a model is refused before its weights are fetched.
        cls(hub.download(name, hub.TEXT_FILES), name)
        return cls(hub.download(name, hub.TEXT_FILES + hub.WEIGHT_FILES), name)

    def _special_tokens(self) -> SpecialTokens:
        generation = hub.read_object(self._folder / "generation_config.json")
        stated = generation.get("eos_token_id", self._config.get("eos_token_id"))
        stated = [] if stated is None else stated if isinstance(stated, list) else [stated]
        ends, size = tuple(dict.fromkeys([*self._format.ends, *stated])), self._shape.vocabulary
        if not ends or not all(isinstance(end, int) and 0 <= end < size for end in ends):
            raise JaxdialError(f"{self._name}: needs an eos_token_id in its vocabulary: {ends}.")
        # Some models have more rows than their tokenizer has tokens.
        unused = range(self._tokenizer.size, size)
        banned = {*self._tokenizer.special.values(), *unused} - set(ends)
        # The first step reads the prompt's last token, whatever `bos` is.
        return SpecialTokens(
            ends[0], ends, tuple(sorted(token for token in banned if token < size))
        )

    @cached_property
    def digest(self) -> str:
        """Of the weights, and of the files that decide the prompts."""
        texts = [path for name in hub.TEXT_FILES if (path := self._folder / name).exists()]
        whole = hashlib.sha256()
        for path in texts + weight_files(self._folder):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:12]

    def encode_context(self, context: Context, reply_tokens: int = 0) -> list[int]:
        room = min(self.max_context, self._shape.window - reply_tokens)
        return self._known(fitted_prompt(self._format, context, room, self._tokenizer.as_text))

    def encode_reply(self, text: str) -> list[int]:
        tokens = self._format.reply(self._tokenizer.as_text(text), self.special.eos[0])
        if len(tokens) > self.max_context:
            raise JaxdialError(
                f"A reply to be scored has {len(tokens):,} tokens, and {self._name} takes "
                f"{self.max_context:,}. Shorten or remove it."
            )
        return self._known(tokens)

    def _known(self, tokens: list[int]) -> list[int]:
        if not tokens or max(tokens) >= self._shape.vocabulary:
            raise JaxdialError(f"{self._name}: its tokenizer or template does not fit its weights.")
        return tokens

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens).strip()

    def width(self, tokens: int) -> int:
        return padded_size(tokens, _SMALLEST_WIDTH, per_doubling=1)

    def stepper(self, precision: str, mesh: Mesh) -> Transformer:
        tied = self._config.get("tie_word_embeddings", self._shape.family == "gpt2")
        network = load_transformer(self._folder, self._name, self._shape, tied, precision)
        network.end_after(self._format.closers, self.special.eos[0])
        return replicate(network, mesh)

    def score(self, stepper: Any, pairs: Sequence[Pair], mesh: Mesh) -> NDArray[np.float64]:
        """One pair per device at a time: a single prompt already fills the products."""
        totals = []
        for first in range(0, len(pairs), mesh.size):
            share = pairs[first : first + mesh.size]
            texts, replies = [c + r[:-1] for c, r in share], [pair.reply for pair in share]
            batch = (
                pad(texts, mesh.size, self.width(max(map(len, texts))), NO_TOKEN),
                pad(replies, mesh.size, padded_size(max(map(len, replies)), 64, 1), NO_TOKEN),
            )
            totals += np.asarray(_score(stepper, replicate(batch, mesh), mesh)).tolist()[
                : len(share)
            ]
        return np.array(totals)


@partial(jax.jit, static_argnames="mesh")
def _score(model: Transformer, batch: tuple[Array, Array], mesh: Mesh) -> Array:
    return on_each_device(lambda m, b: m.log_prob(b[0][0], b[1][0])[None], mesh, model, batch)
