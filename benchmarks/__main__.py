"""Time jaxdial beside its floor and its PyTorch peer: `python -m benchmarks --data FILE`."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measuring import Report, measure_part
from benchmarks.presentation import plot, table

PARTS = ["latency", "sweep", "throughput", "precision", "commands", "training"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="dialogues; most parts need them")
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    parser.add_argument("--plot", type=Path, default=Path("runs/speed.png"))
    arguments = parser.parse_args()
    parts = arguments.only or (PARTS if arguments.data else ["latency"])
    if set(parts) - {"latency", "sweep"} and not (arguments.data and arguments.data.is_file()):
        parser.error("pass a dialogue file, such as ConvAI2's validation set, with --data")
    whole = Report([], [])
    for part in parts:
        print(f"measuring {part}", file=sys.stderr)
        # A process each, so that no part inherits another's memory or compiled programs.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            report = pool.submit(measure_part, part, arguments.data).result()
        whole.results.extend(report.results)
        whole.notes.extend(report.notes)
    print(table(whole.results), "", *(f"- {note}" for note in whole.notes), sep="\n")
    arguments.plot.parent.mkdir(parents=True, exist_ok=True)
    plot(whole.results, arguments.plot)


if __name__ == "__main__":
    main()
