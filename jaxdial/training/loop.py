"""The training loop of every kind of model: steps, validation, checkpoints and stopping."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from jax import Array

from jaxdial.models.lstm.scoring import perplexity
from jaxdial.support.devices import is_writer, prefetched, replicate
from jaxdial.support.errors import JaxdialError
from jaxdial.support.progress import ProgressBar, progress_bar
from jaxdial.training.checkpoint import Metrics, RunRecord, save_checkpoint
from jaxdial.training.learner import Batch, Learner
from jaxdial.training.run_folder import publish
from jaxdial.training.update import TrainState

log = logging.getLogger(__name__)

_SHORTEST_DEFAULT_INTERVAL = 50


@dataclass
class Trainer:
    """Takes a run from where `record` stands to its end.

    Attributes:
        folder: Gets the checkpoint and the model.
        learner: The model and its data.
        record: The settings, and a history that grows by one line per checkpoint.
        state: The weights and Adam's moments after `record.step` steps.
    """

    folder: Path
    learner: Learner
    record: RunRecord
    state: TrainState

    @property
    def steps_per_epoch(self) -> int:
        return self.learner.steps_per_epoch

    def run(self) -> None:
        """Train from the record's step until a limit is reached."""
        self._save()
        self.state = replicate(self.state, self.learner.mesh)
        if self.record.init_digest and self.record.step == 0:
            before = perplexity(self.learner.validation_loss(self.state.model_weights))
            log.info("before training: validation perplexity %.5g", before)
        batches = self._batches(self.record.step)
        with progress_bar("training", self._last_step(), "step", self.record.step) as bar:
            while (stop := self._last_step()) > self.record.step:
                bar.total = stop
                stop = min(stop, self._next_checkpoint(self.record.step + 1))
                loss, speed = self._advance(islice(batches, stop - self.record.step), bar)
                self.record.history.append(self._validate(stop, loss, speed))
                self._save()

    def _next_checkpoint(self, step: int) -> int:
        """The first regular checkpoint at or after `step`."""
        usual = math.ceil(self.steps_per_epoch / self.learner.checkpoints_per_epoch)
        default = max(usual, _SHORTEST_DEFAULT_INTERVAL)
        every = self.record.settings.limits.checkpoint_every or default
        return math.ceil(step / every) * every

    def _last_step(self) -> int:
        """Where the run ends unless the validation loss improves again."""
        limits = self.record.settings.limits
        ends = [
            self._next_checkpoint(self.record.best_step + limits.patience * self.steps_per_epoch),
            limits.last_step(self.steps_per_epoch, self.learner.usual_epochs),
        ]
        return min(end for end in ends if end)

    def _batches(self, step: int) -> Iterator[Batch]:
        """The batches from `step` on. The seed and the step number alone decide each."""
        first_epoch, done = divmod(step, self.steps_per_epoch)
        for epoch in count(first_epoch):
            rng = np.random.default_rng([self.record.settings.training.seed, epoch])
            yield from self.learner.batches(rng, done)
            done = 0

    def _advance(self, batches: Iterator[Batch], bar: ProgressBar) -> tuple[float, float]:
        """Train on `batches`; return their loss per token, and tokens per second."""
        total_loss, total_tokens, speed, began = 0.0, 0, 0.0, time.perf_counter()
        for step, device_loss, tokens in self._steps(batches):
            loss = float(device_loss)
            self._require_finite(loss, "loss", step)
            total_loss += loss * tokens
            total_tokens += tokens
            speed = total_tokens / (time.perf_counter() - began)
            bar.set_postfix_str(
                f"loss {total_loss / total_tokens:.3f}, {speed:,.0f} tokens/s", refresh=False
            )
            bar.update()
        return total_loss / total_tokens, speed

    def _steps(self, batches: Iterator[Batch]) -> Iterator[tuple[int, Array, int]]:
        """Yield (step, loss, tokens) one step late, so that the device always has work queued."""
        queued: deque[tuple[int, Array, int]] = deque()
        on_devices: Iterator[tuple[int, Any, int]] = (
            (done, replicate((np.int32(done), batch.arrays), self.learner.mesh), batch.targets)
            for done, batch in enumerate(batches, self.record.step)
        )
        for done, inputs, targets in prefetched(on_devices):
            self.state, loss = self.learner.step(self.state, *inputs)
            queued.append((done + 1, loss, targets))
            if len(queued) > 1:
                yield queued.popleft()
        yield from queued

    def _validate(self, step: int, train_loss: float, speed: float) -> Metrics:
        loss = self.learner.validation_loss(self.state.model_weights)
        self._require_finite(loss, "validation loss", step)
        metrics = Metrics(
            step=step,
            epoch=round(step / self.steps_per_epoch, 3),
            train_loss=train_loss,
            valid_loss=loss,
            valid_perplexity=perplexity(loss),
            tokens_per_second=round(speed, 1),
        )
        log.info(
            "step %d, epoch %.2f: loss %.3f, validation perplexity %.5g",
            step,
            metrics.epoch,
            train_loss,
            metrics.valid_perplexity,
        )
        return metrics

    def _require_finite(self, loss: float, name: str, step: int) -> None:
        if not math.isfinite(loss):
            raise JaxdialError(
                f"The {name} is not finite at step {step}, so training stopped. {self.folder} "
                f"keeps the last good checkpoint, of step {self.record.step}. "
                "Train again with a lower --learning-rate, and --overwrite or another --out."
            )

    def _save(self) -> None:
        if is_writer():
            save_checkpoint(self.folder, self.record, self.state)
            publish(self.folder, self.record, self.state, self.learner)
