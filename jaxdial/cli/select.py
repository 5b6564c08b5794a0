"""`jaxdial select`."""

from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxdial.cli.decode_tables import check_outputs, show_report
from jaxdial.cli.search_flags import SELECT_HELP
from jaxdial.decoding.selection import Prior, selector_of
from jaxdial.replies.journal import written_at_the_end
from jaxdial.support.cache import keep_compiled_programs
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import only_with


def select(
    file: Annotated[Path, Argument(help="The --output of `decode --data`.")],
    select: Annotated[
        list[str] | None, Option(help=f"{SELECT_HELP} Repeat it to compare.", show_default="score")
    ] = None,
    model: Annotated[
        str | None,
        Option(help="For mmi: the model that made the file.", show_default="the bundled model"),
    ] = None,
    output: Annotated[
        Path | None, Option(help="Save the file again, with the new choices.")
    ] = None,
    plots: Annotated[
        Path | None, Option(metavar="DIR", help="Draw likelihood and diversity.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace --output and --plots.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Choose again among saved candidates, without searching again."""
    from jaxdial.api.candidates import select_again

    by_label = {selector.label: selector for selector in map(selector_of, select or ["score"])}
    selectors = list(by_label.values())
    only_with("--select mmi", any(one.name == "mmi" for one in selectors), model=model)
    only_with("--output or --plots", output or plots, overwrite=overwrite)
    check_outputs(output, plots, overwrite, file)
    prior_for = cache(lambda signature: _prior(model, signature, file))
    with written_at_the_end(output) if output else nullcontext() as written:
        report = select_again(file, selectors, prior_for, written)
    show_report(report, as_json, plots)


def _prior(model: str | None, signature: str, file: Path) -> Prior:
    from jaxdial.decoding.decoder import load_decoder

    keep_compiled_programs()
    stated = dict(part.partition(":")[::2] for part in signature.split("|"))
    decoder = load_decoder(model, stated.get("precision", "float32"), thinking="thinking" in stated)
    if decoder.model.digest != stated.get("model"):
        raise JaxdialError(
            f"{file}: was made by another model, and mmi needs it. Pass its --model."
        )
    return decoder.priors
