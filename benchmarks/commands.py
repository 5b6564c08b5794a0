"""Whole processes: start-up, and how `decode.py --data` grows with the file.

This module stays free of JAX, since a child process starts from its parent's peak memory.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import Report, Result, race, run_process, seconds

DECODE = [sys.executable, str(Path(__file__).parent.parent / "decode.py")]
FEW = 20


def measure(data: Path) -> Report:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAXDIAL_CACHE"] = cache
        first = seconds(lambda: run_process([*DECODE, "hi"]))
        imports = [sys.executable, "-c", "import jax, flax.nnx"]
        ms = race(
            {"ours": lambda: run_process([*DECODE, "hi"]), "imports": lambda: run_process(imports)},
            3,
        )
        corpus = [*DECODE, "--data", str(data), "--limit"]
        run_process([*corpus, str(FEW)])
        few, many = run_process([*corpus, str(FEW)]), run_process([*corpus, str(10 * FEW)])
    name = f"--data, {10 * FEW} replies"
    results = [
        Result('decode.py "hi", second run', ms["ours"], "imports", ms["imports"], "ms", 2.5),
        Result(f"{name}, time", many.seconds, str(FEW), few.seconds, "s", 11),
        Result(f"{name}, peak memory", many.megabytes, str(FEW), few.megabytes, "MB", 1.3),
    ]
    return Report(results, [f'decode.py "hi" takes {first:.1f} s the first time, as it compiles.'])
