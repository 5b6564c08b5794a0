"""Scoring shares what texts have in common, and gives each what it would get alone."""

import numpy as np
import pytest

from jaxdial.decoding.decoder import load_decoder
from jaxdial.models.batching import Pair
from jaxdial.models.transformers import scoring
from tests.models.transformers.tiny import write_model


def test_a_shared_prompt_is_read_once():
    prompt = list(range(300))
    (tree,) = scoring.trees_of([Pair(prompt, [first, 7, 8]) for first in range(15)])
    assert len(tree.tokens) == 300 + 15 * 2
    assert len(tree.targets) == 15 * 3


@pytest.mark.parametrize("window", [None, 9])
def test_a_batch_scores_as_each_pair_alone(tmp_path, monkeypatch, window):
    folder = write_model(tmp_path, model_type="mistral", sliding_window=window)
    decoder, rng = load_decoder(folder, "float32"), np.random.default_rng(0)
    # Few tokens, so that the tree branches at every depth, and some pairs begin others.
    prompts = [rng.integers(3, 5, length).tolist() for length in (1, 3, 70)]
    pairs = [
        Pair(prompts[rng.integers(3)], rng.integers(3, 5, rng.integers(1, 25)).tolist())
        for _ in range(40)
    ]
    monkeypatch.setattr(scoring, "_TREE_GROWTH", 150)
    assert len(list(scoring.trees_of(pairs))) > 2
    alone = [decoder.score([pair])[0] for pair in pairs]
    np.testing.assert_allclose(decoder.score(pairs), alone, atol=1e-3)
