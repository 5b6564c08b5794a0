"""Workload (a): the paper-size model, one context of 128 tokens, exactly 20 steps."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.floor import floor
from benchmarks.measuring import Report, Result, race, seconds
from benchmarks.torch_search import TorchSearch, same_candidates
from benchmarks.workloads import PAPER_VOCABULARY, random_model
from jaxdial import Beam, Greedy, IterativeBeam
from jaxdial.conversation.text import RESERVED
from jaxdial.decoding.decoder import Decoder
from jaxdial.search import Strategy
from jaxdial.support.devices import one_device

STEPS, WIDTH, ROUNDS = 20, 128, 7
REDUCED = ("bfloat16", "int8")
FIXED = {"min_length": STEPS - 1, "max_length": STEPS - 1}
CONTEXTS = np.random.default_rng(0).integers(len(RESERVED), PAPER_VOCABULARY, (1, WIDTH)).tolist()


def measure(data: Path) -> Report:
    model = random_model()
    decoder, peer = Decoder(model, "float32", one_device()), TorchSearch(model)
    report = Report([], [])
    for strategy in (Greedy(STEPS - 1), Beam(**FIXED), IterativeBeam(**FIXED)):
        _compare(decoder, peer, strategy, report)
    return report


def _compare(decoder: Decoder, peer: TorchSearch, strategy: Strategy, report: Report) -> None:
    iterative = isinstance(strategy, IterativeBeam)
    runs = {
        "ours": partial(decoder.search, CONTEXTS, strategy, 1),
        "peer": partial(peer.search, CONTEXTS, strategy, 1),
        "floor": floor(decoder.stepper, 1, WIDTH, strategy.to_rules().hypotheses, STEPS),
    }
    first = seconds(runs["ours"])
    if not same_candidates(runs["ours"](), runs["peer"]()) or peer.steps != STEPS:
        raise SystemExit(
            f"{strategy.name}: the peer did not find the same candidates in {STEPS} steps"
        )
    for precision in REDUCED if iterative else ():
        reduced = Decoder(decoder.model, precision, decoder.mesh)
        runs[precision] = partial(reduced.search, CONTEXTS, strategy, 1)
        runs[precision]()
    ms, name = race(runs, ROUNDS), f"(a) {strategy.name}"
    report.notes.append(f"{name} compiles in {first - ms['ours'] / 1000:.1f} s.")
    against_floor = partial(Result, against="floor", reference=ms["floor"], unit="ms")
    report.results.append(against_floor(name, ms["ours"], target=1.25 if iterative else None))
    report.results.append(Result(name, ms["ours"], "PyTorch", ms["peer"], "ms", 1))
    if iterative:
        report.results.append(
            against_floor("(a) the PyTorch peer's iter-beam", ms["peer"], target=2)
        )
        for precision in REDUCED:
            target = 0.6 if precision == min(REDUCED, key=ms.get) else None
            report.results.append(
                against_floor(f"{name}, {precision}", ms[precision], target=target)
            )
        many = partial(decoder.search, CONTEXTS, IterativeBeam(iterations=150, **FIXED), 1)
        many()
        wide = race({"150": many}, 1)["150"]
        report.results.append(Result("(a) 150 iterations", wide, "15", ms["ours"], "ms", 15))
