"""`checkpoint.safetensors`: one file, replaced atomically, from which a run goes on exactly."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
from pydantic import BaseModel, ValidationError

from jaxdial.support.errors import JaxdialError
from jaxdial.support.formats import Format
from jaxdial.support.tensors import Tensors, read_tensors, write_tensors
from jaxdial.training.settings import Settings
from jaxdial.training.sources import Sources
from jaxdial.training.update import TrainState

CHECKPOINT = "checkpoint.safetensors"


class StoredRun(NamedTuple):
    """The content of the file, as an upgrade step takes and returns it."""

    record: dict[str, Any]  # a `RunRecord` as JSON values
    tensors: Tensors  # named `part/weight`, for each part of a `TrainState`


# Version 2 can also hold a run that began with `--init`. All that it adds has a default.
FORMAT: Format[StoredRun] = Format(upgrades={2: lambda stored: stored})


class Metrics(BaseModel):
    """One line of `metrics.jsonl`. Training figures cover the steps since the line before."""

    step: int
    epoch: float
    train_loss: float
    valid_loss: float
    valid_perplexity: float
    tokens_per_second: float


class RunRecord(BaseModel):
    """What a run was asked to do, and how it has gone."""

    preset: str
    settings: Settings
    sources: Sources
    data_digest: str
    init_digest: str | None = None
    history: list[Metrics] = []

    @property
    def step(self) -> int:
        """The step of the latest checkpoint."""
        return self.history[-1].step if self.history else 0

    @property
    def best_step(self) -> int:
        """The step whose weights the model folder holds."""
        return self.best.step if self.history else 0

    @property
    def best(self) -> Metrics:
        """The checkpoint with the lowest validation loss. There must be one."""
        return min(self.history, key=lambda metrics: metrics.valid_loss)


def save_checkpoint(folder: Path, record: RunRecord, state: TrainState) -> None:
    """Replace the checkpoint in `folder` with `state`, which is that of `record.step`."""
    tensors = {
        f"{part}/{name}": tensor
        for part, weights in state._asdict().items()
        for name, tensor in weights.items()
    }
    metadata = {"format_version": str(FORMAT.version), "run": record.model_dump_json()}
    write_tensors(folder / CHECKPOINT, tensors, metadata)


def load_checkpoint(folder: Path) -> tuple[RunRecord, TrainState]:
    """Read the checkpoint in `folder`, which this release or an earlier one wrote."""
    path = folder / CHECKPOINT
    tensors, metadata = read_tensors(path)
    parts: dict[str, Any] = {part: {} for part in TrainState._fields}
    try:
        version = json.loads(metadata["format_version"])
        FORMAT.require_readable(version, path)
        stored = StoredRun(json.loads(metadata["run"]), tensors)
        record, tensors = FORMAT.upgrade(stored, version, path)
        # One by one, so that a large model is not in memory twice.
        for key in list(tensors):
            part, _, name = key.partition("/")
            parts[part][name] = jnp.array(tensors.pop(key))
        return RunRecord.model_validate(record), TrainState(**parts)
    except (KeyError, json.JSONDecodeError, ValidationError) as error:
        raise JaxdialError(
            f"{path}: is not a jaxdial checkpoint. Restore it, or start again with --overwrite."
        ) from error
