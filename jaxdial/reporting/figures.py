"""What all plots share: their style, users' names as labels, and saving."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from jaxdial.support.files import make_folder, write_bytes

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#8a8f98"
FILE_TYPES = ("png", "pdf")

_STYLE: Any = {
    "text.parse_math": False,  # a name may hold dollar signs
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
}
_LONGEST_LABEL = 40


@contextmanager
def canvas(width: float, height: float, columns: int = 1) -> Iterator[tuple[Figure, Any]]:
    """Open a figure of that size in inches. Yields it and its axes, or an array of `columns`."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure, figure.subplots(1, columns, sharey=True)


def labels(names: Iterable[str]) -> list[str]:
    """On one line, and if long without their middle, since names often differ at the end."""
    half = _LONGEST_LABEL // 2
    lines = (re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name) for name in names)
    return [n if len(n) <= _LONGEST_LABEL else f"{n[:half]}…{n[-half:]}" for n in lines]


def rendered(figure: Figure, file_type: str) -> bytes:
    """The content of a file of `file_type`, such as `png`, that shows `figure`."""
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure.savefig(content, format=file_type, dpi=150)
    return content.getvalue()


def plot_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """The files that `save_figures` writes for figures with these `names`."""
    return [folder / f"{name}.{file_type}" for name in names for file_type in FILE_TYPES]


def save_figures(folder: Path, figures: Mapping[str, Figure]) -> None:
    """Write each figure into `folder` under its name, as PNG and as PDF."""
    make_folder(folder)
    for path in plot_files(folder, figures):
        write_bytes(path, rendered(figures[path.stem], path.suffix[1:]))
