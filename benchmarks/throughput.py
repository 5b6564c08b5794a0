"""Workload (b): the bundled model on real contexts, one at a time and at the best batch size."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.floor import floor
from benchmarks.measuring import Report, Result, race, seconds
from benchmarks.torch_search import TorchSearch, same_candidates
from benchmarks.workloads import sample_pairs
from jaxdial import Beam, Greedy, IterativeBeam
from jaxdial.decoding.decoder import Decoder
from jaxdial.models.lstm.folder import BUNDLED, load_model
from jaxdial.search import Strategy
from jaxdial.support.devices import one_device

ROUNDS, ALONE = 3, 8
# For each strategy: how many contexts are timed, and the batch sizes that each side may pick from.
PLANS = [(Greedy(), 256, (32, 128)), (Beam(), 128, (16, 32)), (IterativeBeam(), 24, (1, 2, 4))]

Search = Callable[[list[list[int]], Strategy, int], object]


def measure(data: Path) -> Report:
    model = load_model(BUNDLED)
    decoder, peer = Decoder(model, "float32", one_device()), TorchSearch(model)
    report = Report([], [])
    for strategy, count, sizes in PLANS:
        contexts = [pair.context for pair in sample_pairs(model, data, count)]
        report.results.append(_one_at_a_time(decoder, peer, strategy, contexts[:ALONE]))
        _batched(decoder, peer, strategy, contexts, sizes, report)
    return report


def _one_at_a_time(
    decoder: Decoder, peer: TorchSearch, strategy: Strategy, contexts: list
) -> Result:
    def each(search: Search) -> None:
        for context in contexts:
            search([context], strategy, 1)

    runs = {"ours": partial(each, decoder.search), "peer": partial(each, peer.search)}
    race(runs, 1)
    ours, theirs = (ms / len(contexts) for ms in race(runs, ROUNDS).values())
    return Result(f"(b) {strategy.name}, one context", ours, "PyTorch", theirs, "ms", 1)


def _batched(
    decoder: Decoder,
    peer: TorchSearch,
    strategy: Strategy,
    contexts: list,
    sizes: tuple,
    report: Report,
) -> None:
    iterative, name = isinstance(strategy, IterativeBeam), f"(b) {strategy.name}, batched"
    best = [_best_size(side.search, contexts, strategy, sizes) for side in (decoder, peer)]
    runs = {
        "ours": partial(decoder.search, contexts, strategy, best[0]),
        "peer": partial(peer.search, contexts, strategy, best[1]),
    }
    same = same_candidates(runs["ours"](), runs["peer"]())
    report.notes.append(
        f"{name}: batches of {best[0]}, and of {best[1]} for PyTorch; "
        f"the same candidates for {same} of {len(contexts)} contexts."
    )
    if iterative:
        runs |= _floors(decoder, peer, strategy, contexts, report)
    ms = {side: total / len(contexts) for side, total in race(runs, ROUNDS).items()}
    ours, theirs = ms.pop("ours"), ms.pop("peer")
    report.results.append(Result(name, ours, "PyTorch", theirs, "ms", 0.5 if iterative else 1))
    if iterative:
        report.results.append(Result(name, ours, "floor", min(ms.values()), "ms", 1))


def _best_size(search: Search, contexts: list, strategy: Strategy, sizes: tuple) -> int:
    trial = contexts[: max(4, *sizes) * 2]

    def cost(size: int) -> float:
        search(trial[:size], strategy, size)
        return seconds(lambda: search(trial, strategy, size))

    return min(sizes, key=cost)


def _floors(
    decoder: Decoder, peer: TorchSearch, strategy: Strategy, contexts: list, report: Report
) -> dict[str, Callable[[], object]]:
    """The products of as many steps as the rules take for these contexts, at two batch sizes."""
    steps = []
    for context in contexts:
        peer.search([context], strategy, 1)
        steps.append(peer.steps)
    width, rows = round(np.mean([len(c) for c in contexts])), strategy.to_rules().hypotheses
    report.notes.append(f"(b) contexts have {width} tokens and need {np.mean(steps):.1f} steps.")

    def whole(batch: int) -> Callable[[], object]:
        shares = [round(part.mean()) for part in np.reshape(steps, (-1, batch))]
        runs = [floor(decoder.stepper, batch, width, rows, share) for share in shares]
        return lambda: [run() for run in runs]

    return {f"floor {batch}": whole(batch) for batch in (1, 4)}
