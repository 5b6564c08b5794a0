"""Assignment, time-outs and settings, without a server."""

import random
import time
from collections import Counter
from contextlib import closing

import pytest

from jaxdial import JaxdialError
from jaxdial.conversation.display import displayed
from jaxdial.conversation.text import tokenize
from jaxdial.study.config import read_config, study_personas
from jaxdial.study.conversations import RefusedError
from jaxdial.study.database import open_for_writing, pin_settings
from jaxdial.study.lobby import Lobby
from jaxdial.study.records import read_records
from tests.helpers import assert_refused
from tests.study.helpers import write_study

HUMAN = {"name": "people", "kind": "human"}


@pytest.fixture
def later(monkeypatch):
    def skip(seconds):
        now = time.time()
        monkeypatch.setattr(time, "time", lambda: now + seconds)

    return skip


@pytest.fixture
def lobby_of(tmp_path):
    with closing(open_for_writing(tmp_path)) as database:
        database.execute("PRAGMA synchronous=OFF")

        def make(systems, **protocol):
            config = read_config(write_study(tmp_path, systems, protocol=protocol))
            pin_settings(database, {system["name"]: {} for system in systems}, (1, 4))
            return Lobby(database, config, study_personas(tmp_path, config))

        yield make


def start(lobby, name, browser=None):
    lobby.join(browser or name, {"PROLIFIC_pid": name})
    lobby.start(lobby.visit(browser or name))
    seat = lobby.last_seat(lobby.visit(browser or name))
    return seat and lobby.conversations.get(seat["conversation"])


def fill(lobby, conversation):
    for position in range(2 * conversation.min_exchanges):
        lobby.conversations.add_message(conversation.id, position, "hi", {})


def statuses(folder):
    return {t["annotator"]: t["status"] for t in read_records(folder).transcripts}


def test_the_design_stays_balanced_and_within_its_limits(lobby_of):
    names = ["a", "b", "c"]
    lobby = lobby_of([{"name": n} for n in names], min_exchanges=[5, 6], max_per_annotator=99)
    rng, seen, lengths = random.Random(0), Counter(), set()
    while free := [
        who for who in "stuvwxyzAB" if not lobby.visit(who) or lobby.options(lobby.visit(who))
    ]:
        conversation = start(lobby, who := rng.choice(free[:3]))
        assert conversation.personas[0] != conversation.personas[1]
        if rng.random() < 0.2:
            lobby.conversations.leave(who, conversation.id)
            continue
        fill(lobby, conversation)
        lobby.conversations.rate(who, conversation.id, 2, [], [])
        seen.update([conversation.system, (who, conversation.system)])
        lengths.add(conversation.min_exchanges)
        if max(seen[name] for name in names) == 50:
            break
        own = [seen[who, name] for name in names]
        assert max(own) <= min(6, min(own) + 1)
    assert min(seen[name] for name in names) >= 48
    assert lengths == {5, 6}


def test_an_idle_conversation_frees_its_place(lobby_of, later, tmp_path):
    lobby = lobby_of([{"name": "a"}], conversations_per_system=1)
    idle = start(lobby, "first")
    with pytest.raises(RefusedError, match="no more"):
        start(lobby, "second")
    later(1199)
    assert lobby.conversations.expire_idle() == []
    later(2)
    assert lobby.conversations.expire_idle() == [idle.id]
    start(lobby, "second")
    assert statuses(tmp_path) == {"first": "abandoned", "second": "open"}


@pytest.mark.parametrize("long_enough", [False, True])
def test_a_human_partner_who_falls_silent(lobby_of, later, tmp_path, long_enough):
    lobby = lobby_of([HUMAN])
    assert start(lobby, "ann") is None
    assert start(lobby, "ann", "her phone") is None
    conversation = start(lobby, "bob")
    if long_enough:
        fill(lobby, conversation)
    later(181)
    lobby.conversations.expire_idle()
    expected = ["open", "open"] if long_enough else ["abandoned", "cut short"]
    by_side = sorted(conversation.seats, key=lambda seat: seat["side"])
    assert [statuses(tmp_path)[seat["annotator"]] for seat in by_side] == expected
    assert lobby.conversations.get(conversation.id).closed


