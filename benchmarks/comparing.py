"""The coverage of `jaxdial compare`'s intervals, its false claims, and its time and memory.

python -m benchmarks.comparing coverage [--data DIALOGUES]
python -m benchmarks.comparing equals
python -m benchmarks.comparing size [--systems 50 --items 5000 --words 150 --references]
"""

import argparse
import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import numpy as np

import jaxdial
from jaxdial.conversation.dialogues import Context
from jaxdial.metrics.diversity import diversity_figures
from jaxdial.metrics.jackknife import ItemSample, Scale, interval, mean_of
from jaxdial.metrics.overlap import overlap_figures
from jaxdial.replies import Item
from jaxdial.replies.item_files import read_items
from jaxdial.support.files import json_line

SIZES = (10, 30, 100)
_WORDS = np.array([np.base_repr(n, 36).lower() for n in range(36**2, 36**2 + 30_000)], object)
_ZIPF = np.cumsum(1 / np.arange(2, len(_WORDS) + 2))
_NO_INTERVAL = [np.nan, np.nan]
# Systems, items and reports. Many systems make many pairs, which take long.
EQUALS = [(2, 6, 400), (2, 10, 400), (2, 100, 200), (5, 10, 200), (20, 30, 40)]

Texts = dict[str, list[str]]


def simulated(rng: np.random.Generator, systems: int, words: int) -> Iterator[list[str]]:
    """A reference and each system's reply, without end. Lengths are log-normal with σ = 0.8 and a
    mean of about `words`. A reply copies a share of the reference, which differs by item, and
    15% of the replies say their end twice."""

    def drawn(length: int) -> np.ndarray:
        return _WORDS[np.searchsorted(_ZIPF, rng.random(length) * _ZIPF[-1])]

    while True:
        reference, ease = drawn(1 + int(0.7 * words * rng.lognormal(0, 0.8))), rng.beta(2, 3)
        texts = [reference]
        for system in range(systems):
            reply = drawn(1 + int(len(reference) * rng.lognormal(0.1 * (system % 2), 0.3)))
            copied = np.flatnonzero(rng.random(min(len(reply), len(reference))) < ease)
            reply[copied] = reference[copied]
            if rng.random() < 0.15:
                reply = np.append(reply, reply[rng.integers(len(reply)) :])
            texts.append(reply)
        yield [" ".join(text) for text in texts]


def simulated_population(rng: np.random.Generator) -> tuple[list[Item], Texts]:
    rows = [row for row, _ in zip(simulated(rng, 2, 50), range(4000), strict=False)]
    items = [Item(f"{n}", Context((), ()), (row[0],), f"{n}") for n, row in enumerate(rows)]
    return items, {"a": [row[1] for row in rows], "b": [row[2] for row in rows]}


def dialogue_population(path: Path) -> tuple[list[Item], Texts]:
    """One system echoes its partner, and the other says a line of its persona."""
    items = read_items(path)
    lines = [item.context.persona[n % len(item.context.persona)] for n, item in enumerate(items)]
    return items, {"a": [item.prompt for item in items], "b": lines}


