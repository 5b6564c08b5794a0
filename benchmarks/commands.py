"""Whole processes: start-up, and how `decode.py --data` grows with the file.

This module stays free of JAX, since a child process starts from its parent's peak memory.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import Report, Result, race, seconds

DECODE = [sys.executable, str(Path(__file__).parent.parent / "decode.py")]
FEW = 20


def measure(data: Path) -> Report:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAXDIAL_CACHE"] = cache
        first = seconds(lambda: _run([*DECODE, "hi"]))
        imports = [sys.executable, "-c", "import jax, flax.nnx"]
        ms = race({"ours": lambda: _run([*DECODE, "hi"]), "imports": lambda: _run(imports)}, 3)
        corpus = [*DECODE, "--data", str(data), "--limit"]
        _run([*corpus, str(FEW)])
        few, many = _run([*corpus, str(FEW)]), _run([*corpus, str(10 * FEW)])
    name = f"--data, {10 * FEW} replies"
    results = [
        Result('decode.py "hi", second run', ms["ours"], "imports", ms["imports"], "ms", 2.5),
        Result(f"{name}, time", many[0], str(FEW), few[0], "s", 11),
        Result(f"{name}, peak memory", many[1], str(FEW), few[1], "MB", 1.3),
    ]
    return Report(results, [f'decode.py "hi" takes {first:.1f} s the first time, as it compiles.'])


def _run(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
