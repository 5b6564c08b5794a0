"""A trained model on disk: `config.json`, `model.safetensors`, and its vocabulary's file."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.text import END, PAD, RESERVED, START, Vocabulary
from jaxdial.models.batching import FittedPrompt, Pair, padded_size
from jaxdial.models.lstm.inference import Stepper
from jaxdial.models.lstm.network import Seq2Seq
from jaxdial.models.lstm.scoring import reply_log_probs
from jaxdial.models.lstm.settings import ModelSettings
from jaxdial.models.lstm.subwords import FIRST_PIECE, Subwords
from jaxdial.models.lstm.text import encode_context, prompt_of
from jaxdial.models.lstm.weights import Weights, assemble, weight_shapes
from jaxdial.models.settings import SHORT_REPLY
from jaxdial.search import IterativeBeam, Strategy
from jaxdial.search.constraints import SpecialTokens
from jaxdial.search.rules import Rules
from jaxdial.search.settings import MAX_LENGTH
from jaxdial.support.devices import replicate
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import read_lines, write_bytes
from jaxdial.support.formats import Format
from jaxdial.support.tensors import Tensors, read_tensors, write_tensors

CONFIG, WEIGHTS = "config.json", "model.safetensors"
VOCABULARY_FILES = {"words": "vocab.txt", "subwords": "tokenizer.json"}
BUNDLED = Path(__file__).parents[2] / "bundled"

# Short contexts share one width, as compiling costs more than padding.
_SMALLEST_WIDTH = 128
_LARGEST_BATCH = 64
# About as much text as the three words that the paper's searches do not repeat.
_BLOCKED_SUBWORDS = 6


class StoredModel(NamedTuple):
    """The config and the weights, as an upgrade step takes and returns it."""

    config: dict[str, Any]
    tensors: Tensors


def _name_the_tokenizer(stored: StoredModel) -> StoredModel:
    model = {**stored.config["model"], "tokenizer": "words"}
    return stored._replace(config=stored.config | {"model": model, "longest_reply": SHORT_REPLY})


FORMAT: Format[StoredModel] = Format(upgrades={2: _name_the_tokenizer})


@dataclass(frozen=True)
class TrainedModel:
    """The encoder-decoder as a `jaxdial.models.loading.DialogueModel`."""

    network: Seq2Seq
    vocabulary: Vocabulary
    settings: ModelSettings
    digest: str  # a short name for the weights, for signatures
    longest_reply: int = SHORT_REPLY  # of those that it has learnt, in tokens

    padding, window, thinking = PAD, None, False

    @property
    def special(self) -> SpecialTokens:
        return SpecialTokens(START, (END,), self.vocabulary.never_in_a_reply)

    @property
    def unknown(self) -> int | None:
        return self.vocabulary.unknown

    @property
    def lower_cases(self) -> bool:
        return not isinstance(self.vocabulary, Subwords)

    @property
    def lacks_capitals(self) -> bool:
        """Subwords that were learnt from lower-cased text have none either."""
        return self.lower_cases or b"".join(self.spellings()[FIRST_PIECE:]).decode().islower()

    @property
    def max_context(self) -> int:
        return self.settings.max_context

    @property
    def vocabulary_size(self) -> int:
        return len(self.vocabulary)

    def own_strategies(self) -> list[Strategy]:
        return [IterativeBeam()]

    def search_defaults(self, strategy: Strategy) -> dict[str, Any]:
        """The strategies' own settings count words, of which a subword can be a part."""
        if self.lower_cases:
            return {}
        length = min(padded_size(self.longest_reply + 1, SHORT_REPLY), MAX_LENGTH)
        blocked = _BLOCKED_SUBWORDS if strategy.to_rules().no_repeat_ngram_size else 0
        return {"max_length": length, "min_length": 1, "no_repeat_ngram_size": blocked}

    def largest_batch(self, rules: Rules) -> int:
        return _LARGEST_BATCH

    def encode_context(self, context: Context, reply_tokens: int = 0) -> FittedPrompt:
        return prompt_of(self.vocabulary, context, self.max_context)

    def pair(self, context: Context | None, reply: str) -> Pair:
        """The context that says nothing is the partner's silence, which training data holds."""
        tokens = encode_context(self.vocabulary, *(context or Context((), ())), self.max_context)
        return Pair(tokens, [*self.encode(reply), END])

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(text)

    encode_prefill = encode

    def spellings(self) -> list[bytes]:
        return self.vocabulary.spellings()

    def as_written(self, text: str) -> str:
        return self.vocabulary.as_written(text)

    def decode(self, tokens: list[int]) -> str:
        return self.vocabulary.decode(tokens)

    def width(self, tokens: int) -> int:
        return min(padded_size(tokens, _SMALLEST_WIDTH), self.max_context)

    def stepper(self, precision: str, mesh: Mesh) -> Stepper:
        return Stepper.of(replicate(self.network, mesh), precision)

    def score(self, stepper: Stepper, pairs: Sequence[Pair], mesh: Mesh) -> NDArray[np.float64]:
        return reply_log_probs(stepper, pairs, mesh)


