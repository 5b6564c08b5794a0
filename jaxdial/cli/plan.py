"""`jaxdial plan`."""

import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jaxdial.cli import rating_flags as flags
from jaxdial.cli.options import only_with
from jaxdial.cli.terminal import print_json, print_paragraph, print_table
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import flag_name

if TYPE_CHECKING:
    from jaxdial.calibration.evidence import Spreads
    from jaxdial.ratings import Ratings

log = logging.getLogger(__name__)

_LEAST_REPEATS, _SURE_REPEATS = 5, 50


@flags.with_reading_flags
def plan(
    difference: Annotated[float, Option(help="The difference to detect, in points of the scale.")],
    pilot: Annotated[
        Path | None, Argument(help="Ratings, or a study, to take the spreads from.")
    ] = None,
    power: Annotated[float, Option(help="The chance of detecting it.")] = 0.8,
    systems: Annotated[
        int | None,
        Option(min=2, max=200, help="Systems in the study.", show_default="the pilot's, or 2"),
    ] = None,
    per_annotator: Annotated[
        int, Option(min=1, max=10_000, help="Conversations that each annotator rates.")
    ] = 6,
    noise: Annotated[
        float | None,
        Option(help="Without a pilot: the spread of one rater's scores of one system."),
    ] = None,
    bias: Annotated[
        float | None, Option(help="Without a pilot: the spread of the raters' biases.")
    ] = None,
    scale: flags.Scale = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    **reading: Any,
) -> None:
    """Say how many conversations and annotators it takes to detect a difference."""
    from jaxdial.calibration.evidence import HIGH, LOW, Spreads, scale_factor
    from jaxdial.calibration.planning import Design, plan_study
    from jaxdial.evaluation.calibrating import read_questions
    from jaxdial.ratings import Ratings, make_request

    only_with("a pilot file", pilot, **reading)
    spreads_given = [spread is not None for spread in (noise, bias)]
    if (pilot and any(spreads_given)) or (not pilot and not all(spreads_given)):
        raise JaxdialError("Pass either a pilot file, or both --noise and --bias.")
    if pilot:
        request = make_request(scale=scale, **reading)
        if len(request.scores) > 1 and not request.stacked:
            raise JaxdialError("--score is given more than once. Plan for one question at a time.")
        ratings = read_questions(pilot, request)[0][0]
        if not isinstance(ratings, Ratings):
            raise JaxdialError(f"{pilot}: holds preferences. Plan from scores on a scale.")
        spreads, scale = _pilot_spreads(ratings, pilot), ratings.scale
        systems = systems or max(2, len(ratings.system_names))
    else:
        spreads, scale = Spreads(noise, bias), scale or (LOW, HIGH)
    _check(scale, power, spreads.bias, difference=difference, noise=spreads.noise)
    design, factor = Design(systems or 2, per_annotator), scale_factor(scale)
    analyses = {"fitted": None, "paper": Spreads(factor, factor)}
    report = {"difference": difference, "power": power, "scale": scale}
    report |= design._asdict() | spreads._asdict()
    report["methods"] = {
        method: plan_study(design, spreads, assumed, difference, power)._asdict()
        for method, assumed in analyses.items()
    }
    if as_json:
        print_json(report)
    else:
        _print_plan(report)


def _pilot_spreads(ratings: "Ratings", pilot: Path) -> "Spreads":
    from jaxdial.calibration import evidence as stars

    if ratings.binary:
        raise JaxdialError(f"{pilot}: holds yes-or-no flags. Plan from scores on a scale.")
    evidence = stars.integrate_out_biases(ratings)
    if evidence.repeats < _LEAST_REPEATS:
        raise JaxdialError(
            f"{pilot}: too few annotators rate more than once to tell noise from bias. "
            "Pass a larger pilot, or --noise and --bias."
        )
    for warning in ratings.warnings:
        log.warning(warning)
    if evidence.repeats < _SURE_REPEATS:
        log.warning("The pilot is small, so its spreads are rough.")
    factor = stars.scale_factor(ratings.scale)
    return stars.Spreads(*(factor * spread for spread in stars.estimate_spreads(evidence)))


def _check(scale: tuple[float, float], power: float, bias: float, **positive: float) -> None:
    width = scale[1] - scale[0]
    if not (1e-50 < width < 1e50 and math.isfinite(width)):
        raise JaxdialError("--scale: give the lowest score, then the highest.")
    if not 0.05 < power < 1:
        raise JaxdialError(f"--power {power:g}: must lie between 0.05 and 1, such as 0.8.")
    if bias != 0:  # annotators may be free of bias, but not of noise
        positive["bias"] = bias
    for name, value in positive.items():
        if not 1e-9 * width < value <= width:
            raise JaxdialError(
                f"{flag_name(name)} {value:g}: must be above 0 and at most the width of the "
                f"scale, {width:g}. Check it, and --scale."
            )


def _print_plan(report: dict[str, Any]) -> None:
    print_paragraph(
        "To detect a difference of {difference:g} between two of {systems} systems with a chance "
        "of {power:.0%}, where the noise has a spread of {noise:.3g} and the biases of {bias:.3g}, "
        "and each annotator rates {per_annotator} conversations:".format_map(report)
    )
    print()
    counts = ("annotators", "conversations", "per_system")
    rows = [
        (f"--method {method}", *(f"{sizes[count]:,}" for count in counts))
        for method, sizes in report["methods"].items()
    ]
    print_table(["analysed with", "annotators", "conversations", "per system"], rows, [0])
