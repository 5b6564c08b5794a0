"""The results as a Markdown table and as a picture."""

from pathlib import Path

from benchmarks.measuring import Result

_COLOURS = {"met": "#2a7ab9", "missed": "#d9641e", "": "#9aa0a6"}


def _verdict(result: Result) -> str:
    if result.target is None:
        return ""
    return "met" if result.ratio <= result.target else "missed"


def table(results: list[Result]) -> str:
    def amount(value: float, unit: str) -> str:
        return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}".strip()

    lines = ["| what | measured | against | ratio | target |", "|---|--:|--:|--:|---|"]
    for r in results:
        target = f"≤ {r.target:g}, {_verdict(r)}" if r.target else ""
        against = f"{r.against}: {amount(r.reference, r.unit)}"
        lines.append(
            f"| {r.what} | {amount(r.ours, r.unit)} | {against} | {r.ratio:.2f} | {target} |"
        )
    return "\n".join(lines)


def plot(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    shown = [r for r in results if r.against in ("floor", "PyTorch")] or results
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(shown)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{r.what} / {r.against}" for r in shown]
    axes.barh(labels, [r.ratio for r in shown], color=[_COLOURS[_verdict(r)] for r in shown])
    for row, r in enumerate(shown):
        if r.target:
            axes.plot(r.target, row, "k|", markersize=13)
        axes.annotate(f"{r.ratio:.2f}", (0.02, row), va="center", color="white", weight="bold")
    axes.invert_yaxis()
    axes.set_xlabel("time ratio, lower is better (| marks the target; orange missed it)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
