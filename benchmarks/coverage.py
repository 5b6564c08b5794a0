"""Whether calibration is right, on simulated studies: `python -m benchmarks.coverage`."""

import numpy as np

from benchmarks import simulated_ratings as simulate
from jaxdial.calibration.evidence import Spreads
from jaxdial.calibration.methods import fit
from jaxdial.calibration.planning import Design, plan_study
from jaxdial.calibration.sampler import SamplerSettings
from jaxdial.ratings import Ratings
from jaxdial.reporting.tables import TextTable, markdown

STUDIES = 200
SHORT = SamplerSettings(chains=1, warmup=200, draws=500)


def draws(ratings: Ratings, method: str, seed: int) -> np.ndarray:
    return fit(ratings, "paper" if method == "binary" else method, SHORT, seed).scores


def coverage(method: str, own_model: bool, studies: int = STUDIES) -> float:
    """Of differences, where 40 annotators each rate 4 of 8 systems."""
    rng = np.random.default_rng(0)
    design, shares = simulate.some_of_each(rng, 8, 40, 4), []
    for seed in range(studies):
        made = (
            simulate.from_model(method, design, rng) if own_model else simulate.rounded(design, rng)
        )
        shares.append(simulate.covered(draws(made[0], method, seed), made[1]))
    return float(np.mean(shares))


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


def main() -> None:
    rows = [
        (m, f"{coverage(m, True):.1%}", "" if m == "binary" else f"{coverage(m, False):.1%}")
        for m in ("paper", "fitted", "ordinal", "binary")
    ]
    print(markdown(TextTable(["model", "its own data", "rounded stars"], rows)), flush=True)
    designs = {"each system once": None, "at random": 0, "half to one": 0.5, "80% to one": 0.8}
    rows = [(name, *(f"{e:.3f}" for e in errors(loyalty))) for name, loyalty in designs.items()]
    print(markdown(TextTable(["an annotator's ratings", "raw", "paper", "fitted"], rows)))
    rows = []
    for method in ("fitted", "paper"):
        for design in (Design(3, 6), Design(4, 2)):
            annotators, planned, simulated = power(method, design)
            sizes = map(str, (*design, annotators))
            rows.append((method, *sizes, f"{planned:.0%}", f"{simulated:.0%}"))
    headers = ["method", "systems", "per annotator", "annotators", "planned", "simulated"]
    print(markdown(TextTable(headers, rows)))


if __name__ == "__main__":
    main()
