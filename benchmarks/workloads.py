"""The models and contexts that are timed."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np

from jaxdial.conversation.dialogues import examples_of
from jaxdial.conversation.text import RESERVED, Vocabulary
from jaxdial.dialogues import read_dialogues
from jaxdial.models.batching import Pair
from jaxdial.models.lstm.folder import TrainedModel
from jaxdial.models.lstm.settings import ModelSettings
from jaxdial.models.lstm.text import encode_examples
from jaxdial.models.lstm.weights import assemble, weight_shapes
from jaxdial.training.settings import PAPER

PAPER_VOCABULARY = 19_262


def random_model(
    settings: ModelSettings = PAPER.model, size: int = PAPER_VOCABULARY
) -> TrainedModel:
    """Random weights, with a wide output so that few candidates nearly tie."""
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(0, 1 if name in ("embedding", "output") else shape[0] ** -0.5, shape)
        for name, shape in weight_shapes(settings, size).items()
    }
    network = assemble(settings, {name: jnp.asarray(w, jnp.float32) for name, w in weights.items()})
    words = [*RESERVED, *(f"w{index}" for index in range(len(RESERVED), size))]
    return TrainedModel(network, Vocabulary(words), settings, "random")


def sample_pairs(model: TrainedModel, data: Path, count: int) -> list[Pair]:
    """A seeded sample of the file's contexts and replies."""
    examples = list(examples_of(read_dialogues(data)))
    chosen = np.random.default_rng(0).permutation(len(examples))[:count]
    sample = [examples[index] for index in chosen]
    return encode_examples(model.vocabulary, sample, model.settings.max_context)