def save_model(
    folder: Path,
    weights: Weights,
    vocabulary: Vocabulary,
    settings: ModelSettings,
    training: Mapping[str, Any],
    longest_reply: int,
) -> None:
    """Write the three files, the config last: a folder that has one is complete.

    Args:
        folder: An existing folder.
        weights: The network's weights by name.
        vocabulary: The tokens, in the order of the embedding's rows.
        settings: The network's shape.
        training: The settings of the run, which the config keeps as a record.
        longest_reply: The most tokens in a reply that the model has learnt.
    """
    stored = np.float16 if training["store_float16"] else np.float32
    write_tensors(folder / WEIGHTS, {name: np.asarray(w, stored) for name, w in weights.items()})
    write_bytes(folder / VOCABULARY_FILES[settings.tokenizer], vocabulary.stored().encode())
    config = {
        "format_version": FORMAT.version,
        "architecture": "lstm-seq2seq",
        "model": settings.model_dump(),
        "longest_reply": longest_reply,
        "training": dict(training),
    }
    write_bytes(folder / CONFIG, json.dumps(config, indent=2).encode() + b"\n")


def load_model(folder: Path) -> TrainedModel:
    """Read the model in `folder`, which this release or an earlier one wrote."""
    if not (folder / CONFIG).is_file():
        raise JaxdialError(
            f"{folder}: is not a model folder, as it has no {CONFIG}. Pass the --out of a "
            "training run, no model for the bundled one, or a Hub name that starts with no folder."
        )
    config = _read_config(folder / CONFIG)
    tensors, _ = read_tensors(folder / WEIGHTS)
    # Studies pin the digest, so it is that of the stored weights, before any upgrade.
    digest = _digest(tensors)
    try:
        stored = StoredModel(config, tensors)
        config, tensors = FORMAT.upgrade(stored, config["format_version"], folder / CONFIG)
        settings = ModelSettings.model_validate(config["model"])
        longest_reply = int(config["longest_reply"])
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(folder / CONFIG) from error
    vocabulary = load_vocabulary(folder, settings)
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    if vocabulary.tokens[: len(RESERVED)] != RESERVED or shapes != weight_shapes(
        settings, len(vocabulary)
    ):
        raise JaxdialError(
            f"{folder}: {WEIGHTS}, {VOCABULARY_FILES[settings.tokenizer]} and {CONFIG} do not fit "
            "together. Take all three from one training run."
        )
    # `jnp.asarray` would compile a program for each shape.
    weights = jax.device_put({name: tensor.astype(np.float32) for name, tensor in tensors.items()})
    return TrainedModel(assemble(settings, weights), vocabulary, settings, digest, longest_reply)


def load_vocabulary(folder: Path, settings: ModelSettings) -> Vocabulary:
    """Read the vocabulary in `folder`, of the kind that `settings` name."""
    path = folder / VOCABULARY_FILES[settings.tokenizer]
    lines = [line for _, line in read_lines(path)]
    if settings.tokenizer == "words":
        return Vocabulary(lines)
    try:
        return Subwords("\n".join(lines))
    except Exception as error:  # the library raises nothing narrower
        raise JaxdialError(f"{path}: is damaged. Restore it from the training run.") from error


def _digest(tensors: Tensors) -> str:
    content = b"".join(tensors[name].tobytes() for name in sorted(tensors))
    return hashlib.sha256(content).hexdigest()[:12]


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads("\n".join(line for _, line in read_lines(path)))
        FORMAT.require_readable(config["format_version"], path)
    except (json.JSONDecodeError, RecursionError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    return config


def _damaged(path: Path) -> JaxdialError:
    return JaxdialError(
        f"{path}: is damaged, or is not a jaxdial config. Restore it from the training run."
    )
