"""Whole processes: start-up, and how `decode.py --data` grows with the file.

This module stays free of JAX, since a child process starts from its parent's peak memory.
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import Finished, Report, Result, race, run_process, use_cache

DECODE = [sys.executable, str(Path(__file__).parent.parent / "decode.py")]
FEW, MANY = 20, 200  # replies
ROUNDS = 3


def measure(data: Path) -> Report:
    """Time `decode.py` on one message and on the dialogues in `data`, from an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        use_cache(cache)
        return Report([*_start_up(Path(cache)), *_growth(data)], [])


def _start_up(cache: Path) -> list[Result]:
    answer = partial(run_process, [*DECODE, "hi"])
    runs = {
        "emptying": partial(shutil.rmtree, cache / "compiled", ignore_errors=True),
        "first": answer,
        "second": answer,
        "imports": partial(run_process, [sys.executable, "-c", "import jax, flax.nnx"]),
    }
    ms = race(runs, ROUNDS)
    costs = {"second run": ms["second"], "first run's extra": ms["first"] - ms["second"]}
    return [
        Result(f'decode.py "hi", {name}', cost, "imports", ms["imports"], "ms")
        for name, cost in costs.items()
    ]


def _growth(data: Path) -> list[Result]:
    def decode(replies: int) -> Finished:
        return run_process([*DECODE, "--data", str(data), "--limit", str(replies)])

    decode(FEW)  # to fill the cache
    few, many = decode(FEW), decode(MANY)
    name = f"--data, {MANY} replies"
    return [
        Result(f"{name}, time", many.seconds, str(FEW), few.seconds, "s"),
        Result(f"{name}, peak memory", many.megabytes, str(FEW), few.megabytes, "MB"),
    ]
