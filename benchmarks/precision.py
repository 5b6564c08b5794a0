"""What reduced precision costs in quality, on workload (b)."""

import math
from pathlib import Path

from benchmarks.measuring import Report, Result
from benchmarks.workloads import sample_pairs
from jaxdial import IterativeBeam
from jaxdial.decoding.decoder import Decoder
from jaxdial.models.lstm.folder import BUNDLED, load_model
from jaxdial.models.settings import PRECISIONS
from jaxdial.support.devices import one_device

SCORED, SEARCHED = 512, 100


def measure(data: Path) -> Report:
    model = load_model(BUNDLED)
    pairs = sample_pairs(model, data, SCORED)
    contexts = [pair.context for pair in pairs[:SEARCHED]]
    tokens = sum(len(pair.reply) for pair in pairs)
    perplexities, selected = {}, {}
    for precision in PRECISIONS:
        decoder = Decoder(model, precision, one_device())
        perplexities[precision] = math.exp(-decoder.score(pairs).sum() / tokens)
        selected[precision] = [reply.text for reply in decoder.search(contexts, IterativeBeam(), 2)]
    results = []
    for precision in PRECISIONS[1:]:
        name, exact = f"(b) {precision}", perplexities["float32"]
        changed = sum(a != b for a, b in zip(selected[precision], selected["float32"], strict=True))
        results += [
            Result(f"{name}, perplexity", perplexities[precision], "float32", exact, "", 1.01),
            Result(
                f"{name}, selected reply changed", changed, "all", len(contexts), "replies", 0.1
            ),
        ]
    return Report(results, [])
