"""Whole `calibrate` processes beside plain NumPyro: `python -m benchmarks.calibration FILE.csv`."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import simulated_ratings as simulate
from benchmarks.measuring import Finished, Result, run_process, use_cache
from benchmarks.presentation import table

FEW_ROWS = 2000


def _calibrate(*arguments: object, cache: str | None = None) -> Finished:
    """Compiles afresh, as the baseline does, unless a `cache` is given."""
    with tempfile.TemporaryDirectory() as empty:
        use_cache(cache or empty)
        return _checked(["-m", "jaxdial", "calibrate", "--json", *arguments])


def _checked(arguments: list) -> Finished:
    done = run_process([sys.executable, *map(str, arguments)])
    print(*arguments, json.loads(done.output)["diagnostics"], file=sys.stderr)
    return done


def _per_thousand(done: Finished) -> float:
    diagnostics = json.loads(done.output)["diagnostics"]
    return 1000 * done.seconds / diagnostics["ess"]


def _write(path: Path, systems: int, annotators: int, each: int, binary: bool = False) -> Path:
    rng = np.random.default_rng(0)
    design = simulate.some_of_each(rng, systems, annotators, each)
    ratings, _ = (
        simulate.from_model("binary", design, rng) if binary else simulate.rounded(design, rng)
    )
    pd.DataFrame(design._asdict() | {"score": ratings.score}).to_csv(path, index=False)
    return path


def write_many_systems(path: Path) -> Path:
    """200 systems, the limit, whose 2,000 annotators give from 1 to 100 ratings each."""
    rng = np.random.default_rng(0)
    annotator = np.repeat(np.arange(2000), 1 + np.arange(2000) % 100)
    design = simulate.Design(rng.integers(0, 200, len(annotator)), annotator)
    ratings, _ = simulate.rounded(design, rng)
    columns = {"system": design.system, "annotator": annotator, "score": ratings.score}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def measure(ratings: Path, scratch: Path) -> list[Result]:
    """Time `ratings` beside the baseline, then simulated files, which are written to `scratch`."""
    baseline = _checked(["-m", "benchmarks.plain_numpyro", ratings])
    first, second = (_calibrate(ratings, cache=str(scratch)) for _ in range(2))
    what = f"{ratings.name}, per 1,000 effective draws"
    results = [
        Result(what, _per_thousand(first), "baseline", _per_thousand(baseline), "s"),
        Result.alone(f"{ratings.name}, first run", first.seconds, "s"),
        Result.alone(f"{ratings.name}, later runs", second.seconds, "s"),
    ]
    large = _write(scratch / "large.csv", 50, 5000, 20)
    for method in ("paper", "fitted"):
        done, what = _calibrate(large, "--method", method), f"100,000 ratings, {method}"
        results.append(Result(what, done.seconds, "baseline, small file", baseline.seconds, "s"))
        results.append(Result.alone(f"{what}, memory", done.megabytes, "MB"))
    widest = _calibrate(write_many_systems(scratch / "many.csv"), "--method", "fitted")
    results.append(Result.alone("200 systems, 101,000 ratings, fitted", widest.seconds, "s"))
    for model, flags in {"binary": [], "ordinal": ["--method", "ordinal"]}.items():
        few, many = (
            _calibrate(_write(scratch / "some.csv", 10, rows // 10, 10, model == "binary"), *flags)
            for rows in (FEW_ROWS, 10 * FEW_ROWS)
        )
        what = f"{model}, {10 * FEW_ROWS:,} ratings"
        results.append(Result(what, many.seconds, f"{FEW_ROWS:,}", few.seconds, "s"))
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path, help="columns system, annotator and score, 1 to 4")
    with tempfile.TemporaryDirectory() as folder:
        print(table(measure(parser.parse_args().ratings, Path(folder))))
