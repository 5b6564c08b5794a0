import json
from pathlib import Path

import jax.numpy as jnp

from jaxdial.search import search
from jaxdial.search.strategies import STRATEGIES
from tests.search.table_model import TableModel, assert_candidates


def test_every_reference_case(subtests):
    reference = json.loads(Path(__file__).with_name("search_cases.json").read_text())
    bos, eos = reference["bos"], reference["eos"]
    assert reference["cases"]
    for number, case in enumerate(reference["cases"]):
        with subtests.test(case=number):
            model = TableModel(jnp.array(reference["tables"][case["table"]]))
            strategy = STRATEGIES[case["strategy"]](**case["settings"])
            contexts = jnp.array(case["contexts"])
            result = search(model, contexts, strategy, bos=bos, eos=eos, banned=(bos,))
            for row, candidates in enumerate(case["expected"]):
                expected = [(c["tokens"], c["log_prob"], c["score"]) for c in candidates]
                assert_candidates(result, row, expected, eos)
