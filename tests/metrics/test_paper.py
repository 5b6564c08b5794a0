import numpy as np
import pytest

from jaxdial.metrics.paper import distinct_n
from tests.helpers import json_lines


def test_ngrams_do_not_cross_replies():
    assert distinct_n(["x y x", "X y"]) == [2 / 5, 2 / 5, 1 / 5]
    assert distinct_n([""]) == [0, 0, 0]


@pytest.mark.parametrize(
    ("system", "expected"),
    [("greedy", [0.469, 0.608, 0.617]), ("iter-beam", [0.591, 0.675, 0.602])],
)
def test_diversity_of_the_papers_transcripts(reference_data, system, expected):
    conversations = json_lines(reference_data / "paper/transcripts.jsonl")
    values = [
        distinct_n(turn["text"] for turn in conversation["turns"] if turn["speaker"] == "system")
        for conversation in conversations
        if conversation["system"] == system
    ]
    assert np.mean(values, axis=0) == pytest.approx(expected, abs=1e-3)
