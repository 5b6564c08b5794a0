"""A million simulated votes, beside evalica's intervals: `python -m benchmarks.many_votes`.

Both are whole processes, from the file to 95% intervals. evalica's come from resampling the votes,
and it gets its cheapest kind, the percentile bootstrap. `--resamples` trades its time for noise.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.measuring import Result, run_process
from benchmarks.presentation import table

_EVALICA = """
import json, sys
import evalica, numpy as np, pandas as pd

votes, resamples = pd.read_csv(sys.argv[1]), int(sys.argv[2])
winners = {"left": evalica.Winner.X, "right": evalica.Winner.Y, "tie": evalica.Winner.Draw}
found = evalica.bootstrap(
    evalica.bradley_terry, votes["left"], votes["right"], votes["winner"].map(winners).tolist(),
    n_resamples=resamples, bootstrap_method="percentile", random_state=0,
)
draws = np.log(found.distribution)
draws = draws.sub(draws.mean(axis=1), axis=0)
rows = pd.DataFrame({"mean": np.log(found.result.scores), "sd": draws.std()})
print(json.dumps({"systems": rows.rename_axis("name").reset_index().to_dict("records")}))
"""


def write_votes(path: Path, votes: int, systems: int) -> None:
    """Most voters vote a few times and some very often. Most prompts are new."""
    rng = np.random.default_rng(0)
    left = rng.integers(systems, size=votes)
    right = (left + rng.integers(1, systems, votes)) % systems
    zeal = 1 / np.arange(10, votes // 5)
    voter, item = rng.choice(len(zeal), votes, p=zeal / zeal.sum()), rng.integers(votes, size=votes)
    quality = rng.normal(0, 0.7, systems)
    lead, lot = quality[left] - quality[right], rng.random(votes)
    winner = np.select([lot < expit(lead - 0.5), lot < expit(lead + 0.5)], ["left", "tie"], "right")
    names = np.array([f"model-{number}" for number in range(systems)])
    columns = {"left": names[left], "right": names[right], "winner": winner}
    pd.DataFrame(columns | {"annotator": voter, "item": item}).to_csv(path, index=False)


def measure(path: Path, resamples: int) -> list[Result]:
    """Time both on the votes at `path`, and say how far they agree."""
    ours = run_process([sys.executable, "-m", "jaxdial", "calibrate", str(path), "--json"])
    theirs = run_process([sys.executable, "-c", _EVALICA, str(path), str(resamples)])
    one, other = (
        pd.DataFrame(json.loads(done.output)["systems"]).set_index("name")
        for done in (ours, theirs)
    )
    gaps = one["mean"] - (other["mean"] - other["mean"].mean())
    print(f"Strengths differ by at most {gaps.abs().max():.4f}.", end=" ")
    print(f"Their mean errors are {one['sd'].mean():.4f} and {other['sd'].mean():.4f}.\n")
    peer = f"evalica, {resamples} resamples"
    return [
        Result("time", ours.seconds, peer, theirs.seconds, "s"),
        Result("memory", ours.megabytes, peer, theirs.megabytes, "MB"),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, default=1_000_000)
    parser.add_argument("--systems", type=int, default=200)
    parser.add_argument("--resamples", type=int, default=100)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_votes(Path(folder, "votes.csv"), asked.votes, asked.systems)
        print(table(measure(Path(folder, "votes.csv"), asked.resamples)))
