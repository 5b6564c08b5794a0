"""All the questions of one report, calibrated so that its claims hold together."""

from collections.abc import Iterable

from jaxdial.calibration.analysis import analyse
from jaxdial.calibration.missing import allowing_for_missing
from jaxdial.calibration.results import Calibration, clear_together
from jaxdial.ratings import Judged, RatedQuestion


def analyse_questions(
    questions: Iterable[RatedQuestion | Judged], method: str | None, draws: int | None, seed: int
) -> list[Calibration]:
    """A calibration for each of `questions`. The other arguments are those of `analyse`."""
    results = [
        allowing_for_missing(analyse(one, method, draws, seed), one.attrition) for one in questions
    ]
    return clear_together(results)
