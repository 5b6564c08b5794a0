"""The folder that a run writes to.

The checkpoint is always written first and the other files follow from it, so a resumed run can
complete them whenever the last one was killed.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from jaxdial.conversation.text import Vocabulary
from jaxdial.models.lstm.folder import CONFIG, VOCABULARY, WEIGHTS, save_model
from jaxdial.support.devices import is_writer
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import remove_partial_files, write_bytes
from jaxdial.support.tensors import read_tensors
from jaxdial.training.checkpoint import CHECKPOINT, RunRecord
from jaxdial.training.loss_plot import plot_losses
from jaxdial.training.update import TrainState

METRICS, PLOT = "metrics.jsonl", "loss.png"
# The checkpoint is deleted first, so that a half-cleared folder cannot be resumed.
_RUN_FILES = (CHECKPOINT, CONFIG, WEIGHTS, VOCABULARY, METRICS, PLOT)


def refuse_to_overwrite(folder: Path) -> None:
    """Raise `JaxdialError` if `folder` holds any file of a run."""
    found = [name for name in _RUN_FILES if (folder / name).exists()]
    if found:
        go_on = "--resume to go on, " if CHECKPOINT in found else ""
        raise JaxdialError(
            f"{folder}: already holds a model ({found[0]}). "
            f"Pass {go_on}--overwrite to replace it, or another --out."
        )


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other runs out. The system frees the lock of a killed run."""
    if not is_writer():
        yield
        return
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout as error:
            raise JaxdialError(
                f"{folder}: another run is training here. Stop it, or pass another --out."
            ) from error
        except OSError as error:
            raise JaxdialError(
                f"{folder}: cannot be used as a folder ({error.strerror}). Pass another --out."
            ) from error
        for name in _RUN_FILES:
            remove_partial_files(folder / name)
        yield


def require_best_model(folder: Path, record: RunRecord) -> None:
    """The checkpoint holds the latest weights, so better earlier ones must still be whole."""
    missing = [name for name in (WEIGHTS, VOCABULARY, CONFIG) if not (folder / name).exists()]
    if missing and record.best_step != record.step:
        raise JaxdialError(f"{folder}: has lost its {missing[0]}. Restore it, then resume.")
    if record.best_step != record.step:
        read_tensors(folder / WEIGHTS)


def clear(folder: Path) -> None:
    """Delete a run's files from `folder`, and nothing else."""
    for name in _RUN_FILES:
        (folder / name).unlink(missing_ok=True)


def publish(folder: Path, record: RunRecord, state: TrainState, vocabulary: Vocabulary) -> None:
    """Bring the model, the metrics and the plot up to date with the checkpoint."""
    if record.best_step == record.step:
        model, training = record.settings.model, record.settings.training.model_dump()
        save_model(folder, state.model_weights, vocabulary, model, training)
    lines = "".join(f"{metrics.model_dump_json()}\n" for metrics in record.history)
    write_bytes(folder / METRICS, lines.encode())
    if record.history:
        plot_losses(record, folder / PLOT)
