"""Whole `calibrate` processes beside plain NumPyro: `python -m benchmarks.calibration FILE.csv`."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import Finished, Result, run_process, use_cache
from benchmarks.presentation import table
from tests.calibration.simulated_scores import KINDS, Study

EXAMPLE = Path(__file__).parent.parent / "examples/simulated_ratings.csv"
STUDIES = {
    "20,000 stars, 10 systems": Study("stars", 10, 2000, 10),
    "200,000 stars, 50 systems, confounded": Study("stars", 50, 5000, 40, confounded=True),
    "200,000 stars, 50 systems, 1,334 prompts": Study("stars", 50, 5000, 3, items=1334),
    "200,000 flags, 10 turns a chat": Study("flags", 10, 2000, 10, turns=10, chat=7),
    "100,000 points, 200 systems": Study("points", 200, 2000, 50),
}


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


def _write(path: Path, study: Study) -> list[object]:
    """Simulate a file, and return the arguments that calibrate it."""
    ratings, _ = study.simulate(0)
    names = ["system", "annotator", "item", "conversation", "turn"]
    columns = {name: one for name in names if (one := getattr(ratings, name)) is not None}
    scores = np.clip(ratings.score, *ratings.scale)
    pd.DataFrame(columns | {"score": scores}).to_csv(path, index=False)
    return [path, "--scale", *KINDS[study.kind]]


def measure(ratings: Path, scratch: Path) -> list[Result]:
    """Time `ratings` beside the baseline, then simulated files, which are written to `scratch`."""
    baseline = _checked(["-m", "benchmarks.plain_numpyro", ratings])
    first, second = (_calibrate(ratings, "--method", "paper", cache=str(scratch)) for _ in range(2))
    what = f"{ratings.name}, paper, per 1,000 effective draws"
    results = [
        Result(what, _per_thousand(first), "baseline", _per_thousand(baseline), "s"),
        Result.alone(f"{ratings.name}, paper, first run", first.seconds, "s"),
        Result.alone(f"{ratings.name}, paper, later runs", second.seconds, "s"),
    ]
    results.append(Result.alone("the README's example", _calibrate(EXAMPLE).seconds, "s"))
    for what, study in STUDIES.items():
        done = _calibrate(*_write(scratch / "simulated.csv", study))
        results.append(Result.alone(what, done.seconds, "s"))
        results.append(Result.alone(f"{what}, memory", done.megabytes, "MB"))
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path, help="columns system, annotator and score, 1 to 4")
    with tempfile.TemporaryDirectory() as folder:
        print(table(measure(parser.parse_args().ratings, Path(folder))))
