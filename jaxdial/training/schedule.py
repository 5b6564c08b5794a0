"""Fitting the learning rate's warm-up and decay to a run's length, unless flags set them."""

from typing import Any

from jaxdial.training.checkpoint import RunRecord
from jaxdial.training.learner import Learner
from jaxdial.training.settings import Settings, settings_of

# A run that is shorter than twice the usual warm-up spends this share of its steps on it.
_WARMUP_SHARE = 0.5


def for_a_new_run(learner: Learner, flags: dict[str, Any]) -> Settings:
    """A pretrained model's rate rises and falls within the run. An LSTM's decay only lengthens."""
    settings = learner.settings
    if not settings.is_pretrained:
        return _lengthened(learner).changed(flags)
    last = _last_step(learner, settings)
    warmup = min(settings.training.warmup_steps, int(_WARMUP_SHARE * last))
    return _decaying_until(settings.changed({"warmup_steps": warmup} | flags), last).changed(flags)


def for_a_resumed_run(learner: Learner, record: RunRecord, flags: dict[str, Any]) -> Settings:
    """A decay that was the preset's, or ended with the run, follows a later end."""
    begun = record.settings
    presets = begun.training.decay_steps == settings_of(record.preset, {}).training.decay_steps
    ended_with_run = _end_of_decay(begun) == _last_step(learner, begun)
    return _lengthened(learner).changed(flags) if presets or ended_with_run else learner.settings


def _lengthened(learner: Learner) -> Settings:
    settings = learner.settings
    last = _last_step(learner, settings)
    if settings.training.decay_steps and last > _end_of_decay(settings):
        return _decaying_until(settings, last)
    return settings


def _decaying_until(settings: Settings, last_step: int) -> Settings:
    return settings.changed({"decay_steps": max(0, last_step - settings.training.warmup_steps)})


def _end_of_decay(settings: Settings) -> int:
    return settings.training.warmup_steps + settings.training.decay_steps


def _last_step(learner: Learner, settings: Settings) -> int:
    return settings.limits.last_step(learner.steps_per_epoch, learner.usual_epochs) or 0
