"""A study's ratings as questions to calibrate, and the paper's two tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxdial.calibration.results import Calibration
from jaxdial.conversation.metrics import distinct_n
from jaxdial.ratings import Ratings, Request, read_ratings
from jaxdial.reporting.calibration_tables import question_label, spread
from jaxdial.reporting.tables import TextTable, number
from jaxdial.study import exclusions
from jaxdial.study.chat_records import MARK_COLUMNS, replies_of
from jaxdial.study.records import Records
from jaxdial.support.errors import JaxdialError

_QUESTIONS = {"score": "overall", "good": "good pairs", "bad": "bad pairs"}


def questions(records: Records, names: Sequence[str] = ()) -> list[Ratings]:
    """Turn a study's rated conversations into ratings.

    Args:
        records: What the study has stored.
        names: Any of `score`, `good` and `bad`. The default is all three.

    Returns:
        The ratings of each of these questions, in the same order.
    """
    if not records.counted:
        but = " but those of excluded annotators" if records.excluded else ""
        raise JaxdialError(f"{records.folder}: has no ratings yet{but}.")
    scores = pd.DataFrame(records.scores, columns=records.score_columns)
    flags = pd.DataFrame(records.marks, columns=MARK_COLUMNS)
    found = read_ratings(scores.iloc[:, :4], Request(records.scale))
    found += read_ratings(
        flags, Request((0.0, 1.0), scores=["good", "bad"], lower_is_better=["bad"])
    )
    if records.excluded:
        note = exclusions.summary(records.excluded)
        found = [replace(ratings, warnings=[*ratings.warnings, note]) for ratings in found]
    by_name = {ratings.question: ratings for ratings in found}
    if unknown := [name for name in names if name not in by_name]:
        raise JaxdialError(f"--score {unknown[0]}: a study has score, good and bad.")
    return [by_name[name] for name in names or by_name]


def study_figures(records: Records) -> dict[str, Any]:
    """What the JSON of `calibrate DIR` has beside the calibrations."""
    excluded = [exclusion._asdict() for exclusion in records.excluded]
    return {"diversity": diversity(records), "excluded": excluded}


def diversity(records: Records) -> dict[str, dict[str, Any]]:
    """Each system's figures over its rated conversations. People have no candidates."""
    log_probs: dict[str, list[float]] = defaultdict(list)
    before, after = defaultdict(list), defaultdict(list)
    for transcript in records.rated:
        system, replies = transcript["system"], replies_of(transcript)
        log_probs[system] += [one["log_prob"] for one in replies if one.get("log_prob") is not None]
        if pool := [other["text"] for one in replies for other in one.get("candidates", ())]:
            before[system].append(distinct_n(pool))
        after[system].append(distinct_n([one["text"] for one in replies]))
    return {
        system: {
            "log_prob_mean": float(np.mean(log_probs[system])) if log_probs[system] else None,
            "log_prob_sd": float(np.std(log_probs[system])) if log_probs[system] else None,
            "distinct_pre": _mean_distinct(before[system]),
            "distinct_post": _mean_distinct(after[system]),
        }
        for system in records.systems
    }


def _mean_distinct(of_each_chat: list[Any]) -> list[Any]:
    return np.mean(of_each_chat, axis=0).tolist() if of_each_chat else [None] * 3


def papers_tables(records: Records, results: Sequence[Calibration]) -> dict[str, TextTable]:
    """The paper's Tables 1 and 2 and the progress, by title. `results` has one per question."""
    return {
        "Table 1: raw and calibrated ratings": _ratings_table(results),
        "Table 2: likelihood, and diversity before and after selection": _diversity_table(records),
        "Conversations": records.progress,
    }


def _ratings_table(results: Sequence[Calibration]) -> TextTable:
    first = results[0].systems
    columns = {"system": list(first["name"]), "n": [str(count) for count in first["n"]]}
    for result in results:
        rows = result.systems.set_index("name").loc[columns["system"]].to_dict("records")
        label = _QUESTIONS[result.question]
        columns[f"{label}, raw"] = [spread(row["raw_mean"], row["raw_sd"], 2) for row in rows]
        calibrated = question_label(result, f"{label}, calibrated")
        columns[calibrated] = [spread(row["mean"], row["sd"], 2) for row in rows]
    return TextTable(list(columns), list(zip(*columns.values(), strict=True)))


def _diversity_table(records: Records) -> TextTable:
    rows = [
        (
            system,
            spread(found["log_prob_mean"], found["log_prob_sd"], 2),
            " / ".join(map(number, found["distinct_pre"])),
            " / ".join(map(number, found["distinct_post"])),
        )
        for system, found in diversity(records).items()
    ]
    headers = ["system", "log-probability", "distinct-1/2/3 before", "distinct-1/2/3 after"]
    return TextTable(headers, rows)
