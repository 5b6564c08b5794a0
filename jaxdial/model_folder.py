"""A trained model on disk: `config.json`, `vocab.txt` and `model.safetensors`."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy
from jax.sharding import Mesh
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from jaxdial.batching import Pair, encode_context, padded_size
from jaxdial.devices import replicate
from jaxdial.dialogue import Context
from jaxdial.errors import JaxdialError
from jaxdial.files import check_version, read_lines, write_bytes
from jaxdial.models.inference import Stepper
from jaxdial.models.scoring import reply_log_probs
from jaxdial.models.seq2seq import Seq2Seq
from jaxdial.models.weights import Weights, assemble, weight_shapes
from jaxdial.search.constraints import SpecialTokens
from jaxdial.settings import ModelSettings, Settings
from jaxdial.text import END, NEVER_IN_A_REPLY, PAD, RESERVED, START, UNKNOWN, Vocabulary

FORMAT_VERSION = 1
CONFIG, VOCABULARY, WEIGHTS = "config.json", "vocab.txt", "model.safetensors"
BUNDLED = Path(__file__).parent / "bundled"

# Short contexts share one width, as compiling costs more than padding.
_SMALLEST_WIDTH = 128


@dataclass(frozen=True)
class TrainedModel:
    """The encoder-decoder as a `jaxdial.loading.DialogueModel`."""

    network: Seq2Seq
    vocabulary: Vocabulary
    settings: ModelSettings
    digest: str  # a short name for the weights, for signatures

    special = SpecialTokens(START, (END,), NEVER_IN_A_REPLY)
    padding, unknown, largest_batch = PAD, UNKNOWN, 64

    @property
    def max_context(self) -> int:
        return self.settings.max_context

    def encode_context(self, context: Context, reply_tokens: int = 0) -> list[int]:
        return encode_context(self.vocabulary, *context, self.max_context)

    def encode_reply(self, text: str) -> list[int]:
        return [*self.vocabulary.encode(text), END]

    def decode(self, tokens: list[int]) -> str:
        return self.vocabulary.decode(tokens)

    def width(self, tokens: int) -> int:
        return min(padded_size(tokens, _SMALLEST_WIDTH), self.max_context)

    def stepper(self, precision: str, mesh: Mesh) -> Stepper:
        return Stepper.of(replicate(self.network, mesh), precision)

    def score(self, stepper: Stepper, pairs: Sequence[Pair], mesh: Mesh) -> NDArray[np.float64]:
        return reply_log_probs(stepper, pairs, mesh)


def save_model(folder: Path, weights: Weights, vocabulary: Vocabulary, settings: Settings) -> None:
    """Write the three files, the config last: a folder that has one is complete."""
    stored = np.float16 if settings.training.store_float16 else np.float32
    write_tensors(folder / WEIGHTS, {name: np.asarray(w, stored) for name, w in weights.items()})
    write_bytes(folder / VOCABULARY, "".join(f"{token}\n" for token in vocabulary.tokens).encode())
    config = {
        "format_version": FORMAT_VERSION,
        "architecture": "lstm-seq2seq",
        "model": settings.model.model_dump(),
        "training": settings.training.model_dump(),
    }
    write_bytes(folder / CONFIG, json.dumps(config, indent=2).encode() + b"\n")


def load_model(folder: Path) -> TrainedModel:
    if not (folder / CONFIG).is_file():
        raise JaxdialError(
            f"{folder}: is not a model folder, as it has no {CONFIG}. Pass the --out of a "
            "training run, no model for the bundled one, or a Hub name that starts with no folder."
        )
    settings = _read_settings(folder / CONFIG)
    vocabulary = Vocabulary([line for _, line in read_lines(folder / VOCABULARY)])
    tensors, _ = read_tensors(folder / WEIGHTS)
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    if vocabulary.tokens[: len(RESERVED)] != RESERVED or shapes != weight_shapes(
        settings, len(vocabulary)
    ):
        raise JaxdialError(
            f"{folder}: {WEIGHTS}, {VOCABULARY} and {CONFIG} do not fit together. "
            "Take all three from one training run."
        )
    weights = {name: jnp.asarray(tensor.astype(np.float32)) for name, tensor in tensors.items()}
    digest = hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors)))
    return TrainedModel(assemble(settings, weights), vocabulary, settings, digest.hexdigest()[:12])


def _read_settings(path: Path) -> ModelSettings:
    try:
        config = json.loads("\n".join(line for _, line in read_lines(path)))
        check_version(path, config["format_version"], FORMAT_VERSION)
        return ModelSettings.model_validate(config["model"])
    except (json.JSONDecodeError, RecursionError, KeyError, TypeError, ValidationError) as error:
        raise JaxdialError(
            f"{path}: is damaged, or is not a jaxdial config. Restore it from the training run."
        ) from error


def write_tensors(
    path: Path, tensors: Mapping[str, ArrayLike], metadata: dict[str, str] | None = None
) -> None:
    # safetensors writes non-contiguous arrays wrongly, and its own files are private (0600).
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata))


def read_tensors(path: Path) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except (OSError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise JaxdialError(f"{path}: is missing or damaged ({error}). Restore it.") from error
