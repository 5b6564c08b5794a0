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
    """Compare each precision's perplexity and selected replies on `data` with float32's."""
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
    exact = perplexities["float32"]
    for precision in PRECISIONS:
        if precision == "float32":
            continue
        name = f"(b) {precision}"
        changed = sum(a != b for a, b in zip(selected[precision], selected["float32"], strict=True))
        results += [
            Result(f"{name}, perplexity", perplexities[precision], "float32", exact, ""),
            Result(f"{name}, selected reply changed", changed, "all", len(contexts), "replies"),
        ]
    return Report(results, [])
