"""Print `simulated_preferences.csv`. No person made these choices.

The true order is D, C, B, A. Each prompt suits some systems better than others, the left side is
favoured, and `simulated-00` always clicks on it.
"""

import sys
from itertools import combinations

import numpy as np
import pandas as pd

QUALITY = {"system-A": -1.0, "system-B": -0.2, "system-C": 0.2, "system-D": 1.0}
INTERACTION, SIDE, TIE_WITHIN = 0.8, 0.3, 0.5


def simulate(seed: int) -> pd.DataFrame:
    """A row for each choice: 3 of 12 annotators see each pair of replies to each of 20 prompts."""
    rng, rows = np.random.default_rng(seed), []
    for prompt in range(20):
        quality = {name: rng.normal(usual, INTERACTION) for name, usual in QUALITY.items()}
        for pair in combinations(QUALITY, 2):
            for annotator in rng.choice(12, size=3, replace=False):
                left, right = rng.permutation(pair)
                felt = rng.logistic(quality[left] - quality[right] + SIDE) if annotator else np.inf
                winner = "tie" if abs(felt) < TIE_WITHIN else "left" if felt > 0 else "right"
                rows.append((f"p{prompt:02d}", left, right, f"simulated-{annotator:02d}", winner))
    return pd.DataFrame(rows, columns=["prompt", "left", "right", "annotator", "winner"])


if __name__ == "__main__":
    simulate(seed=0).to_csv(sys.stdout, index=False, lineterminator="\n")
