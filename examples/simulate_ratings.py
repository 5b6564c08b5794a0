"""Write `simulated_ratings.csv`. No person gave these ratings.

The true order is C, B, A. Generous annotators mostly met A and harsh ones mostly met C, so the
raw means put A first.
"""

import sys

import numpy as np

QUALITY = {"system-A": 2.2, "system-B": 2.6, "system-C": 3.0}

rng = np.random.default_rng(0)
sys.stdout.write("system,annotator,score\n")
for annotator in range(40):
    bias = rng.normal(0, 1)
    chances = [0.7, 0.2, 0.1] if bias > 0 else [0.1, 0.2, 0.7]
    for system in rng.choice(list(QUALITY), size=8, p=chances):
        score = np.clip(np.rint(QUALITY[system] + bias + rng.normal(0, 0.6)), 1, 4)
        sys.stdout.write(f"{system},simulated-{annotator:02d},{score:.0f}\n")
