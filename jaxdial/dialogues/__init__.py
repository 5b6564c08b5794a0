"""Users' dialogues and data sets in, checked values out."""

from jaxdial.dialogues.dialogue_files import read_evaluated, read_splits
from jaxdial.dialogues.named_datasets import CONVAI2, read_dataset, read_dataset_split
from jaxdial.dialogues.reading import Reading
from jaxdial.dialogues.source import read_dialogues

__all__ = [
    "CONVAI2",
    "Reading",
    "read_dataset",
    "read_dataset_split",
    "read_dialogues",
    "read_evaluated",
    "read_splits",
]
