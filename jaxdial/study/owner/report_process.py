"""Make one of the owner's reports. Each line of output is JSON with fields of its `Job`."""

import json
import sys
from pathlib import Path

from jaxdial.calibration.analysis import analyse
from jaxdial.calibration.results import clear_together
from jaxdial.reporting.page import report_page
from jaxdial.reporting.pseudonyms import with_pseudonyms
from jaxdial.study.report import read_report
from jaxdial.support.cache import keep_compiled_programs
from jaxdial.support.errors import JaxdialError


def _tell(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _make_report(folder: str, title: str, method: str | None, annotator_ids: bool) -> str:
    study = read_report(Path(folder))
    questions, results = study.questions, []
    steps = len(questions) + 2
    keep_compiled_programs()
    for number, ratings in enumerate(questions, start=1):
        step = f"Calibrating question {number} of {len(questions)}: {ratings.question}"
        _tell(step=step, done=number / steps)
        results.append(analyse(ratings, method, None, 0))
    results = clear_together(results)
    _tell(step="Making the tables and plots", done=(steps - 1) / steps)
    if not annotator_ids:
        results = with_pseudonyms(results)
    return report_page(title, results, overview=study.tables(results))


if __name__ == "__main__":
    try:
        _tell(page=_make_report(*json.loads(sys.argv[1])))
    except JaxdialError as error:
        _tell(error=str(error))
