"""Whether calibration is right, on simulated studies: `python -m benchmarks.coverage [PART...]`."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import simulated_items
from benchmarks import simulated_ratings as simulate
from jaxdial.calibration.methods import fit
from jaxdial.calibration.models.contrasts import find_contrasts
from jaxdial.calibration.sampling.sampler import SamplerSettings
from jaxdial.ratings import Ratings
from jaxdial.reporting.tables import TextTable, markdown

STUDIES = 200
SHORT = SamplerSettings(chains=1, warmup=200, draws=500)
# Each kind of rating, with the method that suits it.
METHODS = {"points": "fitted", "stars": "ordinal", "flags": "fitted"}


class Size(NamedTuple):
    """A study's systems and annotators, and the ratings that each annotator gives."""

    systems: int
    annotators: int
    each: int


SMALL, LARGE = Size(50, 300, 4), Size(50, 5000, 20)


def draws(ratings: Ratings, method: str, seed: int) -> np.ndarray:
    """[draws, systems] scores, from one short chain."""
    return fit(ratings, "paper" if method == "binary" else method, 200, seed).scores


def studies_of(
    kind: str, size: Size, confounded: bool, studies: int
) -> Iterator[tuple[Ratings, np.ndarray]]:
    """Simulated ratings of that kind, with their systems' true scores."""
    for seed in range(studies):
        rng = np.random.default_rng(seed)
        biases = rng.normal(0, simulate.BIAS, size.annotators)
        design = simulate.assign(rng, size.systems, biases, size.each, confounded)
        yield simulate.rate(kind, design, biases, rng)


def assignment_coverage(kind: str, size: Size, confounded: bool, studies: int) -> np.ndarray:
    """[studies, 2] the share of differences whose 95% interval holds the truth, and their width."""
    found = []
    for seed, (ratings, truth) in enumerate(studies_of(kind, size, confounded, studies)):
        scores = draws(ratings, METHODS[kind], seed)
        low, high = np.quantile(simulate.differences(scores), [0.025, 0.975], axis=0)
        found.append((simulate.covered(scores, truth), np.mean(high - low)))
    return np.array(found)


def alarm_rate(kind: str, size: Size, confounded: bool, studies: int) -> float:
    """The share of studies whose audit says that they contradict the paper's model."""
    made = studies_of(kind, size, confounded, studies)
    return float(np.mean([find_contrasts(ratings).contradict_assumption() for ratings, _ in made]))


def coverage(method: str, own_model: bool, studies: int = STUDIES // 2) -> np.ndarray:
    """[studies] the share of differences covered, where 40 annotators each rate 4 of 8 systems."""
    rng = np.random.default_rng(0)
    design, shares = simulate.some_of_each(rng, 8, 40, 4), []
    for seed in range(studies):
        if own_model:
            ratings, truth = simulate.from_model(method, design, rng)
        else:
            ratings, truth = simulate.rounded(design, rng)
        shares.append(simulate.covered(draws(ratings, method, seed), truth))
    return np.array(shares)


def errors(loyalty: float | None) -> list[float]:
    """RMS error of differences: raw, paper, fitted. 40 annotators give 8 ratings to 8 systems.

    Each rating goes to its annotator's favourite with the chance `loyalty`, and else to any.
    """
    rng, annotator, misses = np.random.default_rng(0), np.repeat(np.arange(40), 8), []
    for seed in range(STUDIES // 2):
        system = np.arange(320) % 8
        if loyalty is not None:
            system = np.where(rng.random(320) < loyalty, annotator % 8, rng.integers(0, 8, 320))
        ratings, truth = simulate.rounded(simulate.Design(system, annotator), rng)
        raw = np.bincount(system, ratings.score) / np.bincount(system)
        found = [raw, *(draws(ratings, method, seed).mean(0) for method in ("paper", "fitted"))]
        misses.append(simulate.differences(np.array(found) - truth))
    return np.sqrt(np.mean(np.square(misses), axis=(0, 2))).tolist()


def item_coverage(kind: str, uneven: bool, use_items: bool, studies: int) -> np.ndarray:
    """[studies, 2] the share of differences and of scores covered: 8 systems and 15 prompts."""
    rng = np.random.default_rng(0)
    design, shares = simulated_items.every_reply(rng, 8, 30, 15, 3), []
    for seed in range(studies):
        ratings, truth = simulated_items.rate_replies(kind, *design, uneven, rng)
        scores = draws(ratings if use_items else replace(ratings, item=None), METHODS[kind], seed)
        low, high = np.quantile(scores, [0.025, 0.975], axis=0)
        shares.append((simulate.covered(scores, truth), np.mean((low <= truth) & (truth <= high))))
    return np.array(shares)


def _with_error(shares: np.ndarray) -> str:
    if len(shares) == 1:
        return f"{shares[0]:.1%}"
    return f"{shares.mean():.1%} ± {100 * shares.std(ddof=1) / np.sqrt(len(shares)):.1f}"


def _assignment_table(size: Size, exact: tuple[int, int], sampled: tuple[int, int]) -> TextTable:
    """The numbers of random and of confounded studies are given for exact draws and for NUTS."""
    rows = []
    for kind, method in METHODS.items():
        row = [kind, method]
        counts = exact if kind == "points" else sampled
        for confounded, studies in zip((False, True), counts, strict=True):
            shares, widths = assignment_coverage(kind, size, confounded, studies).T
            row += [f"{_with_error(shares)} ({studies})", f"{widths.mean():.3g}"]
        rows.append(tuple(row))
    return TextTable(["ratings", "method", "at random", "width", "confounded", "width"], rows)


def _alarm_table() -> TextTable:
    rows = []
    for size in (Size(8, 40, 4), SMALL):
        for kind in METHODS:
            rates = (alarm_rate(kind, size, confounded, STUDIES) for confounded in (False, True))
            rows.append((kind, *map(str, size[:2]), *(f"{rate:.1%}" for rate in rates)))
    return TextTable(["ratings", "systems", "annotators", "at random", "confounded"], rows)


def _model_table() -> TextTable:
    rows = []
    for model in ("paper", "fitted", "ordinal", "binary"):
        rounded = "" if model == "binary" else _with_error(coverage(model, own_model=False))
        rows.append((model, _with_error(coverage(model, own_model=True)), rounded))
    return TextTable(["model", "its own data", "rounded stars"], rows)


def _error_table() -> TextTable:
    designs = {"each system once": None, "at random": 0, "half to one": 0.5, "80% to one": 0.8}
    rows = [(name, *(f"{e:.3f}" for e in errors(loyalty))) for name, loyalty in designs.items()]
    return TextTable(["an annotator's ratings", "raw", "paper", "fitted"], rows)


def _item_table(studies: int = 40) -> TextTable:
    designs = [(kind, uneven, True) for kind in METHODS for uneven in (False, True)]
    rows = []
    for kind, uneven, use_items in [*designs, ("points", False, False)]:
        words = kind, "matter unevenly" if uneven else "matter", "yes" if use_items else "no"
        rows.append((*words, *map(_with_error, item_coverage(kind, uneven, use_items, studies).T)))
    return TextTable(["ratings", "prompts", "--item", "differences", "scores"], rows, (0, 1, 2))


PARTS = {
    "small": partial(_assignment_table, SMALL, exact=(50, 50), sampled=(30, 30)),
    "large": partial(_assignment_table, LARGE, exact=(20, 20), sampled=(1, 3)),
    "audit": _alarm_table,
    "models": _model_table,
    "errors": _error_table,
    "items": _item_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; or all")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    for part in parts:
        print(f"{part}:", markdown(PARTS[part]()), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
