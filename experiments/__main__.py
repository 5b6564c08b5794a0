"""Run the paper's comparison and ours, and write docs/results.md."""

import argparse
import logging
from pathlib import Path

from experiments.page import write_page
from experiments.runs import Experiment
from jaxdial.support.cache import keep_compiled_programs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="Persona-Chat's validation set")
    parser.add_argument("--tuning-episodes", type=int, default=60)
    parser.add_argument("--episodes", type=int, default=150)
    parser.add_argument("--runs", type=Path, default=Path("runs/results"), help="saved runs")
    parser.add_argument("--page", type=Path, default=Path("docs/results.md"))
    given = parser.parse_args()
    logging.getLogger("jaxdial").setLevel(logging.INFO)
    keep_compiled_programs()
    sizes = given.tuning_episodes, given.episodes
    folder = given.runs / "-".join([given.data.stem, *map(str, sizes)])
    folder.mkdir(parents=True, exist_ok=True)
    experiment = Experiment(given.data, folder, *sizes)
    write_page(given.page, experiment, experiment.run())


if __name__ == "__main__":
    main()
