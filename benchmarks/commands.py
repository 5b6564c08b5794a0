"""Whole processes: start-up, and how `decode.py --data` grows with the file.

This module stays free of JAX, since a child process starts from its parent's peak memory.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import Finished, Report, Result, race, run_process, seconds

DECODE = [sys.executable, str(Path(__file__).parent.parent / "decode.py")]
FEW, MANY = 20, 200  # replies
ROUNDS = 3


def measure(data: Path) -> Report:
    """Time `decode.py` on one message and on the dialogues in `data`, from an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAXDIAL_CACHE"] = cache
        start_up = _start_up()
        return Report([*start_up.results, *_growth(data)], start_up.notes)


def _start_up() -> Report:
    answer = partial(run_process, [*DECODE, "hi"])
    imports = partial(run_process, [sys.executable, "-c", "import jax, flax.nnx"])
    first = seconds(answer)
    ms = race({"ours": answer, "imports": imports}, ROUNDS)
    return Report(
        [Result('decode.py "hi", second run', ms["ours"], "imports", ms["imports"], "ms")],
        [f'decode.py "hi" takes {first:.1f} s the first time, as it compiles.'],
    )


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
