"""A run's dialogues: their split, and their token ids."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxdial.conversation.dialogues import Dialogue, examples_of, texts_of
from jaxdial.conversation.text import Vocabulary
from jaxdial.dialogues import CONVAI2, Reading, read_dataset, read_dialogues, read_splits
from jaxdial.dialogues.dialogue_files import Splits
from jaxdial.models.batching import Pair
from jaxdial.models.lstm.text import encode_examples
from jaxdial.support.errors import JaxdialError
from jaxdial.training.settings import Settings
from jaxdial.training.sources import Sources

log = logging.getLogger(__name__)


class Given(NamedTuple):
    """Dialogues that were passed from Python. They take the place of the `Sources`' own."""

    train: list[Dialogue] | None = None
    valid: list[Dialogue] | None = None


NOT_GIVEN = Given()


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


def load_data(
    sources: Sources,
    settings: Settings,
    digest: str | None = None,
    given: Given = NOT_GIVEN,
    vocabulary: Vocabulary | None = None,
) -> TrainingData:
    """Read a run's dialogues, and encode them for the LSTM.

    Args:
        sources: Where they are. Without validation data, some episodes are set aside.
        settings: The run's limits on the vocabulary and on lengths, and its seed.
        digest: That of the data that a resumed run began with. If jaxdial then read the same
            files otherwise, they are read in that way again.
        given: Dialogues that were passed from Python.
        vocabulary: That of the model to start from. By default it is made from the dialogues.

    Returns:
        The same data whenever the arguments and the files are the same.
    """

    def load(as_first_read: bool) -> TrainingData:
        splits = read_dialogues_of(sources, settings, given, as_first_read)
        return _encoded(splits, settings, vocabulary)

    try:
        data = load(as_first_read=False)
    except JaxdialError:
        if digest and (earlier := _as_first_read(load, digest)):
            return earlier
        raise
    if digest and data.digest() != digest:
        return _as_first_read(load, digest) or data
    return data


def _as_first_read(load: Callable[[bool], TrainingData], digest: str) -> TrainingData | None:
    with suppress(JaxdialError):
        data = load(True)
        if data.digest() == digest:
            log.warning(
                'This run began when jaxdial trained on reasoning and on "weight": 0, and dropped '
                'a persona beside "messages". It goes on so. A new run reads them rightly.'
            )
            return data
    return None


def read_dialogues_of(
    sources: Sources, settings: Settings, given: Given, as_first_read: bool = False
) -> Splits:
    """A run's training and validation dialogues. The arguments are those of `load_data`."""
    reading = Reading(sources.encoding, as_first_read=as_first_read)
    if given.train:
        train, valid = Splits(given.train, [])
    elif sources.train:
        train, valid = read_splits(sources.train, reading)
    else:
        name, config = sources.dataset or CONVAI2, sources.dataset_config
        train, valid = read_dataset(name, config, sources.split, sources.valid_split, reading)
    if given.valid:
        valid = given.valid
    elif sources.valid:
        valid = read_dialogues(sources.valid, reading)
    if not valid:
        train, valid = set_aside(train, settings.training.valid_fraction, settings.training.seed)
        log.info("no validation data: set aside %d of the episodes", len(valid))
    return Splits(train, valid)


def _encoded(splits: Splits, settings: Settings, vocabulary: Vocabulary | None) -> TrainingData:
    train, valid = splits
    if vocabulary is None:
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
