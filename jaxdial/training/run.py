"""Beginning a run, or taking one up again."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import jax

from jaxdial.models.loading import is_pretrained, open_model
from jaxdial.support.devices import is_writer, wait_for_all_processes
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import flag_name
from jaxdial.support.tuning import fastest_training_precision
from jaxdial.training import run_folder
from jaxdial.training.checkpoint import CHECKPOINT, RunRecord, load_checkpoint
from jaxdial.training.data import NOT_GIVEN, Given, read_dialogues_of
from jaxdial.training.learner import Learner
from jaxdial.training.loop import Trainer
from jaxdial.training.lstm_learner import LstmLearner
from jaxdial.training.pretrained.learner import PretrainedLearner
from jaxdial.training.settings import PRESETS, Limits, Settings, settings_of
from jaxdial.training.sources import Sources
from jaxdial.training.update import TrainState

if TYPE_CHECKING:
    from jaxdial.models.transformers.language_model import LanguageModel

log = logging.getLogger(__name__)


def run(
    folder: Path,
    sources: Sources,
    preset: str | None,
    flags: dict[str, Any],
    given: Given = NOT_GIVEN,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> RunRecord:
    """Train a model. Nothing in `folder` is touched until all input has been read.

    Args:
        folder: Gets the model, the checkpoint and the metrics.
        sources: Where the dialogues, any GloVe vectors and any model to start from are. What a
            resumed run leaves out is its own.
        preset: For a new LSTM a name in `PRESETS`, or None for the paper's.
        flags: Settings by name. In a resumed run only the limits may differ from its own.
        given: Dialogues that were passed from Python.
        resume: Whether to go on from the checkpoint in `folder`.
        overwrite: Whether a model in `folder` may be replaced.

    Returns:
        The record of the finished run.
    """
    if preset and preset not in PRESETS:
        raise JaxdialError(f"--preset {preset}: is unknown. Use {' or '.join(PRESETS)}.")
    if preset and sources.init:
        raise JaxdialError("--preset goes with a new LSTM, not --init. Leave it out.")
    if resume and overwrite:
        raise JaxdialError("--resume keeps a run and --overwrite replaces it. Pass one of them.")
    if resume and (folder / CHECKPOINT).exists():
        return _resume(folder, sources, preset, flags, given)
    data_named = sources.dataset or sources.train or given.train
    if resume and not data_named:
        raise JaxdialError(
            f"{folder}: has no checkpoint to resume from. Check --out, or repeat the run's flags, "
            "with its --train or --dataset, to begin at step 0."
        )
    if sources.init and not data_named:
        raise JaxdialError("--init needs dialogues to learn from. Pass --train or --dataset.")
    if resume:
        log.info("%s has no checkpoint yet: resuming from step 0", folder)
    return _start(folder, sources, preset or _usual_preset(sources, flags), flags, given, overwrite)


def _usual_preset(sources: Sources, flags: dict[str, Any]) -> str:
    if not sources.init:
        return "paper"
    if not is_pretrained(sources.model):
        return "lstm"
    return "lora" if flags.get("lora") else "full"


def _start(
    folder: Path,
    sources: Sources,
    preset: str,
    flags: dict[str, Any],
    given: Given,
    overwrite: bool,
) -> RunRecord:
    settings = settings_of(preset, flags)
    if settings.is_pretrained and "precision" not in flags:
        settings = settings.changed({"precision": fastest_training_precision()})
    if not overwrite:
        run_folder.refuse_to_overwrite(folder, settings)
    learner = _learner(sources, settings, flags, given)
    run_folder.refuse_to_write_into(folder, learner.source_folders)
    if isinstance(learner, PretrainedLearner):
        learner.fit_schedule(flags)
    state = TrainState.fresh(learner.initial_weights(), settings.training.average_decay > 0)
    learner.prepare(state)
    record = RunRecord(
        settings=learner.settings,
        preset=preset,
        sources=sources.absolute(),
        data_digest=learner.data_digest,
        init_digest=learner.init_digest,
    )
    with run_folder.sole_writer(folder):
        # Asked again, since another run may have finished here while the data was being read.
        if not overwrite:
            run_folder.refuse_to_overwrite(folder, settings)
        wait_for_all_processes("checked the folder")
        if is_writer():
            run_folder.clear(folder, settings)
        return _train(folder, learner, record, state)


def _resume(
    folder: Path, sources: Sources, preset: str | None, flags: dict[str, Any], given: Given
) -> RunRecord:
    with run_folder.sole_writer(folder):
        record, state = load_checkpoint(folder)
        settings_of(record.preset, flags)
        _require_same(folder, record, {"preset": preset, **flags})
        if sources.init and not record.sources.init:
            raise _other_model(folder, record)
        run_folder.require_best_model(folder, record)
        record.settings = record.settings.changed(flags)
        record.sources = record.sources.with_dialogues_of(sources.absolute())
        if record.sources.in_memory and not given.train:
            raise JaxdialError(
                f"{folder}: was trained on dialogues that were passed from Python. Pass them "
                "again, or as a file with --train."
            )
        learner = _learner(record.sources, record.settings, flags, given, record.data_digest)
        if learner.init_digest != record.init_digest:
            raise _other_model(folder, record)
        if learner.data_digest != record.data_digest:
            raise JaxdialError(
                f"{folder}: was trained on other dialogues than these. "
                "Pass the same data, or begin a new run with another --out."
            )
        run_folder.refuse_to_write_into(folder, learner.source_folders)
        learner.prepare(state)
        wait_for_all_processes("read the checkpoint")
        log.info("resuming from step %d", record.step)
        return _train(folder, learner, record, state)


def _learner(
    sources: Sources,
    settings: Settings,
    flags: dict[str, Any],
    given: Given,
    digest: str | None = None,
) -> Learner:
    if not settings.is_pretrained:
        return LstmLearner(sources, settings, given, flags, digest)
    # The dialogues first, so that bad ones are refused before the model is downloaded.
    splits = read_dialogues_of(sources, settings, given)
    name = str(sources.absolute().init)
    if not is_pretrained(name):
        raise JaxdialError(f"{name}: is no pretrained model. Pass the run's own with --init.")
    return PretrainedLearner(cast("LanguageModel", open_model(name)), name, splits, settings)


def _train(folder: Path, learner: Learner, record: RunRecord, state: TrainState) -> RunRecord:
    parameters = sum(weight.size for weight in state.weights.values())
    log.info(
        f"{learner.summary}, {parameters:,} parameters, "
        f"on {jax.device_count()} × {jax.devices()[0].device_kind}"
    )
    Trainer(folder, learner, record, state).run()
    return record


def _other_model(folder: Path, record: RunRecord) -> JaxdialError:
    cure = "Pass that one with --init" if record.init_digest else "Leave --init out"
    return JaxdialError(
        f"{folder}: was begun from another model than this. {cure}, or begin a new run with "
        "another --out."
    )


def _require_same(folder: Path, record: RunRecord, flags: dict[str, Any]) -> None:
    begun = {"preset": record.preset, **record.settings.as_flags()}
    for name, value in flags.items():
        if value is not None and name not in Limits.model_fields and value != begun[name]:
            raise JaxdialError(
                f"{folder}: was begun with {flag_name(name)} {begun[name]}, not {value}. "
                "Leave the flag out, or begin a new run with another --out."
            )
