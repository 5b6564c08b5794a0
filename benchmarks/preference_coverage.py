"""The model of preferences on simulated studies: `python -m benchmarks.preference_coverage PART`.

The studies of one row share their design, and so one compiled program.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from jaxdial.calibration.models.many_votes import fit_many_votes
from jaxdial.calibration.models.pairwise import fit_pairwise
from jaxdial.calibration.pairwise_analysis import MOST_CHOICES_FOR_NUTS, fit_choices
from jaxdial.calibration.results import pairs_table
from jaxdial.calibration.sampling.sampler import SamplerSettings
from jaxdial.ratings import Preferences
from jaxdial.reporting.tables import TextTable, markdown
from tests.calibration import simulated_votes as simulate

_SHORT = SamplerSettings(chains=1, warmup=200, draws=500)
# Whether annotators are unruly, and the spreads of the prompts' effects and of tastes.
CROWDS = {
    "as in the model": (False, 0, 0),
    "prompts matter": (False, 0.8, 0),
    "unruly": (True, 0, 0),
    "unruly, and prompts matter unevenly": (True, 0.8, 0),
    "with favourite systems": (False, 0, 0.5),
    "all of these": (True, 0.8, 0.5),
}
Size = tuple[int, int, int, int]  # systems, annotators, prompts and choices
SMALL: Size = (8, 30, 15, 600)
LARGE: list[Size] = [(8, 30, 15, 6000), (50, 2000, 1000, 30_000)]


def pairs_of(choices: Preferences, seed: int) -> pd.DataFrame:
    """The pairs in the order of the systems' names. NUTS runs one short chain."""
    if len(choices.outcome) > MOST_CHOICES_FOR_NUTS:
        return pairs_table(pd.DataFrame(fit_many_votes(choices, 1000, seed).strengths))
    return pairs_table(pd.DataFrame(fit_pairwise(choices, _SHORT, seed).strengths))


def _studies(size: Size, crowd: str, count: int) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    rng = np.random.default_rng(0)
    pairings = simulate.pair_at_random(rng, *size)
    for seed in range(count):
        choices, truth = simulate.prefer(pairings, *CROWDS[crowd], rng)
        yield pairs_of(choices, seed), truth


def _coverage(size: Size, crowd: str, count: int) -> str:
    shares = pd.Series(
        np.mean((pairs["low"] <= true) & (true <= pairs["high"]))
        for pairs, truth in _studies(size, crowd, count)
        for true in [truth[pairs["a"]] - truth[pairs["b"]]]
    )
    return f"{shares.mean():.1%} ± {100 * shares.sem():.1f} ({count})"


def coverage_table(sizes: list[Size], count: int) -> TextTable:
    """The share of the differences' 95% intervals that hold the truth."""
    rows = [(crowd, *(_coverage(size, crowd, count) for size in sizes)) for crowd in CROWDS]
    return TextTable(["annotators", *(f"{size[-1]:,} choices" for size in sizes)], rows)


def equals_table() -> TextTable:
    """How many studies of equal systems call a pair clear, and have an interval without 0."""
    counts = {
        (2, 10, 30, 120): 100,
        (20, 30, 15, 600): 40,
        (2, 30, 100, 6000): 400,
        (20, 100, 100, 6000): 200,
        (200, 2000, 1000, 50_000): 40,
    }
    rows = []
    for size, count in counts.items():
        rng, found = np.random.default_rng(0), []
        pairings = simulate.pair_at_random(rng, *size)
        for seed in range(count):
            pairs = pairs_of(_votes(pairings, np.zeros(size[0]), 0.8, 0.5, rng), seed)
            found.append((pairs["clear"].any(), (pairs["low"] * pairs["high"] > 0).any()))
        rows.append(tuple(map(str, (size[0], size[-1], count, *np.sum(found, axis=0)))))
    return TextTable(["systems", "choices", "studies", "any clear", "any interval"], rows, ())


def _votes(
    pairings: simulate.Pairings,
    quality: np.ndarray,
    interaction: float,
    tastes: float,
    rng: np.random.Generator,
) -> Preferences:
    left, right, annotator, item = pairings
    on_item, liking = (
        rng.normal(0, spread, (len(quality), group.max() + 1))
        for spread, group in ((interaction, item), (tastes, annotator))
    )
    on_item += quality[:, None]
    lead = on_item[left, item] - on_item[right, item]
    lead += liking[left, annotator] - liking[right, annotator]
    return simulate.choose(pairings, simulate.DavidsonCrowd(rng, annotator.max() + 1), lead, rng)


def convergence_table() -> TextTable:
    """How many studies converge with the default settings, among easy and awkward ones."""
    # The distance between neighbouring systems, and the spreads of the prompts and of tastes.
    kinds = {
        "close": (0.2, 0.8, 0.5),
        "lopsided": (4, 0.8, 0.5),
        "unanimous": (200, 0, 0),
        "alike within a prompt": (10, 40, 0),
        "alike within an annotator": (10, 0, 40),
    }
    counts = {(2, 1, 20, 20): 5, (2, 3, 12, 36): 8, (4, 10, 30, 200): 5, (5, 1, 150, 900): 1}
    rows = []
    for size, count in (counts | {(6, 40, 100, 3000): 1}).items():
        rng, row = np.random.default_rng(0), [str(size[0]), str(size[-1])]
        pairings = simulate.pair_at_random(rng, *size)
        for step, *spreads in kinds.values():
            made = (
                _votes(pairings, step * np.arange(size[0]), *spreads, rng) for _ in range(count)
            )
            converged = [not fit_choices(one, None, 0)[0].diagnostics.warnings() for one in made]
            row.append(f"{sum(converged)} of {count}")
        rows.append(tuple(row))
    return TextTable(["systems", "choices", *kinds], rows, ())


def run_parts(parts: dict[str, Callable[[], TextTable]], description: str | None) -> None:
    """Print the table of each of the `parts` that the command line names, or of all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; or all")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    for part in chosen:
        print(f"{part}:", markdown(parts[part]()), "", sep="\n", flush=True)


PARTS = {
    "nuts": partial(coverage_table, [SMALL], 40),
    "approximation": partial(coverage_table, LARGE, 60),
    "equals": equals_table,
    "convergence": convergence_table,
}

if __name__ == "__main__":
    run_parts(PARTS, __doc__)
