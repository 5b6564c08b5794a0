"""The results as a Markdown table and as a picture."""

from pathlib import Path

from benchmarks.device import device_name
from benchmarks.measuring import Result

# The picture shows the comparisons with these peers, each in its colour.
_COLOURS = {"PyTorch": "#2a7ab9", "floor": "#6f767d"}


def table(results: list[Result]) -> str:
    """A Markdown table with a row for each result."""
    lines = [f"| what, on {device_name()} | measured | against | ratio |", "|---|--:|--:|--:|"]
    for result in results:
        against, ratio = "", ""
        if result.reference is not None:
            against = f"{result.against}: {_amount(result.reference, result.unit)}"
            ratio = f"{result.ratio:.2f}"
        measured = _amount(result.ours, result.unit)
        lines.append(f"| {result.what} | {measured} | {against} | {ratio} |")
    return "\n".join(lines)


def _amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{number} {unit}".strip()


def plot(results: list[Result], path: Path) -> None:
    """Draw the ratios to PyTorch and to the floor into `path`, or all if there are no such."""
    from matplotlib.figure import Figure

    shown = [result for result in results if result.against in _COLOURS] or results
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(shown)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [f"{result.what} / {result.against}" for result in shown],
        [result.ratio for result in shown],
        color=[_COLOURS.get(result.against, "C0") for result in shown],
    )
    axes.bar_label(bars, fmt="%.2f", label_type="center", color="white", weight="bold")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("ratio of times; left of the line is faster than the peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
