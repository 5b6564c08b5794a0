"""llama-server takes a judge's schema, and SmolLM2's verdicts are read as it wrote them."""

import json

from integration_tests.programs import jaxdial
from tests.judging.helpers import stored
from tests.study.trials.helpers import reply_set, write_trial_study


def test_a_pair_is_judged_in_both_orders_and_only_once(smollm2, tmp_path):
    judge = smollm2 | {"name": "smollm2", "options": {"max_tokens": 200}, "concurrency": 1}
    folder = write_trial_study(tmp_path, "compare", reply_set(2, 1), judges=[judge])
    report = json.loads(jaxdial("judge", folder, "--json"))
    assert (report["requests"], report["questions"]["winner"]["answered"]) == (2, 2)
    first, second = stored(folder, "smollm2")
    assert first["systems"] == second["systems"][::-1]
    for verdict in (first, second):
        written = json.loads(verdict["written"], strict=False)["answer"]
        assert verdict["answer"] == {"A": "left", "B": "right", "tie": "tie"}[written]
    assert json.loads(jaxdial("judge", folder, "--json"))["requests"] == 0
