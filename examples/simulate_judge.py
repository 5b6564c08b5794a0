"""Write simulated_judge.csv: a judge that favours long replies, and people on a few prompts."""

from pathlib import Path

import numpy as np
import pandas as pd

ITEMS, RATED = 200, 40
QUALITY = {"careful": 3.6, "wordy": 3.2, "terse": 2.9}
USUAL_LENGTH = {"careful": 400, "wordy": 1100, "terse": 150}

rng = np.random.default_rng(0)
table = pd.DataFrame(
    [(name, n) for n in range(ITEMS) for name in QUALITY], columns=["system", "item"]
)
ease = rng.normal(0, 0.5, ITEMS)[table["item"]]
worth = table["system"].map(QUALITY) + ease + rng.normal(0, 0.9, len(table))
length = table["system"].map(USUAL_LENGTH) * rng.lognormal(0, 0.4, len(table))
people = worth + rng.normal(0, 0.3, len(table))
judge = worth + 0.5 * np.log2(length / 400) + rng.normal(0, 0.2, len(table))
rated = table["item"].isin(rng.choice(ITEMS, RATED, replace=False))
table["score"] = people.round().clip(1, 5).where(rated).astype("Int64")
table["judge"] = judge.round().clip(1, 5).astype(int)
table["length"] = length.astype(int)
table.to_csv(Path(__file__).with_name("simulated_judge.csv"), index=False)
