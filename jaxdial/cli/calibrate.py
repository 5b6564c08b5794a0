"""`jaxdial calibrate`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import jaxdial
from jaxdial.cli.terminal import number, print_json, print_table

if TYPE_CHECKING:
    from jaxdial.calibration import Calibration

log = logging.getLogger(__name__)


def calibrate(
    file: Annotated[Path, Argument(help="A CSV or TSV file with a row per rating.")],
    scale: Annotated[
        tuple[float, float] | None,
        Option(
            metavar="LOW HIGH", help="The lowest and highest possible score.", show_default="1 4"
        ),
    ] = None,
    system: Annotated[str | None, Option(metavar="COL", help="The column of systems.")] = None,
    annotator: Annotated[str | None, Option(metavar="COL", help="The column of raters.")] = None,
    score: Annotated[str | None, Option(metavar="COL", help="The column of scores.")] = None,
    seed: Annotated[int, Option(help="Seeds the sampler.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Remove each annotator's bias from ratings, and say which systems differ."""
    result = jaxdial.calibrate(
        file, scale=scale, system=system, annotator=annotator, score=score, seed=seed
    )
    tables = {name: getattr(result, name).to_dict("records") for name in ("systems", "pairs")}
    if as_json:
        print_json(vars(result) | tables)
    else:
        _print_report(result, **tables)
    for warning in result.warnings:
        log.warning(warning)


def _print_report(
    result: "Calibration", systems: list[dict[str, Any]], pairs: list[dict[str, Any]]
) -> None:
    low, high = result.scale
    digits = 2 if high - low > 1 else 3
    print(f"{result.systems['n'].sum():,} ratings, on a scale of {low:g} to {high:g}\n")

    def spread(row: dict[str, Any], centre: str, sd: str) -> str:
        return f"{number(row[centre], digits)} ± {number(row[sd], digits)}"

    def interval(row: dict[str, Any]) -> str:
        return f"{number(row['low'], digits)} to {number(row['high'], digits)}"

    rows = [
        (
            s["name"],
            str(s["n"]),
            spread(s, "raw_mean", "raw_sd"),
            spread(s, "mean", "sd"),
            interval(s),
        )
        for s in systems
    ]
    print_table(["system", "n", "raw", "calibrated", "95% interval"], rows, text_columns=[0])
    rows = [
        (p["a"], p["b"], spread(p, "difference", "sd"), interval(p), _probability(p["p_greater"]))
        for p in pairs
    ]
    if rows:
        print_table(["a", "b", "a - b", "95% interval", "P(a > b)"], rows, text_columns=[0, 1])
    r_hat, ess, divergences = (result.diagnostics[key] for key in ("r_hat", "ess", "divergences"))
    print(
        f"R-hat {number(r_hat, 3)}, effective sample size {number(ess, 0)}, "
        f"{divergences} divergences"
    )
    print(result.signature)


def _probability(value: float) -> str:
    # A finite sample cannot show certainty.
    return "> 0.999" if value > 0.999 else number(value, 3)
