"""Check this machine's accelerator against its CPU, then time it: `make check-device`.

It needs no network and no data. The exit status is 1 if a check fails.
"""

import argparse
import multiprocessing
import os
import platform
import sys
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from importlib.metadata import PackageNotFoundError, version

from benchmarks import agreement
from benchmarks.chat_models import chat_model
from benchmarks.device import device_name, is_cpu
from benchmarks.presentation import table
from jaxdial.support.tuning import ACCELERATOR, CPU, Tuning, tuned_as

_PACKAGES = ("jaxdial", "jax", "jaxlib", "flax", "torch", "transformers")
# Nearly all of a check's time is compilation, on about one core.
_MOST_PROCESSES = 4


def _versions() -> str:
    found = [f"Python {platform.python_version()}", platform.platform()]
    for package in _PACKAGES:
        try:
            found.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            found.append(f"no {package}")
    return ", ".join(found)


def _hide_accelerators() -> None:
    import jax

    jax.config.update("jax_platforms", "cpu")


def _outcome(name: str, tuning: Tuning, model: str) -> agreement.Outcome:
    with tuned_as(tuning):
        return agreement.CHECKS[name].run(model)


def _start_all(pool: Executor, tuning: Tuning, model: str) -> dict[str, Future]:
    return {name: pool.submit(_outcome, name, tuning, model) for name in agreement.CHECKS}


def _verdict(name: str, found: Future, expected: Future) -> tuple[bool, str]:
    """Whether the check passed, and its line. An error fails this check alone."""
    if error := found.exception() or expected.exception():
        return (
            False,
            f"| {name} | FAILED | {type(error).__name__}: {' '.join(str(error).split())} |",
        )
    gap = agreement.gap(found.result(), expected.result())
    tolerance = agreement.CHECKS[name].tolerance
    passed = gap <= tolerance
    return passed, f"| {name} | {'ok' if passed else 'FAILED'} | {gap:.1e} of {tolerance:.0e} |"


def check_agreement() -> bool:
    """Print a line for each check, and return whether all passed."""
    spawn = multiprocessing.get_context("spawn")
    # A TPU serves one process at a time, so the device has one, and this one leaves it alone.
    processes = min(_MOST_PROCESSES, max(1, os.cpu_count() // 2))
    with (
        chat_model("tiny") as model,
        ProcessPoolExecutor(1, spawn) as device,
        ProcessPoolExecutor(processes, spawn, _hide_accelerators) as cpu,
    ):
        expected = _start_all(cpu, CPU, model)
        if device.submit(is_cpu).result():
            print("JAX finds no accelerator, so the CPU runs the programs meant for one.\n")
        print(f"| check, on {device.submit(device_name).result()} | | relative gap, and limit |")
        print("|---|---|--:|")
        verdicts = []
        for name, found in _start_all(device, ACCELERATOR, model).items():
            passed, line = _verdict(name, found, expected[name])
            print(line, flush=True)
            verdicts.append(passed)
    return all(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["agreement", "speed"], help="run just this part")
    only, began = parser.parse_args().only, time.monotonic()
    print(_versions(), end="\n\n", flush=True)
    passed = only == "speed" or check_agreement()
    if only != "agreement":
        try:
            from benchmarks.main_ratios import measure
        except ModuleNotFoundError as error:
            print(f'\nThe ratios need {error.name}: pip install ".[bench]"')
        else:
            print(f"\n{table(measure())}")
    print(f"\nThis took {time.monotonic() - began:.0f} s.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
