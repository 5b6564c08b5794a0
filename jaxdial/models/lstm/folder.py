"""A trained model on disk: `config.json`, `vocab.txt` and `model.safetensors`."""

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
from pydantic import ValidationError

from jaxdial.conversation.dialogues import Context
from jaxdial.conversation.text import (
    END,
    NEVER_IN_A_REPLY,
    PAD,
    RESERVED,
    START,
    UNKNOWN,
    Vocabulary,
    tokenize,
)
from jaxdial.models.batching import Pair, padded_size
from jaxdial.models.lstm.inference import Stepper
from jaxdial.models.lstm.network import Seq2Seq
from jaxdial.models.lstm.scoring import reply_log_probs
from jaxdial.models.lstm.settings import ModelSettings
from jaxdial.models.lstm.text import encode_context
from jaxdial.models.lstm.weights import Weights, assemble, weight_shapes
from jaxdial.search import IterativeBeam, Strategy
from jaxdial.search.constraints import SpecialTokens
from jaxdial.search.rules import Rules
from jaxdial.support.devices import replicate
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import read_lines, write_bytes
from jaxdial.support.formats import Format
from jaxdial.support.tensors import Tensors, read_tensors, write_tensors

CONFIG, VOCABULARY, WEIGHTS = "config.json", "vocab.txt", "model.safetensors"
BUNDLED = Path(__file__).parents[2] / "bundled"

# Short contexts share one width, as compiling costs more than padding.
_SMALLEST_WIDTH = 128
_LARGEST_BATCH = 64


class StoredModel(NamedTuple):
    """The content of the three files, as an upgrade step takes and returns it."""

    config: dict[str, Any]
    tokens: list[str]
    tensors: Tensors


FORMAT: Format[StoredModel] = Format(upgrades={})


@dataclass(frozen=True)
class TrainedModel:
    """The encoder-decoder as a `jaxdial.models.loading.DialogueModel`."""

    network: Seq2Seq
    vocabulary: Vocabulary
    settings: ModelSettings
    digest: str  # a short name for the weights, for signatures

    special = SpecialTokens(START, (END,), NEVER_IN_A_REPLY)
    padding, unknown, window = PAD, UNKNOWN, None
    thinking, lower_cases = False, True

    @property
    def max_context(self) -> int:
        return self.settings.max_context

    @property
    def vocabulary_size(self) -> int:
        return len(self.vocabulary)

    def own_strategies(self) -> list[Strategy]:
        return [IterativeBeam()]

    def search_defaults(self, strategy: Strategy) -> dict[str, Any]:
        return {}

    def largest_batch(self, rules: Rules) -> int:
        return _LARGEST_BATCH

    def encode_context(self, context: Context, reply_tokens: int = 0) -> list[int]:
        return encode_context(self.vocabulary, *context, self.max_context)

    def pair(self, context: Context | None, reply: str) -> Pair:
        """The context that says nothing is the partner's silence, which training data holds."""
        return Pair(self.encode_context(context or Context((), ())), [*self.encode(reply), END])

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(text)

    def spellings(self) -> list[bytes]:
        words = self.vocabulary.tokens[len(RESERVED) :]
        return [b""] * len(RESERVED) + [f" {word}".encode() for word in words]

    def as_written(self, text: str) -> str:
        return " ".join(tokenize(text)) or text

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
) -> None:
    """Write the three files, the config last: a folder that has one is complete.

    Args:
        folder: An existing folder.
        weights: The network's weights by name.
        vocabulary: The tokens, in the order of the embedding's rows.
        settings: The network's shape.
        training: The settings of the run, which the config keeps as a record.
    """
    stored = np.float16 if training["store_float16"] else np.float32
    write_tensors(folder / WEIGHTS, {name: np.asarray(w, stored) for name, w in weights.items()})
    write_bytes(folder / VOCABULARY, "".join(f"{token}\n" for token in vocabulary.tokens).encode())
    config = {
        "format_version": FORMAT.version,
        "architecture": "lstm-seq2seq",
        "model": settings.model_dump(),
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
    tokens = [line for _, line in read_lines(folder / VOCABULARY)]
    tensors, _ = read_tensors(folder / WEIGHTS)
    # Studies pin the digest, so it is that of the stored weights, before any upgrade.
    digest = _digest(tensors)
    try:
        stored = StoredModel(config, tokens, tensors)
        config, tokens, tensors = FORMAT.upgrade(stored, config["format_version"], folder / CONFIG)
        settings = ModelSettings.model_validate(config["model"])
    except (KeyError, ValidationError) as error:
        raise _damaged(folder / CONFIG) from error
    vocabulary = Vocabulary(tokens)
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    if vocabulary.tokens[: len(RESERVED)] != RESERVED or shapes != weight_shapes(
        settings, len(vocabulary)
    ):
        raise JaxdialError(
            f"{folder}: {WEIGHTS}, {VOCABULARY} and {CONFIG} do not fit together. "
            "Take all three from one training run."
        )
    # `jnp.asarray` would compile a program for each shape.
    weights = jax.device_put({name: tensor.astype(np.float32) for name, tensor in tensors.items()})
    return TrainedModel(assemble(settings, weights), vocabulary, settings, digest)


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
