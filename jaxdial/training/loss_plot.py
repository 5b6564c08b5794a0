"""The picture of a run's losses."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxdial.support.files import atomic_write
from jaxdial.training.checkpoint import RunRecord


def plot_losses(record: RunRecord, path: Path) -> None:
    """Draw both losses by step into the PNG file `path`, and mark the weights that are kept."""
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    history, best = record.history, record.best
    assert best
    steps = [metrics.step for metrics in history]
    training = "training" if record.settings.is_pretrained else "training, with dropout"
    trained = [(m.step, m.train_loss) for m in history if m.train_loss is not None]
    axes.plot(*zip(*trained, strict=True), ".-", label=training)
    axes.plot(steps, [m.valid_loss for m in history], ".-", label="validation")
    kept = f"kept: step {best.step:,}, perplexity {best.valid_perplexity:.4g}"
    axes.plot(best.step, best.valid_loss, "ko", fillstyle="none", markersize=10, label=kept)
    axes.set(xlabel="step", ylabel="loss (nats per token)")
    axes.set_xlim(-0.03 * steps[-1], 1.05 * steps[-1])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=130)
