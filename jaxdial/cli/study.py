"""`jaxdial study init`, `serve` and `export`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from jaxdial.cli.terminal import printable
from jaxdial.support.errors import JaxdialError

study = Typer(help="Let people chat with systems blind, and rate them.", no_args_is_help=True)

Folder = Annotated[Path, Argument(metavar="DIR", help="The study's folder.")]


@study.command()
def init(folder: Folder) -> None:
    """Write a study.toml that works as it is: the bundled model under three strategies."""
    from jaxdial.study.config import CONFIG, create_study

    create_study(folder)
    print(printable(f"Wrote {folder / CONFIG}. Next: jaxdial study serve {folder}"))


@study.command()
def serve(
    folder: Folder,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
) -> None:
    """Serve the annotators' page and the owner's, until Ctrl-C."""
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise JaxdialError('Serving needs the study extra. In the clone: pip install ".[study]"')
    from jaxdial.study import server

    def announce(annotators: str, owner: str) -> None:
        print(f"annotators: {annotators}\nowner: {owner}", flush=True)

    server.serve(folder, host, port, announce)


@study.command()
def export(
    folder: Folder,
    out: Annotated[Path | None, Option(help="Where to write.", show_default="DIR/export")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write scores and turn flags as CSV, and transcripts as JSON Lines. The server may run."""
    from jaxdial.study import exports

    out = out or folder / "export"
    rated = len(exports.export(folder, out, overwrite).rated)
    print(printable(f"Wrote {', '.join(exports.FILES)} to {out}: {rated:,} rated conversations."))
