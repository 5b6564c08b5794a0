"""Users' dialogues, data sets and replies files in, checked values out."""

from jaxdial.corpus.dialogue_files import read_dialogues, read_splits
from jaxdial.corpus.named_datasets import CONVAI2, read_dataset, read_dataset_split
from jaxdial.corpus.reading import Reading
from jaxdial.corpus.reply_files import read_replies, write_replies
from jaxdial.corpus.reply_sets import Item, ReplySet, SystemReply

__all__ = [
    "CONVAI2",
    "Item",
    "Reading",
    "ReplySet",
    "SystemReply",
    "read_dataset",
    "read_dataset_split",
    "read_dialogues",
    "read_replies",
    "read_splits",
    "write_replies",
]
