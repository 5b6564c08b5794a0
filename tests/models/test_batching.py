import numpy as np
import pytest

from jaxdial.conversation.text import END, PAD, START, Vocabulary
from jaxdial.models.batching import Pair, length_batches, padded_size
from jaxdial.models.lstm.text import collate, encode_context

VOCABULARY = Vocabulary.from_texts(["a b c d e f p q"])


@pytest.mark.parametrize(
    ("history", "persona", "room", "expected"),
    [
        (
            ["a b", "c", "d"],
            ["p", "q"],
            99,
            "<persona> p <persona> q <partner> a b <self> c <partner> d",
        ),
        (["a b", "c", "d"], ["p"], 8, "<persona> p <self> c <partner> d"),
        (["a b c d e f"], ["p q"], 8, "<persona> p q <partner> c d e f"),
        (["a b"], ["p " * 20], 8, "<persona> p p p p p <partner> b"),
        ([], [], 8, "<partner> __silence__"),
        ([" "], [""], 8, "<partner> __silence__"),
    ],
)
def test_contexts_lose_their_oldest_turns_first(history, persona, room, expected):
    assert VOCABULARY.decode(encode_context(VOCABULARY, history, persona, room)) == expected


def test_there_are_few_padded_sizes():
    sizes = {padded_size(size) for size in range(1, 513)}
    assert sorted(sizes) == [32, 48, 64, 96, 128, 192, 256, 384, 512]
    assert all(padded_size(size) >= size for size in range(513))


def test_batches_hold_each_example_once_with_little_padding():
    lengths = np.random.default_rng(0).integers(1, 400, 5000)
    batches = length_batches(lengths.tolist(), 32, np.random.default_rng(1))
    assert sorted(index for batch in batches for index in batch) == list(range(5000))
    assert sum(len(batch) < 32 for batch in batches) == 1
    assert sum(padded_size(int(lengths[b].max())) * len(b) for b in batches) < 1.25 * lengths.sum()


def test_a_batch_of_equally_long_replies_keeps_every_target():
    batch = collate([Pair([9], [10] * 24)] * 4, rows=4)
    assert (batch.targets == 10).sum() == 96


def test_targets_follow_their_inputs_by_one():
    batch = collate([Pair([9], [10, 11, END]), Pair([9, 9], [END])], rows=3)
    real = batch.targets != PAD
    assert batch.targets[real].tolist() == [10, 11, END, END]
    assert batch.inputs[batch.rows, batch.positions][real].tolist() == [START, 10, 11, START]
