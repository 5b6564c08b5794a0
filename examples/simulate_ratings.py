"""Print `simulated_ratings.csv`. No person gave these ratings.

The true order is C, B, A. Generous annotators mostly met A and harsh ones mostly met C, so the
raw means put A first.
"""

import sys

import numpy as np
import pandas as pd

QUALITY = {"system-A": 2.2, "system-B": 2.6, "system-C": 3.0}
BIAS, NOISE = 1.0, 0.6


def simulate(seed: int) -> pd.DataFrame:
    """A row for each of the 8 ratings, from 1 to 4 stars, of each of 40 annotators."""
    rng, rows = np.random.default_rng(seed), []
    for annotator in range(40):
        bias = rng.normal(0, BIAS)
        chances = [0.7, 0.2, 0.1] if bias > 0 else [0.1, 0.2, 0.7]
        for system in rng.choice(list(QUALITY), size=8, p=chances):
            score = np.clip(np.rint(QUALITY[system] + bias + rng.normal(0, NOISE)), 1, 4)
            rows.append((system, f"simulated-{annotator:02d}", int(score)))
    return pd.DataFrame(rows, columns=["system", "annotator", "score"])


if __name__ == "__main__":
    simulate(seed=0).to_csv(sys.stdout, index=False, lineterminator="\n")
