"""Logs that repeat the chat so far: each reply is learnt once, and a chat stays on one side."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from jaxdial import JaxdialError
from jaxdial.conversation.dialogues import Dialogue, examples_of
from jaxdial.conversation.text import SILENCE
from jaxdial.training.chats import chats_of, each_reply_once
from jaxdial.training.data import split_apart


def chat(number, exchanges=5):
    """All chats open alike. Every later turn begins with its chat's number."""
    turns = [f"{number} {side}{place}" for place in range(1, exchanges) for side in "qa"]
    return Dialogue(("be brief",), ("hi", "hello", *turns))


def by_turn(whole):
    return [replace(whole, turns=whole.turns[:end]) for end in range(2, len(whole.turns) + 1, 2)]


def last_only(row):
    return replace(row, context_only=frozenset(range(1, len(row.turns) - 2, 2)))


def window(row, size):
    turns = row.turns[-size:]
    return replace(row, turns=(SILENCE,) * (len(turns) % 2) + turns)


CHATS = [chat(number, 4 + number % 3) for number in range(40)]
LOG = [row for whole in CHATS for row in by_turn(whole)]
LOGS = {
    "by turn": LOG,
    "twice": LOG + LOG,
    "weights": list(map(last_only, LOG)),
    "latest turns": [window(row, 6) for row in LOG],
    "latest turns, from a reply": [window(row, 5) for row in LOG],
    "a clock in the system message": [replace(r, persona=(str(n),)) for n, r in enumerate(LOG)],
    "thoughts": [replace(row, reasoning={len(row.turns) - 1: "hm"}) for row in LOG],
    "unstripped": [replace(r, turns=(*r.turns[:-1], r.turns[-1] + "\n")) for r in LOG],
}


def replies(dialogues):
    return Counter(e.reply.strip() for e in examples_of(dialogues) if e.reply.strip() != "hello")


def numbers(dialogues):
    return {reply.split()[0] for reply in replies(dialogues)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", LOGS)
def test_each_reply_is_on_one_side_once(name, seed):
    rows = random.Random(seed).sample(LOGS[name], len(LOGS[name]))
    train, valid = split_apart(rows, [], 0.1, seed)
    assert replies(train) + replies(valid) == replies(CHATS)
    assert (len(numbers(train)), len(numbers(valid))) == (36, 4)


def test_a_log_trains_as_its_whole_chats_do():
    assert split_apart(LOG[::-1], [], 0.05, 0) == split_apart(LOG[::-1] + CHATS, [], 0.05, 0)
    train, valid = split_apart(LOG, [], 0.05, 0)
    assert (train, valid) == split_apart(CHATS, [], 0.05, 0)
    assert [e.reply for e in examples_of(train + valid)].count("hello") == 1
    assert valid != split_apart(LOG, [], 0.05, seed=1).valid


def test_each_reply_keeps_the_thoughts_of_its_own_row():
    rows = [replace(row, reasoning={len(row.turns) - 1: row.turns[-1]}) for row in by_turn(chat(0))]
    (whole,) = each_reply_once(rows)
    assert [e.reasoning for e in examples_of([whole])] == list(whole.turns[1::2])


def test_what_only_looks_alike_is_kept_and_kept_apart():
    traces = [Dialogue((), ("6 times 7?", "42"), reasoning={1: way}) for way in ("add", "know")]
    labels = [Dialogue((f"review {n}",), ("Good or bad?", "good")) for n in range(3)]
    poems = [Dialogue((), ("A poem.", f"poem {n}")) for n in range(3)]
    rows = traces + labels + poems
    assert each_reply_once(rows) == rows
    assert len(chats_of(rows)) == len(rows)


def test_a_regenerated_reply_stays_with_its_chat():
    again = replace(CHATS[1], turns=(*CHATS[1].turns[:5], "1 again"))
    assert chats_of([*CHATS[:3], again]) == [[0], [1, 3], [2]]
    assert replies(each_reply_once([CHATS[1], again])) == replies(CHATS[1:2]) + Counter(["1 again"])


def test_validation_data_loses_the_chats_that_are_trained_on():
    rows = [row for whole in CHATS[:10] for row in by_turn(whole)[:-1]]
    train, valid = split_apart(rows, CHATS[8:10] + by_turn(CHATS[11]), 0.05, 0)
    assert (len(numbers(train)), replies(valid)) == (10, replies(CHATS[11:12]))
    # If that is all of them, others are set aside.
    train, valid = split_apart(rows, CHATS[:10], 0.05, 0)
    assert (len(numbers(train)), len(numbers(valid))) == (9, 1)


def test_too_little_data_to_split(caplog):
    with pytest.raises(JaxdialError, match="holds one dialogue"):
        split_apart(CHATS[:1], [], 0.05, 0)
    assert split_apart(by_turn(CHATS[0]), [], 0.05, 0) == (CHATS[:1], CHATS[:1])
    assert "Validation is on the training data" in caplog.text
