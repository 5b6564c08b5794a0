"""Users' dialogue files and data sets in, checked dialogues out."""

from jaxdial.corpus.dialogue_files import read_dialogues, read_splits
from jaxdial.corpus.named_datasets import CONVAI2, read_dataset, read_dataset_split
from jaxdial.corpus.reading import Reading

__all__ = [
    "CONVAI2",
    "Reading",
    "read_dataset",
    "read_dataset_split",
    "read_dialogues",
    "read_splits",
]
