"""The picture of a model judge's bias."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxdial.calibration.results import Calibration
from jaxdial.reporting.figures import BLUE, GREY, canvas, labels, width_of
from jaxdial.reporting.judge_tables import is_opinion

CAPTIONS = {
    "judge": "The judge's bias for each system, with its 95% interval. Where the biases differ, "
    "the judge alone would get the differences wrong."
}


def with_judge(result: Calibration, figures: dict[str, Figure]) -> dict[str, Figure]:
    """The `figures` of `result`, and the one in `CAPTIONS` if a judge's bias is known."""
    if is_opinion(result):  # a picture may be pasted without the warning that says so
        for figure in figures.values():
            figure.supxlabel("A model judge's opinion, not corrected by people", fontsize=9)
    rows = [row for row in (result.judge or {}).get("systems", ()) if row["bias"] is not None]
    if not rows:
        return figures
    table, places = pd.DataFrame(rows).sort_values("bias", ascending=False), np.arange(len(rows))
    names = labels(table["name"])
    with canvas(max(6.4, 4.4 + width_of(names)), 1 + 0.22 * len(table)) as (figure, axes):
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(places, table["bias_low"], table["bias_high"], color=BLUE)
        axes.plot(table["bias"], places, "o", color=BLUE, markersize=5)
        axes.set_yticks(places, names)
        what = "share of wins" if result.model == "pairwise" else "score"
        axes.set(xlabel=f"the judge's {what} less people's", ylim=(len(table) - 0.4, -0.6))
        if result.model == "pairwise":
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid()
    return figures | {"judge": figure}
