"""`search_cases.json` was computed one hypothesis at a time, from the rules in docs/search.md."""

import json
from pathlib import Path

import numpy as np
import pytest

from jaxdial.search import advance, begin, rank
from jaxdial.search.strategies import STRATEGIES
from tests.search.table_model import TableModel, assert_candidates

REFERENCE = json.loads(Path(__file__).with_name("search_cases.json").read_text())
BOS, EOS = REFERENCE["bos"], REFERENCE["eos"]
# With one size for all tables and lengths, the cases need a third as many programs.
VOCABULARY, ROOM = 96, 40


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["strategy"])
def test_a_reference_case(case):
    table = np.float32(REFERENCE["tables"][case["table"]])
    impossible = [(0, 0), (0, VOCABULARY - table.shape[1])]
    model = TableModel(np.pad(table, impossible, constant_values=-np.inf))
    strategy = STRATEGIES[case["strategy"]](**case["settings"])
    contexts = np.int32(case["contexts"])
    slots = begin(model, contexts, strategy, bos=BOS, eos=EOS, banned=(BOS,), room=ROOM)
    result = rank(advance(model, slots, ROOM + 1))
    for row, candidates in enumerate(case["expected"]):
        expected = [(c["tokens"], c["log_prob"], c["score"]) for c in candidates]
        assert_candidates(result, row, expected, EOS)
