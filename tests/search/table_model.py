"""A model whose logits are rows of a table, chosen by a hash of all that it has read."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp


class TableModel(NamedTuple):
    table: Any

    def start(self, context, max_length):
        return (), context

    def step(self, memory, state, token, position):
        state = (state * 31 + token + 7) % len(self.table)
        return self.table[state], state

    def plain(self, context, bos):
        """The same model as a function from a prefix to log-probabilities."""
        table = np.asarray(self.table, np.float64)

        def next_log_probs(prefix):
            state = context
            for token in (bos, *prefix):
                state = (state * 31 + token + 7) % len(table)
            row = table[state]
            return (row - logsumexp(row) if np.isfinite(row).any() else row).tolist()

        return next_log_probs


def assert_candidates(result, row, expected, eos):
    """`result` holds exactly `expected` for context `row`, and is blank after them."""
    result = jax.device_get(result)
    places, width = result.tokens.shape[1:]
    blank = [((), -np.inf, -np.inf)] * (places - len(expected))
    tokens, log_probs, scores = zip(*expected, *blank, strict=True)
    assert result.valid[row].tolist() == [True] * len(expected) + [False] * len(blank)
    assert result.tokens[row].tolist() == [[*t, *[eos] * (width - len(t))] for t in tokens]
    assert result.lengths[row].tolist() == [len(t) for t in tokens]
    np.testing.assert_allclose(result.log_probs[row], log_probs, atol=1e-3)
    np.testing.assert_allclose(result.scores[row], scores, atol=1e-3)
