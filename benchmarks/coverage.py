"""Whether calibration is right, on simulated studies: `python -m benchmarks.coverage [PART...]`."""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import judged_ratings
from benchmarks import simulated_ratings as simulate
from jaxdial.calibration.contrasts import find_contrasts
from jaxdial.calibration.evidence import Spreads
from jaxdial.calibration.methods import fit
from jaxdial.calibration.planning import Design, plan_study
from jaxdial.calibration.sampler import SamplerSettings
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
    return fit(ratings, "paper" if method == "binary" else method, SHORT, seed).scores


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


def power(method: str, design: Design, studies: int = STUDIES) -> tuple[int, float, float]:
    """Annotators for a difference of 0.3 at 80%, the power promised, and the power simulated."""
    true, rng = Spreads(0.7, 0.65), np.random.default_rng(0)
    plan = plan_study(design, true, Spreads(1, 1) if method == "paper" else None, 0.3, 0.8)
    annotator, found = np.repeat(np.arange(plan.annotators), design.per_annotator), []
    for seed in range(studies):
        orders = rng.random((plan.annotators, design.systems)).argsort(axis=1)
        system = orders[:, np.arange(design.per_annotator) % design.systems].ravel()
        rated = simulate.Design(system, annotator)
        scores = rng.normal(2.5 + 0.3 * (system == 0) + rated.effects(rng, true.bias), true.noise)
        posterior = draws(rated.ratings(scores), method, seed)
        found.append(np.quantile(posterior[:, 0] - posterior[:, 1], 0.025) > 0)
    return plan.annotators, plan.power, float(np.mean(found))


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


def _power_table() -> TextTable:
    rows = []
    for method in ("fitted", "paper"):
        for design in (Design(3, 6), Design(4, 2)):
            annotators, planned, simulated = power(method, design)
            sizes = map(str, (*design, annotators))
            rows.append((method, *sizes, f"{planned:.0%}", f"{simulated:.0%}"))
    headers = ["method", "systems", "per annotator", "annotators", "planned", "simulated"]
    return TextTable(headers, rows)


PARTS = {
    "small": partial(_assignment_table, SMALL, exact=(50, 50), sampled=(30, 30)),
    "large": partial(_assignment_table, LARGE, exact=(20, 20), sampled=(1, 3)),
    "audit": _alarm_table,
    "models": _model_table,
    "errors": _error_table,
    "power": _power_table,
    "judge": judged_ratings.judge_table,
    "hanna": judged_ratings.hanna_table,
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
