"""A chat study of any size, written straight into its database. Its ratings are simulated."""

import json
import random
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from jaxdial.study.chat.bots import load_bots
from jaxdial.study.config import read_config
from jaxdial.study.store.database import open_for_writing, pin_settings

EXCHANGES, CANDIDATES, PER_ANNOTATOR = 6, 15, 6
SYSTEMS = ["greedy", "beam", "iter-beam", "sampling"]
_PERSONAS = [["i have two dogs.", "i teach maths."], ["i live by the sea.", "i like jazz."]]


def add_visit(database: sqlite3.Connection, annotator: str, at: float, **columns: object) -> None:
    """Store that `annotator` consented `at` that time, with any other `columns` of `visits`."""
    _insert(database, "visits", **{"id": annotator} | columns, annotator=annotator, consented_at=at)


def add_chat(
    database: sqlite3.Connection,
    annotator: str,
    system: str,
    messages: Sequence[tuple[str, dict]],
    at: float,
    pause: float = 20,
    **ending: object,
) -> None:
    """Store a conversation that begins `at` that time, and in which all steps take `pause` seconds.

    `messages` has each text with its details, and the annotator's comes first. `ending` has
    columns of `seats`, such as `status`. Without them the conversation stays open.
    """
    key = f"{random.getrandbits(96):024x}"
    last = at + pause * len(messages)
    chat = {"personas": json.dumps(_PERSONAS), "min_exchanges": 1, "bot_side": 1}
    _insert(database, "conversations", id=key, system=system, started_at=at, active_at=last, **chat)
    seat = _insert(
        database, "seats", conversation=key, side=0, visit=annotator, annotator=annotator
    )
    for position, (text, details) in enumerate(messages):
        said = {"text": text, "shown": text, "details": json.dumps(details)}
        sent_at = at + pause * (position + 1)
        _insert(database, "messages", conversation=key, position=position, sent_at=sent_at, **said)
    if ending:
        ending["ended_at"] = last + pause
        changes = ", ".join(f"{name} = :{name}" for name in ending)
        database.execute(f"UPDATE seats SET {changes} WHERE number = {seat}", ending)


def _insert(database: sqlite3.Connection, table: str, **row: object) -> int:
    query = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return database.execute(query, list(row.values())).lastrowid


def simulate_study(folder: Path, conversations: int, texts: Sequence[str], base_url: str) -> None:
    """Write a study whose messages are drawn from `texts`. One conversation in ten is abandoned.

    Its systems are endpoints at `base_url`, so that serving it loads no model.
    """
    rng, began = random.Random(0), time.time() - 300 * conversations
    folder.mkdir(exist_ok=True)
    (folder / "study.toml").write_text(_settings(conversations // len(SYSTEMS), base_url))
    bots = load_bots(folder, read_config(folder))
    with closing(open_for_writing(folder)) as database, database:
        pin_settings(database, {name: bot.settings for name, bot in bots.items()}, (1, 4))
        for number in range(conversations):
            at = began + 300 * number
            if number % PER_ANNOTATOR == 0:
                annotator, end = f"{rng.getrandbits(96):024x}", at + 300 * PER_ANNOTATOR
                link = json.dumps({"STUDY_ID": "simulated", "SESSION_ID": annotator[::-1]})
                add_visit(database, annotator, at, link=link, finished_at=end, code_given_at=end)
            ending = {"status": "rated", "score": rng.randint(1, 4), "good": "[1]", "bad": "[5]"}
            if rng.random() < 0.1:
                ending = {"status": "abandoned", "reason": "left"}
            system = SYSTEMS[number % len(SYSTEMS)]
            add_chat(database, annotator, system, _messages(rng, texts), at, **ending)


def _messages(rng: random.Random, texts: Sequence[str]) -> list[tuple[str, dict]]:
    messages = []
    for _ in range(EXCHANGES):
        candidates = [
            {
                "text": text,
                "log_prob": -9 * rng.random(),
                "score": -rng.random(),
                "truncated": False,
            }
            for text in rng.choices(texts, k=CANDIDATES)
        ]
        best = candidates[0]
        details = {"log_prob": best["log_prob"], "candidates": candidates, "seconds": rng.random()}
        messages += [(rng.choice(texts), {}), (best["text"], details)]
    return messages


def _settings(per_system: int, base_url: str) -> str:
    endpoint = f'kind = "endpoint"\nbase_url = "{base_url}"\nmodel = "none"\n'
    return (
        f'instructions = ""\nconsent = ""\n[protocol]\nconversations_per_system = {per_system}\n'
        + "".join(f'[[systems]]\nname = "{name}"\n{endpoint}' for name in SYSTEMS)
    )
