"""`jaxdial.plan`: a pilot or stated spreads in, the size of a study out."""

import logging
from typing import Any

import pandas as pd

from jaxdial.calibration.analysis import check_sampling
from jaxdial.calibration.audit.scores import few_items
from jaxdial.calibration.planning.pilots import Expected, from_pilot, is_small
from jaxdial.calibration.planning.power import StudyShape, smallest_study
from jaxdial.calibration.planning.stated import from_stated, require_within
from jaxdial.judging.sources import read_questions
from jaxdial.ratings import Judged, Request, make_request
from jaxdial.reporting.rendering import chosen_format
from jaxdial.reporting.study_plan import StudyPlan
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import PathLike
from jaxdial.support.settings import flag_name, only_with

log = logging.getLogger(__name__)


def plan(
    pilot: PathLike | pd.DataFrame | None = None,
    *,
    difference: float,
    power: float = 0.8,
    system_count: int | None = None,
    per_annotator: int = 6,
    prompt_count: int | None = None,
    method: str | None = None,
    noise: float | None = None,
    bias: float | None = None,
    rate: float | None = None,
    ties: float | None = None,
    taste: float | None = None,
    interaction: float | None = None,
    scale: tuple[float, float] | None = None,
    format: str = "text",
    json: bool = False,
    **reading: Any,
) -> StudyPlan:
    """Say how many annotators, ratings and prompts it takes to detect a difference.

        >>> jaxdial.plan("pilot.csv", difference=0.3).annotators
        >>> print(jaxdial.plan(ties=0.2, difference=0.4, system_count=3))

    To detect is to get a 95% interval that leaves out 0. Each annotator's ratings are taken to be
    spread evenly over the systems or their pairs, as a study assigns them.

    Args:
        pilot: Ratings, preferences or a study, as `calibrate` takes them. It shows the spreads.
        difference: In points of the scale, in the share of yes, or for preferences in logits, where
            0.4 wins 60% of choices.
        power: The least chance of detecting it.
        system_count: The systems in the study. The default is the pilot's, or 2.
        per_annotator: The ratings or choices that each annotator gives.
        prompt_count: The most prompts that you have. The default is as many as it takes.
        method: That of `calibrate`, and like it chosen from the ratings if not given.
        noise: Without a pilot, for scores: the spread of one annotator's scores of one system.
        bias: Without a pilot: the spread of the annotators' biases.
        rate: Without a pilot, for flags: the share of yes.
        ties: Without a pilot, for preferences: the share of ties.
        taste: Without a pilot: the spread of how well an annotator likes a system.
        interaction: Without a pilot: the spread of how well a prompt suits a system.
        scale: The lowest and the highest possible score. The default is (1, 4).
        format: How the result prints: `text`, `csv`, `markdown`, `latex` or `html`.
        json: Whether it prints as JSON.
        **reading: The keywords of `calibrate` that say how to read the pilot, such as `score`.

    Returns:
        The smallest study that has that power.

    Raises:
        JaxdialError: The pilot cannot be read, the arguments do not fit, or no study is enough.
    """
    format = chosen_format(format, json)
    check_sampling(method, None, 0)
    only_with("a pilot file", pilot is not None, **reading)
    _require_in_range(power, system_count, per_annotator, prompt_count)
    stated = {"noise": noise, "bias": bias, "rate": rate, "ties": ties, "taste": taste}
    stated["interaction"] = interaction
    given = {name: value for name, value in stated.items() if value is not None}
    warnings: list[str] = []
    if pilot is None:
        expected = from_stated(given, scale, method)
    elif given:
        flag = flag_name(next(iter(given)))
        raise JaxdialError(f"{flag}: pass either that or a pilot file, which shows the spreads.")
    else:
        expected, warnings = _read_pilot(pilot, make_request(scale=scale, **reading), method)
    require_within(expected, difference=difference)
    if prompt_count and expected.spreads.interaction is None:
        raise JaxdialError(
            "--prompt-count: it is not known how much a prompt matters. Pass a pilot with items, "
            "in which replies are rated more than once, or without a pilot pass --interaction."
        )
    shape = StudyShape(system_count or expected.systems, per_annotator, prompt_count)
    size = smallest_study(expected, shape, difference, power)
    result = StudyPlan(expected, shape, size, difference, warnings)
    result.format = format
    return result


def _require_in_range(
    power: float, system_count: int | None, per_annotator: int, prompt_count: int | None
) -> None:
    if not 0.05 < power < 1:
        raise JaxdialError(f"--power {power:g}: must lie between 0.05 and 1, such as 0.8.")
    limits = {
        "--system-count": (system_count, 2, 200),
        "--per-annotator": (per_annotator, 1, 10_000),
        "--prompt-count": (prompt_count, 2, 10**9),
    }
    for flag, (count, least, most) in limits.items():
        if count is not None and count not in range(least, most + 1):
            raise JaxdialError(f"{flag} {count}: must be a whole number from {least} to {most:,}.")


def _read_pilot(
    pilot: PathLike | pd.DataFrame, request: Request, method: str | None
) -> tuple[Expected, list[str]]:
    if len(request.winner) > 1 or (len(request.scores) > 1 and not request.stacked):
        flag = "--winner" if request.winner else "--score"
        raise JaxdialError(f"{flag} is given more than once. Plan for one question at a time.")
    question = read_questions(pilot, request)[0][0]
    if isinstance(question, Judged):
        raise JaxdialError("A plan counts people's ratings alone. Leave out the judge.")
    name = "The pilot" if isinstance(pilot, pd.DataFrame) else str(pilot)
    expected = from_pilot(question, method, name)
    warnings = [*question.warnings, *few_items(question.item)]
    if is_small(question):
        warnings.append("The pilot is small, so its spreads are rough.")
    for warning in warnings:
        log.warning("%s", warning)
    return expected, warnings
