"""`checkpoint.safetensors`: one file, replaced atomically, from which a run goes on exactly."""

import json
from pathlib import Path
from typing import Any

import jax.numpy as jnp
from pydantic import BaseModel, ValidationError

from jaxdial.support.errors import JaxdialError
from jaxdial.support.formats import RecordFormat
from jaxdial.support.tensors import read_tensors, write_tensors
from jaxdial.training.data import Sources
from jaxdial.training.settings import Settings
from jaxdial.training.update import TrainState

FORMAT = RecordFormat(upgrades={})
CHECKPOINT = "checkpoint.safetensors"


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
    history: list[Metrics] = []

    @property
    def step(self) -> int:
        return self.history[-1].step if self.history else 0

    @property
    def best_step(self) -> int:
        return self.best.step if self.history else 0

    @property
    def best(self) -> Metrics:
        return min(self.history, key=lambda metrics: metrics.valid_loss)


def save_checkpoint(folder: Path, record: RunRecord, state: TrainState) -> None:
    tensors = {
        f"{part}/{name}": tensor
        for part, weights in state._asdict().items()
        for name, tensor in weights.items()
    }
    metadata = {"format_version": str(FORMAT.version), "run": record.model_dump_json()}
    write_tensors(folder / CHECKPOINT, tensors, metadata)


def load_checkpoint(folder: Path) -> tuple[RunRecord, TrainState]:
    path = folder / CHECKPOINT
    tensors, metadata = read_tensors(path)
    parts: dict[str, Any] = {part: {} for part in TrainState._fields}
    try:
        FORMAT.require_readable(json.loads(metadata["format_version"]), path)
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = jnp.array(tensor)
        return RunRecord.model_validate_json(metadata["run"]), TrainState(**parts)
    except (KeyError, json.JSONDecodeError, ValidationError) as error:
        raise JaxdialError(
            f"{path}: is not a jaxdial checkpoint. Restore it, or start again with --overwrite."
        ) from error
