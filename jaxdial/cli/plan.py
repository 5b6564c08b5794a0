"""`jaxdial plan`."""

import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from jaxdial.cli import rating_flags as flags
from jaxdial.cli.terminal import print_json, print_paragraph, print_table
from jaxdial.support.errors import JaxdialError
from jaxdial.support.settings import flag_name, only_with

if TYPE_CHECKING:
    from jaxdial.calibration.planning.pilots import Pilot
    from jaxdial.calibration.planning.power import Plan
    from jaxdial.ratings import Request

log = logging.getLogger(__name__)

_LEAST_REPEATS, _SURE_REPEATS = 5, 50
_PANEL = "Without a pilot"
# A lead of 5 logits wins over 99% of choices. A larger one is likelier a percentage.
_STRENGTHS, _SHARES = (0.0, 5.0), (0.0, 1.0)
# What is rated, by the model that a result will have.
_RATED = {"star": "conversations", "binary": "flags", "pairwise": "choices"}


class _Expected(NamedTuple):
    """What the study's ratings will be like."""

    model: str
    scale: tuple[float, float]
    spreads: "Pilot"
    systems: int = 2
    has_items: bool = False


def _stated(description: str) -> Any:
    return Option(help=description, rich_help_panel=_PANEL)


@flags.with_reading_flags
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
    systems: Annotated[
        int | None,
        Option(min=2, max=200, help="Systems in the study.", show_default="the pilot's, or 2"),
    ] = None,
    per_annotator: Annotated[
        int, Option(min=1, max=10_000, help="Ratings or choices that each annotator gives.")
    ] = 6,
    prompts: Annotated[
        int | None, Option(min=2, help="The most prompts that you have.", show_default="enough")
    ] = None,
    noise: Annotated[
        float | None, _stated("For scores, the spread of one rater's scores of one system.")
    ] = None,
    bias: Annotated[float | None, _stated("The spread of the raters' biases.")] = None,
    rate: Annotated[float | None, _stated("For flags, the share of yes.")] = None,
    ties: Annotated[float | None, _stated("For preferences, the share of ties.")] = None,
    interaction: Annotated[
        float | None, _stated("The spread of how well a prompt suits a system.")
    ] = None,
    scale: flags.Scale = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    **reading: Any,
) -> None:
    """Say how many ratings, annotators and prompts it takes to detect a difference."""
    from jaxdial.ratings import make_request

    only_with("a pilot file", pilot, **reading)
    stated = {"noise": noise, "bias": bias, "rate": rate, "ties": ties, "interaction": interaction}
    given = {name: value for name, value in stated.items() if value is not None}
    if pilot and given:
        flag = flag_name(next(iter(given)))
        raise JaxdialError(f"{flag}: pass either that or a pilot file, which shows the spreads.")
    if not 0.05 < power < 1:
        raise JaxdialError(f"--power {power:g}: must lie between 0.05 and 1, such as 0.8.")
    if pilot:
        expected = _from_pilot(pilot, make_request(scale=scale, **reading))
    else:
        expected = _from_flags(given, scale)
    _require_within(expected, difference=difference)
    if prompts and expected.spreads.interaction is None:
        raise JaxdialError(
            "--prompts: it is not known how much a prompt matters. Pass a pilot with --item in "
            "which replies are rated more than once, or without a pilot pass --interaction."
        )
    report: dict[str, Any] = {"difference": difference, "power": power, "model": expected.model}
    report["scale"] = None if expected.model == "pairwise" else expected.scale
    report |= {"systems": systems or expected.systems, "per_annotator": per_annotator}
    report |= expected.spreads._asdict()
    plans = _plans(expected, report["systems"], per_annotator, prompts, difference, power)
    report["methods"] = {method: _sizes(one, expected) for method, one in plans.items()}
    if as_json:
        print_json(report)
    else:
        _print_plan(report)


def _from_pilot(pilot: Path, request: "Request") -> _Expected:
    from jaxdial.api.calibrating import read_questions
    from jaxdial.calibration.audit import scores as audit
    from jaxdial.calibration.planning import pilots
    from jaxdial.ratings import Preferences, Ratings

    if len(request.winner) > 1 or (len(request.scores) > 1 and not request.stacked):
        flag = "--winner" if request.winner else "--score"
        raise JaxdialError(f"{flag} is given more than once. Plan for one question at a time.")
    question = read_questions(pilot, request)[0][0]
    assert isinstance(question, Ratings | Preferences)  # this command has no --judge
    if pilots.repeats(question) < _LEAST_REPEATS:
        if isinstance(question, Preferences):
            raise JaxdialError(f"{pilot}: holds too few choices. Pass a larger pilot, or --ties.")
        raise JaxdialError(
            f"{pilot}: too few annotators rate more than once to tell noise from bias. "
            f"Pass a larger pilot, or {'--rate' if question.binary else '--noise and --bias'}."
        )
    for warning in [*question.warnings, *audit.few_items(question.item)]:
        log.warning(warning)
    if pilots.repeats(question) < _SURE_REPEATS:
        log.warning("The pilot is small, so its spreads are rough.")
    spreads = pilots.measure(question)
    if spreads.noise == 0:
        raise JaxdialError(f"{pilot}: every choice is a tie. Pass a larger pilot, or --ties.")
    model, scale = "pairwise", _STRENGTHS
    if isinstance(question, Ratings):
        model, scale = "binary" if question.binary else "star", question.scale
    systems = max(2, len(question.system_names))
    return _Expected(model, scale, spreads, systems, question.item is not None)


