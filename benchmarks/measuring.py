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


class Result(NamedTuple):
    """`ours` over `reference`, both costs, should be at most `target`."""

    what: str
    ours: float
    against: str
    reference: float
    unit: str
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.reference


class Report(NamedTuple):
    results: list[Result]
    notes: list[str]


def measure_part(part: str, data: Path) -> Report:
    return import_module(f"benchmarks.{part}").measure(data)


def seconds(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def race(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each warmed-up run's median time in ms. They take turns, so drift hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.03)  # lets the other library's threads stop spinning
            times[name].append(1000 * seconds(run))
    return {name: statistics.median(values) for name, values in times.items()}


class Finished(NamedTuple):
    seconds: float
    megabytes: float  # at the peak, which starts from the calling process's
    output: bytes


def run_process(command: list[str]) -> Finished:
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Finished(time.perf_counter() - began, megabytes, output)
