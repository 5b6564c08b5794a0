"""A run's dialogues: where they come from, their split, and their token ids."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxdial.conversation.dialogues import Dialogue, examples_of, texts_of
from jaxdial.conversation.text import Vocabulary
from jaxdial.corpus import CONVAI2, Reading, read_dataset, read_dialogues, read_splits
from jaxdial.models.batching import Pair
from jaxdial.models.lstm.text import encode_examples
from jaxdial.support.errors import JaxdialError
from jaxdial.training.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sources:
    """Where a run's data is. A checkpoint stores it, so every field needs a default.

    Attributes:
        dataset: A data set's name or path. With neither this nor `train`, it is ConvAI2.
        train: A dialogue file to train on instead.
        valid: A dialogue file to validate on.
        glove: `840B`, a file of vectors, or None.
        dataset_config: The data set's configuration.
        split: The part of the data set to train on, as `datasets` writes it.
        valid_split: The part of it to validate on.
        encoding: That of `train` and `valid`, if it is not UTF-8.
    """

    dataset: str | None = None
    train: Path | None = None
    valid: Path | None = None
    glove: str | None = None
    dataset_config: str | None = None
    split: str | None = None
    valid_split: str | None = None
    encoding: str | None = None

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
        """These sources, with whatever `given` says of the training and validation data."""
        kept = self
        if given.dataset:
            kept = replace(kept, train=None)
        if given.train:
            kept = replace(kept, dataset=None, dataset_config=None, split=None, valid_split=None)
        if given.valid or given.valid_split:
            kept = replace(kept, valid=None, valid_split=None)
        changes = {name: value for name, value in vars(given).items() if value and name != "glove"}
        return replace(kept, **changes)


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


def load_data(sources: Sources, settings: Settings, digest: str | None = None) -> TrainingData:
    """Read and encode a run's dialogues.

    Args:
        sources: Where they are. Without validation data, some episodes are set aside.
        settings: The run's limits on the vocabulary and on lengths, and its seed.
        digest: That of the data that a resumed run began with. If jaxdial then read the same
            files otherwise, they are read in that way again.

    Returns:
        The same data whenever the arguments and the files are the same.
    """
    try:
        data = _load(sources, settings, Reading(sources.encoding))
    except JaxdialError:
        if digest and (earlier := _as_first_read(sources, settings, digest)):
            return earlier
        raise
    if digest and data.digest() != digest:
        return _as_first_read(sources, settings, digest) or data
    return data


def _as_first_read(sources: Sources, settings: Settings, digest: str) -> TrainingData | None:
    with suppress(JaxdialError):
        data = _load(sources, settings, Reading(sources.encoding, as_first_read=True))
        if data.digest() == digest:
            log.warning(
                'This run began when jaxdial trained on reasoning and on "weight": 0, and dropped '
                'a persona beside "messages". It goes on so. A new run reads them rightly.'
            )
            return data
    return None


def _load(sources: Sources, settings: Settings, reading: Reading) -> TrainingData:
    if sources.train:
        train, valid = read_splits(sources.train, reading)
    else:
        name, config = sources.dataset or CONVAI2, sources.dataset_config
        train, valid = read_dataset(name, config, sources.split, sources.valid_split, reading)
    if sources.valid:
        valid = read_dialogues(sources.valid, reading)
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