def _from_flags(given: dict[str, float], scale: tuple[float, float] | None) -> _Expected:
    from jaxdial.calibration.models.evidence import HIGH, LOW
    from jaxdial.calibration.planning.pilots import Pilot, without_interaction
    from jaxdial.calibration.planning.power import noise_of_choices

    kind = set(given) - {"interaction"}
    if kind not in ({"noise", "bias"}, {"rate"}, {"rate", "bias"}, {"ties"}):
        raise JaxdialError(
            "Pass either a pilot file, or both --noise and --bias for scores, or --rate for "
            "yes-or-no flags, or --ties for preferences."
        )
    if scale and "noise" not in given:
        raise JaxdialError("--scale is for scores. Leave it out.")
    bias, interaction = given.get("bias", 0.0), given.get("interaction")
    if "noise" in given:
        model, scale, noise = "star", scale or (LOW, HIGH), given["noise"]
    elif "rate" in given:
        rate = _share("rate", given["rate"], may_be_zero=False)
        model, scale, noise = "binary", _SHARES, math.sqrt(rate * (1 - rate))
    else:
        ties = _share("ties", given["ties"], may_be_zero=True)
        model, scale, noise = "pairwise", _STRENGTHS, noise_of_choices(ties)
    expected = _Expected(model, scale, Pilot(noise, bias, interaction), 2, "interaction" in given)
    # Annotators may be free of bias, and prompts of effect, but no rating is free of noise.
    others = {name: given[name] for name in ("bias", "interaction") if given.get(name)}
    _require_within(expected, noise=noise, **others)
    if model == "star":
        return expected
    # A rate or a share of ties fixes the whole variance, of which the other spreads are parts.
    parts = bias**2 + (2 if model == "pairwise" else 1) * (interaction or 0) ** 2
    return expected._replace(spreads=Pilot(without_interaction(noise**2, parts), bias, interaction))


def _share(name: str, value: float, may_be_zero: bool) -> float:
    if not (0 < value < 1 or (value == 0 and may_be_zero)):
        raise JaxdialError(f"{flag_name(name)} {value:g}: must lie between 0 and 1, such as 0.3.")
    return value


def _require_within(expected: _Expected, **positive: float) -> None:
    width = expected.scale[1] - expected.scale[0]
    if not (1e-50 < width < 1e50 and math.isfinite(width)):
        raise JaxdialError("--scale: give the lowest score, then the highest.")
    limit = {
        "star": f"the width of the scale, {width:g}. Check it, and --scale.",
        "binary": "1. For flags it is a share, such as 0.1.",
        "pairwise": f"{width:g}. For preferences it is in logits, where 0.4 wins 60% of choices.",
    }[expected.model]
    for name, value in positive.items():
        if not 1e-9 * width < value <= width:
            raise JaxdialError(f"{flag_name(name)} {value:g}: must be above 0 and at most {limit}")


def _plans(
    expected: _Expected,
    systems: int,
    per_annotator: int,
    most_prompts: int | None,
    difference: float,
    power: float,
) -> dict[str, "Plan"]:
    """A plan for each method that could analyse the study."""
    from jaxdial.calibration.models.evidence import Spreads, scale_factor
    from jaxdial.calibration.planning.power import Design, Prompts, plan_preferences, plan_study

    noise, bias, interaction = expected.spreads
    design, prompts = Design(systems, per_annotator), Prompts(interaction or 0, most_prompts)
    if expected.model == "pairwise":
        return {"fitted": plan_preferences(design, noise, difference, power, prompts)}
    analyses: dict[str, Spreads | None] = {"fitted": None}
    if expected.model == "star" and not expected.has_items:
        analyses["paper"] = Spreads(scale_factor(expected.scale), scale_factor(expected.scale))
    return {
        method: plan_study(design, Spreads(noise, bias), assumed, difference, power, prompts)
        for method, assumed in analyses.items()
    }


def _sizes(plan: "Plan", expected: _Expected) -> dict[str, float]:
    sizes = {"annotators": plan.annotators, _RATED[expected.model]: plan.ratings}
    sizes["per_system"] = plan.per_system
    if expected.has_items:
        sizes["prompts"] = plan.prompts
    return sizes | {"power": plan.power}


def _print_plan(report: dict[str, Any]) -> None:
    difference, rated = report["difference"], _RATED[report["model"]]
    wanted, spreads = f"{difference:g}", f"the noise has a spread of {report['noise']:.3g}"
    if report["model"] == "pairwise":
        wanted += f", which wins {1 / (1 + math.exp(-difference)):.0%} of choices,"
    else:
        spreads += f" and the biases of {report['bias']:.3g}"
    if report["interaction"] is not None:
        spreads += f", a prompt moves a system by {report['interaction']:.3g}"
    print_paragraph(
        f"To detect a difference of {wanted} between two of {report['systems']} systems with a "
        f"chance of {report['power']:.0%}, where {spreads}, and each annotator "
        f"{'rates' if report['model'] == 'star' else 'gives'} {report['per_annotator']} {rated}:"
    )
    print()
    counts = [count for count in report["methods"]["fitted"] if count != "power"]
    rows = [
        (f"--method {method}", *(f"{sizes[count]:,}" for count in counts))
        for method, sizes in report["methods"].items()
    ]
    print_table(["analysed with", *(count.replace("_", " ") for count in counts)], rows, [0])
