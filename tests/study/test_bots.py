"""A study's models get the settings that they get elsewhere, until ratings pin them."""

import asyncio
import json
from contextlib import closing

import pytest

from jaxdial import JaxdialError
from jaxdial.conversation.dialogues import Context
from jaxdial.replies.reply_sets import Item
from jaxdial.study.chat.bots import askers_of, details_of, load_bots, next_turn
from jaxdial.study.config import read_config
from jaxdial.study.store.database import open_for_writing, pin_settings
from jaxdial.systems.loading import load_systems
from tests.models.transformers.tiny import write_model
from tests.study.helpers import write_study
from tests.study.owned import fill
from tests.systems.mock_endpoint import MockEndpoint


def bots_of(folder, *tables):
    return load_bots(folder, read_config(write_study(folder, list(tables))))


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return str(write_model(tmp_path_factory.mktemp("llama"), max_position_embeddings=4096))


@pytest.mark.parametrize("strategy", [{}, {"strategy": "beam", "beam_size": 2}])
def test_one_table_gives_one_system_in_a_study_and_in_compare(tmp_path, chat_model, strategy):
    (bot,) = bots_of(tmp_path, {"name": "a", "model": chat_model} | strategy).values()
    (compared,) = load_systems(read_config(tmp_path).systems, tmp_path).values()
    assert bot.signature == compared.signature
    assert (bot.settings["max_length"], bot.settings.get("no_repeat_ngram_size", 0)) == (512, 0)


def test_a_model_with_ratings_keeps_the_settings_that_were_pinned(tmp_path, chat_model):
    fill(tmp_path)
    with closing(open_for_writing(tmp_path)) as database:
        query = "SELECT system FROM conversations JOIN seats ON conversation = id"
        (name,) = database.execute(f"{query} WHERE status = 'rated'").fetchone()
        table = {"name": name, "model": chat_model}
        earlier = {"strategy": "iter-beam", "max_length": 40, "no_repeat_ngram_size": 3}
        pinned = bots_of(tmp_path, table | earlier)[name].settings
        with database:
            row = [json.dumps(pinned), name]
            database.execute("UPDATE systems SET settings = ? WHERE name = ?", row)
        bots = bots_of(tmp_path, table, table | {"name": "new"})
        assert (bots[name].settings, bots["new"].settings["max_length"]) == (pinned, 512)
        changed = bots_of(tmp_path, table | {"max_length": 99})[name].settings
        with pytest.raises(JaxdialError, match="max_length was 40 and is 99"):
            pin_settings(database, {name: changed}, (1, 4))


def test_a_server_is_held_to_the_model_that_was_rated(tmp_path):
    fill(tmp_path)
    with closing(open_for_writing(tmp_path)) as database, MockEndpoint() as endpoint:
        database.execute("UPDATE messages SET details = json_set(details, '$.served_by', 'old')")
        query = "SELECT system FROM conversations JOIN seats ON conversation = id"
        (name,) = database.execute(f"{query} WHERE status = 'rated'").fetchone()
        asker = askers_of(bots_of(tmp_path, endpoint.table(name)), database)[name]
        with pytest.raises(JaxdialError, match=r"'mock'.*'old'"):
            asyncio.run(next_turn(asker, ["Hi"], []))


def test_an_annotators_long_message_is_cut_and_marked(tmp_path, tiny_model, database):
    table = {"name": "a", "model": str(tiny_model), "strategy": "greedy", "max_length": 4}
    asker = askers_of(bots_of(tmp_path, table), database)["a"]
    details = details_of(asyncio.run(asker.ask(Item("", Context(["a", "b", "i " * 200], [])))))
    assert (details["dropped_turns"], details["message_cut"]) == (2, True)
