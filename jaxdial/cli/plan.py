"""`jaxdial plan`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from jaxdial.calibration.settings import Method
from jaxdial.cli import rating_flags as flags
from jaxdial.cli.options import AsJson, PrintFormat, Setting, with_settings
from jaxdial.cli.terminal import print_result

_STATED = {
    "noise": "For scores, the spread of one rater's scores of one system.",
    "bias": "The spread of the raters' biases.",
    "rate": "For flags, the share of yes.",
    "ties": "For preferences, the share of ties.",
    "taste": "The spread of how well a rater likes a system.",
    "interaction": "The spread of how well a prompt suits a system.",
}


@flags.with_reading_flags
@with_settings(
    Setting(name, float, text, panel="Without a pilot") for name, text in _STATED.items()
)
def plan(
    difference: Annotated[
        float,
        Option(
            help="The difference to detect: in points of the scale, in the share of yes, or for "
            "preferences in logits, where 0.4 wins 60% of choices."
        ),
    ],
    pilot: Annotated[
        Path | None, Argument(help="Ratings, preferences or a study, to take the spreads from.")
    ] = None,
    power: Annotated[float, Option(help="The chance of detecting it.")] = 0.8,
    system_count: Annotated[
        int | None, Option(help="Systems in the study.", show_default="the pilot's, or 2")
    ] = None,
    per_annotator: Annotated[int, Option(help="Ratings or choices that each annotator gives.")] = 6,
    prompt_count: Annotated[
        int | None, Option(help="The most prompts that you have.", show_default="enough")
    ] = None,
    method: Annotated[
        Method | None, Option(help="That of calibrate.", show_default="chosen from the ratings")
    ] = None,
    scale: flags.Scale = None,
    json: AsJson = False,
    format: PrintFormat = "text",
    **more: Any,
) -> None:
    """Say how many ratings, annotators and prompts it takes to detect a difference."""
    from jaxdial.api import planning

    result = planning.plan(
        pilot,
        difference=difference,
        power=power,
        system_count=system_count,
        per_annotator=per_annotator,
        prompt_count=prompt_count,
        method=method,
        scale=scale,
        format=format,
        json=json,
        **more,
    )
    print_result(result)
