"""Whether a planned study has its power, in simulation: `python -m benchmarks.plan_power PART`.

Each plan comes from a large simulated pilot, and each study is analysed as `calibrate` would.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import jaxdial
from benchmarks.preference_coverage import pairs_of, run_parts
from jaxdial.calibration.methods import fit
from jaxdial.ratings import make_request, read_table
from jaxdial.reporting.tables import TextTable

# Makes the ratings of so many annotators on so many prompts. The first system is the better one.
Simulation = Callable[[int, int, np.random.Generator], pd.DataFrame]
_SYSTEMS, _EACH = 3, 12
_NORMAL = np.random.default_rng(0).normal(size=100_000)


def _scores(kind: str, annotators: int, _: int, rng: np.random.Generator) -> pd.DataFrame:
    """Points differ by 0.3, with biases of 0.65, tastes of 0.25 and a noise of 0.7."""
    number = np.arange(annotators * _EACH)
    system, who = number % _SYSTEMS, number // _EACH
    liking = rng.normal(rng.normal(0, 0.65, annotators), 0.25, (_SYSTEMS, annotators))
    points = rng.normal(0.3 * (system == 0) + liking[system, who], 0.7)
    return pd.DataFrame({"system": system, "annotator": who, "score": _on_scale(kind, points)})


def _on_scale(kind: str, points: np.ndarray) -> np.ndarray:
    scales = {"points": (points + 50).round(2), "stars": (points + 3).round().clip(1, 5)}
    return scales.get(kind, 1 * (points > 0))


def _votes(annotators: int, prompts: int, rng: np.random.Generator) -> pd.DataFrame:
    """The first system leads by 0.4 in strength, with prompts of 0.6 and tastes of 0.3."""
    unseen = np.sqrt(2) * np.hypot(0.6, 0.3) * _NORMAL
    lead = brentq(lambda lead: expit(lead + unseen).mean() - expit(0.4), 0, 5)
    number, pairs = np.arange(annotators * _EACH), np.stack(np.triu_indices(_SYSTEMS, 1), axis=1)
    design = np.random.default_rng(0)  # studies share it, and so one compiled program
    sides = design.permuted(pairs[number % len(pairs)], axis=1).T
    who, item = design.permutation(number // _EACH), number // len(pairs) % prompts
    suits, likes = (
        rng.normal(0, 0.6, (_SYSTEMS, prompts)),
        rng.normal(0, 0.3, (_SYSTEMS, annotators)),
    )
    left, right = lead * (sides == 0) + suits[sides, item] + likes[sides, who]
    winner = np.where(rng.logistic(left - right) > 0, "left", "right")
    columns = {"left": sides[0], "right": sides[1], "winner": winner}
    return pd.DataFrame(columns | {"annotator": who, "item": item})


def _row(
    simulation: Simulation, difference: float, scale: tuple[int, int] | None, studies: int
) -> list[str]:
    pilot = simulation(400, 400, np.random.default_rng(0))
    plan = jaxdial.plan(pilot, difference=difference, scale=scale, per_annotator=_EACH)
    detected = 0
    for seed in range(studies):
        table = simulation(plan.annotators, plan.prompts or 1, np.random.default_rng(1 + seed))
        (ratings,) = read_table(table, make_request(scale=scale))
        if plan["model"] == "pairwise":
            detected += pairs_of(ratings, seed)["low"][0] > 0
        else:
            scores = fit(ratings, None, 200, seed).scores
            detected += np.quantile(scores[:, 0] - scores[:, 1], 0.025) > 0
    shares = f"{plan.power:.0%}", f"{detected / studies:.0%} ({studies})"
    return [plan.method, f"{difference:.2f}", str(plan.annotators), *shares]


_HEADERS = ["ratings", "method", "difference", "annotators", "planned", "simulated"]


def scores_table(studies: int = 100) -> TextTable:
    """Points, stars and flags."""
    rows, points = [], np.linalg.norm([0.65, 0.25, 0.7]) * _NORMAL
    for kind, scale in {"points": (0, 100), "stars": (1, 5), "flags": None}.items():
        difference = np.mean(_on_scale(kind, points + 0.3) - _on_scale(kind, points))
        rows.append((kind, *_row(partial(_scores, kind), difference, scale, studies)))
    return TextTable(_HEADERS, rows, (0, 1))


def preferences_table(studies: int = 40) -> TextTable:
    """Side-by-side choices."""
    return TextTable(_HEADERS, [("preferences", *_row(_votes, 0.4, None, studies))], (0, 1))


if __name__ == "__main__":
    run_parts({"scores": scores_table, "preferences": preferences_table}, __doc__)
