"""Users' dialogue files and data sets in, checked dialogues out."""

from jaxdial.corpus.dialogue_files import read_dialogues, read_splits
from jaxdial.corpus.named_datasets import CONVAI2, read_dataset

__all__ = ["CONVAI2", "read_dataset", "read_dialogues", "read_splits"]
