"""A run's dialogues: where they come from, their split, and their token ids."""

import hashlib
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxdial.conversation.dialogues import Dialogue, examples_of, texts_of
from jaxdial.conversation.text import Vocabulary
from jaxdial.corpus import CONVAI2, read_dataset, read_dialogues, read_splits
from jaxdial.models.batching import Pair
from jaxdial.models.lstm.text import encode_examples
from jaxdial.support.errors import JaxdialError
from jaxdial.training.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sources:
    """`train` if it is set, else `dataset`, else ConvAI2. `glove` is `840B`, a file, or None."""

    dataset: str | None = None
    train: Path | None = None
    valid: Path | None = None
    glove: str | None = None

    def absolute(self) -> "Sources":
        """The same dialogues, as a resumed run finds them from any working directory."""
        local = self.dataset and self.dataset != CONVAI2 and Path(self.dataset).exists()
        return replace(
            self,
            dataset=str(Path(self.dataset).absolute()) if self.dataset and local else self.dataset,
            train=self.train and self.train.absolute(),
            valid=self.valid and self.valid.absolute(),
        )

    def with_dialogues_of(self, given: "Sources") -> "Sources":
        """These sources, with the training and validation data that `given` names, if any."""
        origin = given if given.dataset or given.train else self
        return Sources(origin.dataset, origin.train, given.valid or self.valid, self.glove)


@dataclass(frozen=True)
class TrainingData:
    """The vocabulary of the training dialogues, and both splits as token ids."""

    vocabulary: Vocabulary
    train: list[Pair]
    valid: list[Pair]

    def digest(self) -> str:
        """Changes with anything in the data that a resumed run would notice."""
        return hashlib.sha256(
            repr((self.vocabulary.tokens, self.train, self.valid)).encode()
        ).hexdigest()


def load_data(sources: Sources, settings: Settings) -> TrainingData:
    """Read and encode a run's dialogues.

    Args:
        sources: Where they are. Without validation data, some episodes are set aside.
        settings: The run's limits on the vocabulary and on lengths, and its seed.

    Returns:
        The same data whenever the arguments and the files are the same.
    """
    if sources.train:
        train, valid = read_splits(sources.train)
    else:
        train, valid = read_dataset(sources.dataset or CONVAI2)
    if sources.valid:
        valid = read_dialogues(sources.valid)
    if not valid:
        train, valid = set_aside(train, settings.training.valid_fraction, settings.training.seed)
        log.info("no validation data: set aside %d of the episodes", len(valid))
    vocabulary = Vocabulary.from_texts(texts_of(train), settings.training.max_vocabulary)
    max_context = settings.model.max_context
    # A reply that is cut loses its end token too, so the model is not taught to stop there.
    cut = [
        Pair(context, reply[: settings.training.max_reply + 1])
        for context, reply in encode_examples(vocabulary, examples_of(train), max_context)
    ]
    return TrainingData(
        vocabulary, cut, encode_examples(vocabulary, examples_of(valid), max_context)
    )


def set_aside(
    dialogues: list[Dialogue], fraction: float, seed: int
) -> tuple[list[Dialogue], list[Dialogue]]:
    """Split whole episodes into (training, validation), with at least one in each."""
    if len(dialogues) < 2:
        raise JaxdialError(
            "The training data holds one dialogue, so none can be set aside for validation. "
            "Add dialogues, or pass --valid FILE."
        )
    count = min(max(1, round(fraction * len(dialogues))), len(dialogues) - 1)
    held = set(np.random.default_rng(seed).permutation(len(dialogues))[:count].tolist())
    return (
        [dialogue for index, dialogue in enumerate(dialogues) if index not in held],
        [dialogue for index, dialogue in enumerate(dialogues) if index in held],
    )
