"""Timing, and the row of the results table."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from benchmarks.device import wait_for_torch


class Result(NamedTuple):
    """A cost of ours, such as a time, beside the same cost of a peer.

    Attributes:
        what: The workload.
        ours: Its measured cost.
        against: The peer's name, or "" for a figure that stands alone.
        reference: The peer's cost, or None.
        unit: The unit of both costs.
    """

    what: str
    ours: float
    against: str
    reference: float | None
    unit: str

    @classmethod
    def alone(cls, what: str, ours: float, unit: str) -> "Result":
        """A figure that has no peer."""
        return cls(what, ours, "", None, unit)

    @property
    def ratio(self) -> float:
        """Our cost over the peer's, so lower is better."""
        return self.ours / self.reference


class Report(NamedTuple):
    """The rows of the table, and the sentences that are listed below it."""

    results: list[Result]
    notes: list[str]


def measure_part(part: str, data: Path) -> Report:
    """Call `measure(data)` of the module `benchmarks.PART`."""
    return import_module(f"benchmarks.{part}").measure(data)


def seconds(run: Callable[[], object]) -> float:
    """The time on the clock that one call of `run` takes."""
    began = time.perf_counter()
    run()
    wait_for_torch()
    return time.perf_counter() - began


def race(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Time several runs. They take turns, so that a drift in the machine's speed hits all alike.

    Args:
        runs: The functions to time, by name. Call each once beforehand, so that it is compiled.
        rounds: How often each is timed.

    Returns:
        Each run's median time in milliseconds, by name.
    """
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.03)  # lets the other library's threads stop spinning
            times[name].append(1000 * seconds(run))
    return {name: statistics.median(values) for name, values in times.items()}


class Finished(NamedTuple):
    """What a process cost, and what it wrote to standard output."""

    seconds: float
    megabytes: float  # at the peak, which starts from the calling process's
    output: bytes


def compile_afresh() -> None:
    """Have this process read no stored program, so that the times of compilation are true."""
    import jax

    jax.config.update("jax_enable_compilation_cache", False)


def use_cache(folder: str) -> None:
    """Have the processes that are started from now on keep their compiled programs in `folder`."""
    os.environ["JAXDIAL_CACHE"] = folder
    # It would take the folder's place, and a first run would find its programs there.
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)


def run_process(command: list[str]) -> Finished:
    """Run `command` to its end, and stop the benchmark if it fails."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Finished(time.perf_counter() - began, megabytes, output)
