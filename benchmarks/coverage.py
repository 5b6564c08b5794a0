"""Whether calibrated scores are right, in simulation: `python -m benchmarks.coverage [PART...]`."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from benchmarks.preference_coverage import run_parts
from jaxdial.calibration.methods import fit
from jaxdial.calibration.models.contrasts import find_contrasts
from jaxdial.reporting.tables import TextTable
from tests.calibration import simulated_scores as simulate
from tests.calibration.simulated_scores import KINDS, LOGIT, Study

DRAWS = 200  # a quarter of them
NEAR_THE_MIDDLE = (40.0, 60.0)

# Each row gives the number of simulated studies, and their kind but for the kind of rating.
ASSIGNMENTS = {
    "50 systems, 300 × 4": (10, Study("", 50, 300, 4)),
    "the same, confounded": (10, Study("", 50, 300, 4, confounded=True)),
    "6 systems, 400 × 5, confounded": (40, Study("", 6, 400, 5, confounded=True)),
    "8 systems, 40 × 4": (50, Study("", 8, 40, 4)),
    "3 systems, 10 × 3": (150, Study("", 3, 10, 3)),
    "4 systems, 3 × 100, with tastes": (100, Study("", 4, 3, 100, taste=3)),
}
LARGE = {
    "50 systems, 5,000 × 20": (2, Study("", 50, 5000, 20)),
    "the same, confounded": (2, Study("", 50, 5000, 20, confounded=True)),
}
TASTES = {
    "8 systems, 20 × 40, with tastes": (60, Study("", 8, 20, 40, taste=5)),
    "the same, unruly": (60, Study("", 8, 20, 40, taste=5, unruly=True)),
    "4 systems, 30 × 4 chats of 10 turns": (150, Study("", 4, 30, 4, turns=10, chat=1.5 * LOGIT)),
}
_ON_PROMPTS = Study("", 8, 30, 3, items=15, qualities=NEAR_THE_MIDDLE)
ITEMS = {
    "8 systems on 15 prompts, 3 ratings a reply": (50, _ON_PROMPTS),
    "the same, uneven": (50, _ON_PROMPTS._replace(uneven=True)),
}
FOR_NUTS = {
    "flags, 3 systems, 10 × 3": Study("flags", 3, 10, 3),
    "stars, 4 systems, 3 × 40, with tastes": Study("stars", 4, 3, 40, taste=3),
    "stars, 6 systems, 100 × 5, confounded": Study("stars", 6, 100, 5, confounded=True),
    "flags, 8 systems on 15 prompts": _ON_PROMPTS._replace(kind="flags"),
    "rare flags, 4 systems, 100 × 12": Study("flags", 4, 100, 12, taste=4, qualities=(15, 35)),
    "slider, 4 systems, 30 × 12, with tastes": Study("slider", 4, 30, 12, taste=5),
}


def coverage(study: Study, count: int) -> np.ndarray:
    """[count] the share of each study's differences whose 95% interval holds the truth."""
    studies = (study.simulate(seed) for seed in range(count))
    return np.array(
        [simulate.covered(fit(one, None, DRAWS).scores, truth) for one, truth in studies]
    )


def _with_error(shares: np.ndarray) -> str:
    return f"{100 * shares.mean():.1f} ± {100 * shares.std(ddof=1) / np.sqrt(len(shares)):.1f}"


def _coverage_table(rows: Mapping[str, tuple[int, Study]]) -> TextTable:
    found = [
        (
            name,
            str(count),
            *(_with_error(coverage(study._replace(kind=kind), count)) for kind in KINDS),
        )
        for name, (count, study) in rows.items()
    ]
    return TextTable(["annotators × ratings each", "studies", *KINDS], found)


def _nuts_table() -> TextTable:
    from tests.calibration.sampled_model import discrepancy, sampled_scores

    rows = []
    for name, study in FOR_NUTS.items():
        ratings, _ = study.simulate(0)
        shift, least, most, size = discrepancy(fit(ratings).scores, sampled_scores(ratings, 1500))
        rows.append((name, f"{shift:.2f}", f"{least:.2f} to {most:.2f}", f"{size:.0f}"))
    return TextTable(["study", "largest shift, in sds", "ratio of sds", "NUTS's ESS"], rows)


def _paper_table(count: int = 60) -> TextTable:
    rng, rows = np.random.default_rng(0), []
    design = simulate.some_of_each(rng, 8, 40, 4)
    for name, flags in {"stars": False, "flags": True}.items():
        studies = (simulate.from_the_paper(design, flags, rng) for _ in range(count))
        shares = [simulate.covered(fit(one, "paper", 200).scores, truth) for one, truth in studies]
        rows.append((name, str(count), _with_error(np.array(shares))))
    return TextTable(["the paper's model of", "studies", "on its own data"], rows)


def _alarm_table(count: int = 200) -> TextTable:
    """How often the audit of `paper` says that generosity goes with the systems."""
    rows = []
    for size in ((8, 40, 4), (50, 300, 4)):
        for confounded in (False, True):
            studies = (Study("stars", *size, confounded).simulate(seed)[0] for seed in range(count))
            rate = np.mean([find_contrasts(one).contradict_assumption() for one in studies])
            rows.append(("{} systems, {} × {}".format(*size), str(confounded), f"{rate:.1%}"))
    return TextTable(["stars", "confounded", "alarms"], rows)


PARTS = {
    "assignment": partial(_coverage_table, ASSIGNMENTS),
    "large": partial(_coverage_table, LARGE),
    "tastes": partial(_coverage_table, TASTES),
    "items": partial(_coverage_table, ITEMS),
    "nuts": _nuts_table,
    "paper": _paper_table,
    "audit": _alarm_table,
}


if __name__ == "__main__":
    run_parts(PARTS, __doc__)
