"""The picture of a model judge's bias."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxdial.calibration.results import Calibration
from jaxdial.reporting.figures import BLUE, GREY, canvas, labels

CAPTIONS = {
    "judge": "The judge's bias for each system, with its 95% interval. Where the biases differ, "
    "the judge alone would get the differences wrong."
}


def judge_figures(result: Calibration) -> dict[str, Figure]:
    """The figure named in `CAPTIONS`, if there is a judge whose bias is known."""
    rows = [row for row in (result.judge or {}).get("systems", ()) if row["bias"] is not None]
    if not rows:
        return {}
    table, places = pd.DataFrame(rows).sort_values("bias", ascending=False), np.arange(len(rows))
    with canvas(6.4, 1 + 0.22 * len(table)) as (figure, axes):
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(places, table["bias_low"], table["bias_high"], color=BLUE)
        axes.plot(table["bias"], places, "o", color=BLUE, markersize=5)
        axes.set_yticks(places, labels(table["name"]))
        what = "share of wins" if result.model == "pairwise" else "score"
        axes.set(xlabel=f"the judge's {what} less people's", ylim=(len(table) - 0.4, -0.6))
        axes.grid()
    return {"judge": figure}