def coverage(items: list[Item], texts: Texts, rng: np.random.Generator, runs: int) -> None:
    """Draw conversations from a population, and count the intervals that hold its own figures.

    Distinct-n depends on the number of items, so its true value is the mean over the draws.
    """
    episodes = np.unique([item.episode for item in items], return_inverse=True)[1]
    summed = overlap_figures(items, texts, "13a", lambda _: None)
    for system, own in texts.items():
        summed[system] |= {n: f for n, f in diversity_figures(own).items() if "distinct" not in n}
        summed[system]["yes in 10%"] = mean_of(
            1.0 * (rng.random(len(own)) < 0.1), Scale(0, 1, True)
        )
    whole = ItemSample.of(np.ones(len(items), bool), episodes)
    true = {name: [summed[s][name].resampled(whole)[0] for s in "ab"] for name in summed["a"]}
    cells = defaultdict(list)
    for size in SIZES:
        found = defaultdict(list)
        for _ in range(runs):
            drawn = np.flatnonzero(np.isin(episodes, rng.choice(whole.size, size, replace=False)))
            sample = ItemSample.of(np.ones(len(drawn), bool), episodes[drawn])
            a, b = (
                {n: replace(f, statistics=f.statistics[:, drawn]) for n, f in own.items()}
                | diversity_figures([texts[system][n] for n in drawn])
                for system, own in summed.items()
            )
            for name, figure in a.items():
                x, y = figure.resampled(sample), b[name].resampled(sample)
                alone = interval(x, figure.scale) or _NO_INTERVAL
                paired = interval(y - x, b[name].scale.less(figure.scale)) or _NO_INTERVAL
                found[name].append([x[0], y[0], *alone, *paired])
        for name, rows in found.items():
            x, y, *bounds = np.array(rows).T
            of_a, of_b = true.get(name) or (x.mean(), y.mean())
            cells[name].append(f"{held(of_a, *bounds[:2])} / {held(of_b - of_a, *bounds[2:])}")
    print("| a system's / a difference's |", " | ".join(map(str, SIZES)), "|")
    for name, row in cells.items():
        print(f"| {name} |", " | ".join(row), "|")


def held(true: float, low: np.ndarray, high: np.ndarray) -> str:
    """The share of the intervals that were given which hold the `true` value."""
    given = ~np.isnan(low)
    return f"{np.mean((low <= true) & (true <= high), where=given):.0%}" if given.any() else "none"


def equals(rng: np.random.Generator) -> None:
    """Count the reports that call any difference clear, between systems that write alike.

    Replies of a word or two have figures with few values, which suit Student's t least.
    """
    for (systems, items, reports), words in product(EQUALS, (2, 50)):
        claiming = 0
        for _ in range(reports):
            drawn = islice(simulated(rng, systems, words), items)
            rows = [
                {"system": f"s{system}", "prompt": f"{n}", "reply": reply, "reference": reference}
                for n, (reference, *replies) in enumerate(drawn)
                for system, reply in enumerate(rng.permutation(replies).tolist())
            ]
            claiming += any(pair["clear"] for pair in jaxdial.compare(rows)["differences"])
        print(f"{systems} systems, {items} items of {words} words: {claiming} of {reports} reports")


def size(arguments: argparse.Namespace, rng: np.random.Generator) -> None:
    """Time the reading and the figures, and then every pair."""
    with tempfile.TemporaryDirectory() as folder:
        path, rows = (
            Path(folder, "replies.jsonl"),
            simulated(rng, arguments.systems, arguments.words),
        )
        with path.open("wb") as file:
            for number, (reference, *replies) in zip(range(arguments.items), rows, strict=False):
                item = {"prompt": f"{number}", "reference": reference * arguments.references}
                file.writelines(
                    json_line(item | {"system": f"s{system}", "reply": reply})
                    for system, reply in enumerate(replies)
                    if rng.random() >= arguments.gaps
                )
        print(f"a file of {path.stat().st_size / 1e6:.0f} MB")
        began = time.process_time()
        result = jaxdial.compare(path)
    print(f"figures: {time.process_time() - began:.1f} s of CPU")
    began = time.process_time()
    print(f"{len(result['differences'])} pairs: {time.process_time() - began:.1f} s of CPU")
    print(f"memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["coverage", "equals", "size"])
    parser.add_argument("--data", type=Path, help="dialogues with personas, to draw from")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--systems", type=int, default=50)
    parser.add_argument("--items", type=int, default=5000)
    parser.add_argument("--words", type=int, default=150)
    parser.add_argument("--gaps", type=float, default=0, help="the share of replies left out")
    parser.add_argument("--references", action="store_true")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    if arguments.part == "size":
        size(arguments, rng)
    elif arguments.part == "equals":
        equals(rng)
    elif arguments.data:
        coverage(*dialogue_population(arguments.data), rng, arguments.runs)
    else:
        coverage(*simulated_population(rng), rng, arguments.runs)


if __name__ == "__main__":
    main()
