"""Likelihood against diversity."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxdial.reporting.decoding_tables import FIGURES
from jaxdial.reporting.figures import canvas, labels, width_of

NAME = "likelihood-diversity"

_ACROSS = ("different bigrams in a turn's candidates", "distinct-2 per conversation")
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]


def likelihood_and_diversity(systems: Mapping[str, dict[str, Any]]) -> Figure:
    """Plot log-probability against the variety of the candidates, and of the selected replies.

    Args:
        systems: The figures of each system by name, as under a decoding report's `strategies`.

    Returns:
        Two panels, each with a point and its 95% intervals for every system that replied.
    """
    answered = {
        name: found for name, found in systems.items() if found["log_prob_mean"] is not None
    }
    names = labels(answered)
    width, height = max(8.5, 7 + width_of(names)), max(3.8, 0.5 + 0.21 * len(names))
    with canvas(width, height, columns=2) as (figure, panels):
        styles = zip(cycle(_COLOURS), cycle("osD^vP"), strict=False)
        marks = []
        for found, (colour, marker) in zip(answered.values(), styles, strict=False):
            for axes, across in zip(panels, _ACROSS, strict=True):
                x, x_error = _with_error(found, across)
                y, y_error = _with_error(found, "log-probability per token")
                mark = axes.errorbar(x, y, y_error, x_error, fmt=marker, color=colour)
                axes.set_xlabel(across)
                axes.grid(True)
            marks.append(mark)
        panels[0].set_ylabel("log-probability per token of the selected reply")
        figure.legend(marks, names, loc="outside right upper", title="with 95% intervals")
    return figure


def _with_error(found: dict[str, Any], label: str) -> tuple[float, Any]:
    """A figure's value, and its distances [2, 1] to the ends of its interval."""
    value, interval = FIGURES[label].of(found), FIGURES[label].of(found["intervals"])
    return value, np.abs(np.array(interval or [value] * 2) - value)[:, None]
