"""`jaxdial train`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from jaxdial.cli import dialogue_flags, hosts
from jaxdial.cli.options import Setting, given, only_with, with_settings
from jaxdial.support.cache import keep_compiled_programs
from jaxdial.support.errors import JaxdialError
from jaxdial.training.settings import PAPER, PRESETS

log = logging.getLogger(__name__)


def _settings() -> Iterator[Setting]:
    for panel, part in vars(PAPER).items():
        for name, field in type(part).model_fields.items():
            values = {preset: settings.as_flags()[name] for preset, settings in PRESETS.items()}
            shown = ", ".join(f"{preset} {value}" for preset, value in values.items())
            default = str(values["paper"]) if len(set(values.values())) == 1 else shown
            yield Setting(name, field.annotation, field.description, default, panel.capitalize())


@with_settings(_settings())
def train(
    dataset: Annotated[
        str | None,
        Option(help="convai2, or a name or path for `datasets` to load.", show_default="convai2"),
    ] = None,
    dataset_config: dialogue_flags.DatasetConfig = None,
    split: dialogue_flags.Split = None,
    valid_split: dialogue_flags.ValidSplit = None,
    train: Annotated[Path | None, Option(help="A dialogue file to train on instead.")] = None,
    valid: Annotated[Path | None, Option(help="A dialogue file to validate on.")] = None,
    encoding: dialogue_flags.Encoding = None,
    out: Annotated[Path, Option(help="The model folder to write.")] = Path("runs/model"),
    preset: Annotated[
        str | None, Option(help="paper, or small for a laptop.", show_default="paper")
    ] = None,
    glove: Annotated[
        str | None,
        Option(
            help="Word vectors to start from: 840B, a file, or none.",
            show_default="840B for the paper preset on convai2, else none",
        ),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model in --out.")] = False,
    distributed: hosts.Distributed = False,
    coordinator: hosts.Coordinator = None,
    num_processes: hosts.NumProcesses = None,
    process_id: hosts.ProcessId = None,
    **settings: Any,
) -> None:
    """Train the LSTM encoder-decoder. With no flags this is the paper's run."""
    flags = given(settings)
    _check(dataset, train, preset, resume and overwrite)
    only_with("--dataset, not --train", not train, dataset_config=dataset_config, split=split)
    only_with("--dataset, not --train or --valid", not (train or valid), valid_split=valid_split)
    only_with("--train or --valid", train or valid or resume, encoding=encoding)
    PRESETS[preset or "paper"].changed(flags)

    from jaxdial.training.data import Sources
    from jaxdial.training.run import has_checkpoint, resume_run, start_run

    keep_compiled_programs()
    sources = Sources(
        dataset,
        train,
        valid,
        _glove(glove, dataset, train, preset),
        dataset_config,
        split,
        valid_split,
        encoding,
    )
    with hosts.joined_hosts(distributed, coordinator, num_processes, process_id) as reports:
        if resume and has_checkpoint(out):
            best = resume_run(out, sources, preset, flags).best
        else:
            if resume:
                _resume_from_nothing(out, data_named=bool(dataset or train))
            best = start_run(out, sources, preset or "paper", flags, overwrite).best
    if reports:
        print(f"{out} holds the model of step {best.step}: perplexity {best.valid_perplexity:.5g}")


def _resume_from_nothing(out: Path, data_named: bool) -> None:
    if not data_named:
        raise JaxdialError(
            f"{out}: has no checkpoint to resume from. Check --out, or repeat the run's flags, "
            "with its --train or --dataset, to begin at step 0."
        )
    log.info("%s has no checkpoint yet: resuming from step 0", out)


def _check(dataset: str | None, train: Path | None, preset: str | None, clash: bool) -> None:
    if dataset and train:
        raise JaxdialError("--dataset and --train both name training data. Pass one of them.")
    if preset and preset not in PRESETS:
        raise JaxdialError(f"--preset {preset}: is unknown. Use {' or '.join(PRESETS)}.")
    if clash:
        raise JaxdialError("--resume keeps a run and --overwrite replaces it. Pass one of them.")


def _glove(
    asked: str | None, dataset: str | None, train: Path | None, preset: str | None
) -> str | None:
    if asked is None:
        papers_run = not train and dataset in (None, "convai2") and preset in (None, "paper")
        return "840B" if papers_run else None
    return {"none": None, "840b": "840B"}.get(asked.lower(), asked)
