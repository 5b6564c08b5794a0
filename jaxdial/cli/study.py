"""`jaxdial study`: making, serving and exporting a study, and looking after it."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from jaxdial.cli.study_check import check
from jaxdial.cli.terminal import printable, printable_lines
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import make_folder, require_free
from jaxdial.support.settings import only_with

study = Typer(help="Let people rate systems or their replies, blind.", no_args_is_help=True)

Folder = Annotated[Path, Argument(metavar="DIR", help="The study's folder.")]
Ids = Annotated[list[str], Argument(metavar="ID...", help="As annotators.csv spells them.")]


@study.command()
def init(
    folder: Folder,
    more_replies: Annotated[list[Path] | None, Argument(hidden=True, metavar="")] = None,
    task: Annotated[
        Literal["chat", "rate", "compare"] | None,
        Option(
            help="Chat with systems, rate single replies, or compare two.",
            show_default="chat, or compare with --replies",
        ),
    ] = None,
    replies: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="The replies to rate or compare, in one file or several."),
    ] = None,
    encoding: Annotated[
        str | None, Option(help="That of the replies, such as cp1252.", show_default="UTF-8")
    ] = None,
) -> None:
    """Write a study.toml that works as it is: on your replies, or a chat with the bundled model."""
    from jaxdial.study.config import CONFIG, create_study
    from jaxdial.study.trials.creation import create_trial_study, summary

    if more_replies and not replies:
        raise JaxdialError(f"{more_replies[0]}: pass one DIR, and any files after --replies.")
    task = task or ("compare" if replies else "chat")
    only_with("--task rate or compare", task != "chat", replies=replies, encoding=encoding)
    if task == "chat":
        create_study(folder)
    elif replies:
        units = create_trial_study(folder, task, replies + (more_replies or []), encoding)
        print(printable_lines(summary(units)))
    else:
        raise JaxdialError(f"--task {task} needs replies. Pass their files with --replies.")
    print(printable(f"Wrote {folder / CONFIG}. Next: jaxdial study serve {folder}"))


study.command()(check)


@study.command()
def serve(
    folder: Folder,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
) -> None:
    """Serve the annotators' page and the owner's, until Ctrl-C."""
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise JaxdialError('Serving needs the study extra. In the clone: pip install ".[study]"')
    from jaxdial.study.web import server

    def announce(annotators: str, owner: str) -> None:
        print(f"annotators: {annotators}\nowner: {owner}", flush=True)

    server.serve(folder, host, port, announce)


@study.command()
def export(
    folder: Folder,
    out: Annotated[Path | None, Option(help="Where to write.", show_default="DIR/export")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write ratings and annotators as CSV, and transcripts as JSON Lines. The server may run."""
    from jaxdial.study.store import exclusions, exports

    out = out or folder / "export"
    done = exports.export(folder, out, overwrite)
    print(printable(f"Wrote {', '.join(done.files)} to {out}: {done.rated:,} rated {done.pieces}."))
    if done.excluded:
        print(exclusions.summary(done.excluded))


@study.command()
def exclude(
    folder: Folder,
    annotators: Ids,
    reason: Annotated[str, Option(help="Why. It is stored with the study.")],
) -> None:
    """Leave annotators out of the results. Nothing is deleted, and the server may run."""
    from jaxdial.study.store import exclusions

    print(exclusions.summary(exclusions.decide(folder, annotators, True, reason)))


@study.command()
def include(
    folder: Folder,
    annotators: Ids,
    reason: Annotated[str, Option(help="Why. It is stored with the study.")] = "",
) -> None:
    """Count the ratings of excluded annotators again."""
    from jaxdial.study.store import exclusions

    print(exclusions.summary(exclusions.decide(folder, annotators, False, reason)))


@study.command()
def backup(
    folder: Folder,
    out: Annotated[
        Path | None, Option(help="The file to write.", show_default="DIR/backups/study-TIME.sqlite")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace that file.")] = False,
) -> None:
    """Copy all of the study's data into one file. The server may run."""
    from jaxdial.study.store.backups import back_up, backup_name
    from jaxdial.study.store.database import database_in

    out = out or folder / "backups" / backup_name()
    require_free(out, "--out", overwrite, database_in(folder), in_new_folder=True)
    make_folder(out.parent)
    back_up(folder, out)
    print(printable(f"Wrote {out}."))
