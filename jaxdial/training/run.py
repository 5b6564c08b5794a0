"""Beginning a run, or taking one up again."""

import logging
from pathlib import Path
from typing import Any

import jax

from jaxdial.corpus.glove import load_glove
from jaxdial.models.lstm.scoring import require_scorable
from jaxdial.models.lstm.weights import initial_weights
from jaxdial.support.devices import is_writer, wait_for_all_processes
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import flag_name
from jaxdial.training import run_folder
from jaxdial.training.checkpoint import CHECKPOINT, RunRecord, load_checkpoint
from jaxdial.training.data import Sources, TrainingData, load_data
from jaxdial.training.loop import Trainer
from jaxdial.training.settings import PRESETS, Limits, Settings
from jaxdial.training.update import TrainState

log = logging.getLogger(__name__)


def has_checkpoint(folder: Path) -> bool:
    """Whether `folder` holds a run that can be resumed."""
    return (folder / CHECKPOINT).exists()


def start_run(
    folder: Path, sources: Sources, preset: str, flags: dict[str, Any], overwrite: bool
) -> RunRecord:
    """Train a new model. Nothing in `folder` is touched until all input has been read.

    Args:
        folder: Gets the model, the checkpoint and the metrics.
        sources: Where the dialogues and any GloVe vectors are.
        preset: A name in `PRESETS`.
        flags: The settings that differ from the preset's, by name.
        overwrite: Whether a model in `folder` may be replaced.

    Returns:
        The record of the finished run.
    """
    settings = PRESETS[preset].changed(flags)
    if not overwrite:
        run_folder.refuse_to_overwrite(folder)
    data = load_data(sources, settings)
    require_scorable(data.valid)
    glove = load_glove(sources.glove, data.vocabulary) if sources.glove else None
    if glove:
        settings = _fit_embedding(settings, glove.vectors.shape[1], flags)
    weights = initial_weights(settings.model, len(data.vocabulary), settings.training.seed)
    if glove:
        weights["embedding"] = weights["embedding"].at[glove.ids].set(glove.vectors)
    state = TrainState.fresh(weights, averaged=settings.training.average_decay > 0)
    record = RunRecord(
        settings=settings, preset=preset, sources=sources.absolute(), data_digest=data.digest()
    )
    with run_folder.sole_writer(folder):
        # Asked again, since another run may have finished here while the data was being read.
        if not overwrite:
            run_folder.refuse_to_overwrite(folder)
        wait_for_all_processes("checked the folder")
        if is_writer():
            run_folder.clear(folder)
        return _train(folder, data, record, state)


def resume_run(
    folder: Path, sources: Sources, preset: str | None, flags: dict[str, Any]
) -> RunRecord:
    """Go on from the checkpoint in `folder`.

    Args:
        folder: The run's folder.
        sources: Where the same dialogues are now. What is left out is the run's own.
        preset: The run's own preset, or None.
        flags: Settings by name. Only the limits may differ from the run's own.

    Returns:
        The record of the finished run.
    """
    with run_folder.sole_writer(folder):
        record, state = load_checkpoint(folder)
        _require_same(folder, record, {"preset": preset, **flags})
        run_folder.require_best_model(folder, record)
        record.settings = record.settings.changed(flags)
        record.sources = record.sources.with_dialogues_of(sources.absolute())
        data = load_data(record.sources, record.settings, record.data_digest)
        if data.digest() != record.data_digest:
            raise JaxdialError(
                f"{folder}: was trained on other dialogues than these. "
                "Pass the same data, or begin a new run with another --out."
            )
        wait_for_all_processes("read the checkpoint")
        log.info("resuming from step %d", record.step)
        return _train(folder, data, record, state)


def _train(folder: Path, data: TrainingData, record: RunRecord, state: TrainState) -> RunRecord:
    parameters = sum(weight.size for weight in state.weights.values())
    log.info(
        f"{len(data.train):,} training and {len(data.valid):,} validation replies, "
        f"{len(data.vocabulary):,} tokens, {parameters:,} parameters, "
        f"on {jax.device_count()} × {jax.devices()[0].device_kind}"
    )
    Trainer(folder, data, record, state).run()
    return record


def _fit_embedding(settings: Settings, width: int, flags: dict[str, Any]) -> Settings:
    if width == settings.model.embedding_size:
        return settings
    if "embedding_size" in flags:
        raise JaxdialError(
            f"--embedding-size is {flags['embedding_size']}, but the --glove vectors are {width} "
            "wide. Leave the flag out, or pass other vectors."
        )
    log.info("the embedding is %d wide, like the GloVe vectors", width)
    return settings.changed({"embedding_size": width})


def _require_same(folder: Path, record: RunRecord, flags: dict[str, Any]) -> None:
    begun = {"preset": record.preset, **record.settings.as_flags()}
    for name, value in flags.items():
        if value is not None and name not in Limits.model_fields and value != begun[name]:
            raise JaxdialError(
                f"{folder}: was begun with {flag_name(name)} {begun[name]}, not {value}. "
                "Leave the flag out, or begin a new run with another --out."
            )
