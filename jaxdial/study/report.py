"""A study's progress, its ratings as questions to calibrate, and the paper's two tables."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxdial.calibration.results import Calibration
from jaxdial.conversation.metrics import distinct_n
from jaxdial.ratings import Ratings, Request, read_ratings
from jaxdial.reporting.calibration_tables import question_label, spread
from jaxdial.reporting.tables import TextTable, number
from jaxdial.study import exports
from jaxdial.study.records import Records, replies_of
from jaxdial.support.errors import JaxdialError

_STATUSES = ("rated", "open", "abandoned", "cut short")
_QUESTIONS = {"score": "overall", "good": "good pairs", "bad": "bad pairs"}


def progress_table(records: Records) -> TextTable:
    """A row per system: its conversations by status, its failures and its slow replies."""
    rows = []
    for system in records.systems:
        own = [transcript for transcript in records.transcripts if transcript["system"] == system]
        statuses = Counter(transcript["status"] for transcript in own)
        seconds = [turn["seconds"] for t in own for turn in replies_of(t) if "seconds" in turn]
        counts = [*(statuses[s] for s in _STATUSES), sum(t["failed_replies"] for t in own)]
        slow = number(float(np.quantile(seconds, 0.95)) if seconds else None)
        rows.append((system, *map(str, counts), slow))
    return TextTable(["system", *_STATUSES, "failed replies", "95% of replies within (s)"], rows)


def questions(records: Records, names: Sequence[str] = ()) -> list[Ratings]:
    """Turn a study's rated conversations into ratings.

    Args:
        records: What the study has stored.
        names: Any of `score`, `good` and `bad`. The default is all three.

    Returns:
        The ratings of each of these questions, in the same order.
    """
    if not records.rated:
        raise JaxdialError(f"{records.folder}: has no ratings yet.")
    scores = pd.DataFrame(exports.score_rows(records), columns=exports.SCORE_COLUMNS)
    flags = pd.DataFrame(exports.flag_rows(records), columns=exports.FLAG_COLUMNS)
    found = read_ratings(scores, Request(records.scale))
    found += read_ratings(
        flags, Request((0.0, 1.0), scores=["good", "bad"], lower_is_better=["bad"])
    )
    by_name = {ratings.question: ratings for ratings in found}
    if unknown := [name for name in names if name not in by_name]:
        raise JaxdialError(f"--score {unknown[0]}: a study has score, good and bad.")
    return [by_name[name] for name in names or by_name]


def study_figures(records: Records) -> dict[str, Any]:
    """What the JSON of `calibrate DIR` has beside the calibrations."""
    return {"diversity": diversity(records)}


def diversity(records: Records) -> dict[str, dict[str, Any]]:
    """Each system's figures over its rated conversations. People have no candidates."""
    figures = {}
    for system in records.systems:
        chats = [replies_of(rated) for rated in records.rated if rated["system"] == system]
        log_probs = [t["log_prob"] for chat in chats for t in chat if t.get("log_prob") is not None]
        pools = [[c["text"] for t in chat for c in t.get("candidates", ())] for chat in chats]
        figures[system] = {
            "log_prob_mean": float(np.mean(log_probs)) if log_probs else None,
            "log_prob_sd": float(np.std(log_probs)) if log_probs else None,
            "distinct_pre": _mean_distinct([pool for pool in pools if pool]),
            "distinct_post": _mean_distinct([[turn["text"] for turn in chat] for chat in chats]),
        }
    return figures


def _mean_distinct(chats: list[list[str]]) -> list[Any]:
    return np.mean([distinct_n(chat) for chat in chats], axis=0).tolist() if chats else [None] * 3


def papers_tables(records: Records, results: Sequence[Calibration]) -> dict[str, TextTable]:
    """The paper's Tables 1 and 2 and the progress, by title. `results` has one per question."""
    return {
        "Table 1: raw and calibrated ratings": _ratings_table(results),
        "Table 2: likelihood, and diversity before and after selection": _diversity_table(records),
        "Conversations": progress_table(records),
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