def test_a_system_that_is_down_stalls_nobody(lobby_of):
    lobby, met = lobby_of([{"name": "up"}, {"name": "down"}]), []
    for _ in range(6):
        conversation = start(lobby, "ann")
        met.append(conversation.system)
        if conversation.system == "down":
            lobby.conversations.count_failure(conversation.id)
            lobby.conversations.leave("ann", conversation.id)
        else:
            fill(lobby, conversation)
            lobby.conversations.rate("ann", conversation.id, 2, [], [])
    assert met.count("up") == 3


def test_nobody_is_paired_with_a_closed_tab(lobby_of, later):
    lobby = lobby_of([HUMAN], pairing_wait_seconds=100)
    start(lobby, "gone")
    later(10)
    assert start(lobby, "ann") is None
    assert {seat["annotator"] for seat in start(lobby, "bob").seats} == {"ann", "bob"}


def test_a_bot_stands_in_when_nobody_comes(lobby_of, later):
    lobby = lobby_of([HUMAN, {"name": "a"}])
    while conversation := start(lobby, name := f"a{random.random()}"):
        assert conversation.system == "a"
    assert not lobby.end_overdue_wait(lobby.visit(name))
    later(31)
    assert lobby.end_overdue_wait(lobby.visit(name))
    assert start(lobby, name).system == "a"


@pytest.mark.parametrize(
    "text",
    [
        "I'm fine. I don't know, do you?",
        'She said "no way" (twice) and left...',
        "It costs $1,250.50 at 5:30, a well-known 10% deal!",
    ],
)
def test_every_bots_spelling_is_displayed_alike(text):
    spellings = [text, text.upper().replace("'", "’"), " ".join(tokenize(text)), f" {text}\n"]
    assert {displayed(spelling) for spelling in spellings} == {text}


def test_other_scripts_and_emoji_stay_whole():
    assert displayed("नमस्ते 👨‍👩‍👧 你好，世界") == "नमस्ते 👨‍👩‍👧 你好，世界"


def test_init_writes_the_papers_protocol_and_replaces_nothing(cli, tmp_path):
    assert cli("study", "init", tmp_path / "new").code == 0
    config = read_config(tmp_path / "new")
    assert [system.search().name for system in config.systems] == ["greedy", "beam", "iter-beam"]
    assert (config.protocol, config.limits) == (type(config.protocol)(), type(config.limits)())
    assert_refused(cli("study", "init", tmp_path / "new"), "already")
    assert_refused(cli("calibrate", tmp_path / "new"), "has been served")


@pytest.mark.parametrize(
    ("systems", "protocol", "message"),
    [
        ([{"name": "a", "beam_width": 3}], {}, "number 1.*no setting beam_width"),
        ([{"name": "a", "beam_size": 0}], {}, "beam_size must be"),
        ([{"name": "a"}, {"name": "A"}], {}, "same name"),
        ([HUMAN], {"min_exchange": 3}, "protocol min_exchange: is not a setting"),
        ([HUMAN], {"scale": [4, 1]}, "scale must be"),
    ],
)
def test_bad_settings_are_named(tmp_path, systems, protocol, message):
    with pytest.raises(JaxdialError, match=message):
        read_config(write_study(tmp_path, systems, protocol=protocol))


def test_personas_from_a_dialogue_file(tmp_path, dialogues_file):
    config = read_config(write_study(tmp_path, [HUMAN]))
    personas = study_personas(tmp_path, config.model_copy(update={"personas": str(dialogues_file)}))
    assert (len(personas), ("cat lover.",) in personas) == (6, True)
