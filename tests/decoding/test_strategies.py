"""A setting that is not given is the model's own, and one that is given holds, by every road."""

import json
import pickle
from dataclasses import replace

import pytest

from jaxdial import Beam, Greedy, IdeaBeam, IterativeBeam, JaxdialError, PhraseBeam, Sample
from jaxdial.conversation.dialogues import Context
from jaxdial.decoding.decoder import load_decoder
from jaxdial.decoding.strategies import (
    check_strategies,
    parse_strategy,
    strategies_for,
    strategy_for,
)
from jaxdial.models.loading import open_model
from jaxdial.search.strategies import signature_part
from tests.helpers import assert_refused
from tests.models.transformers.tiny import write_model

CHAT = {"max_length": 512, "min_length": 1, "no_repeat_ngram_size": 0}
SAMPLED = {"do_sample": True, "temperature": 0.6, "top_k": 20, "top_p": 0.95}


def chat_model(folder, **generation):
    write_model(folder, max_position_embeddings=4096)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": 0} | generation))
    return open_model(folder)


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return chat_model(tmp_path_factory.mktemp("chat"))


def test_what_is_not_given_is_the_models_own(chat):
    copied = pickle.loads(pickle.dumps(replace(Beam(), n_best=15)))
    for road in (Beam(), "beam", "Beam:n_best=15", copied):
        assert strategy_for(chat, road) == Beam(**CHAT)
    assert strategies_for(chat, ["beam"], {}) == {"beam": Beam(**CHAT)}
    assert strategy_for(chat, Beam(min_length=100)).max_length == 512


def test_what_is_given_is_never_taken_for_a_default(chat):
    roads = [
        (Beam(max_length=40), {}),
        (Beam(5, 15, 0.65, 0, 1, 40), {}),
        (replace(Beam(), max_length=40), {}),
        ("beam:max-length=40", {"max_length": 9}),
        ("beam", {"max_length": 40}),
    ]
    for road in roads:
        found = strategy_for(chat, *road)
        assert found == Beam(**CHAT | {"max_length": 40})
        assert "max_length" in found.given


def test_a_given_length_keeps_its_room_though_it_equals_the_default(tmp_path):
    decoder = load_decoder(write_model(tmp_path, max_position_embeddings=600), "float32")
    chat = Context(["x" * 290, "y" * 100, "z" * 60], [])
    usual, given = decoder.strategy("greedy"), decoder.strategy("greedy:max_length=150")
    assert usual == given
    assert len(decoder.encode([chat], given)[0]) <= 450 < len(decoder.encode([chat], usual)[0])


def test_the_papers_models_keep_their_settings():
    model = open_model(None)
    assert strategy_for(model) == IterativeBeam(max_length=40, min_length=3, no_repeat_ngram_size=3)
    with pytest.raises(JaxdialError, match=r"min_length \(41\) must not be above max_length \(40"):
        strategy_for(model, Beam(min_length=41))


@pytest.mark.parametrize(
    ("stated", "flags", "expected"),
    [
        ({}, {}, Greedy(512)),
        (SAMPLED | {"do_sample": False}, {}, Greedy(512)),
        (SAMPLED | {"temperature": 0}, {}, Greedy(512)),
        (SAMPLED, {}, Sample(1, 0.6, 20, 0.95, **CHAT)),
        (SAMPLED | {"top_k": -1, "min_p": None}, {"top_p": 1}, Sample(1, 0.6, **CHAT)),
        ({"repetition_penalty": 1.1, "max_new_tokens": 90}, {}, Greedy(90, repetition_penalty=1.1)),
        ({"max_new_tokens": 2048, "stop_strings": "Q:"}, {}, Greedy(1024, stop=["Q:"])),
        ({"num_beams": 4}, {}, Beam(4, **CHAT)),
        ({"min_new_tokens": 9}, {}, Beam(1, **CHAT | {"min_length": 9})),
        ({}, {"temperature": 0.7}, Sample(1, 0.7, **CHAT)),
        ({}, {"beam_size": 3}, Beam(3, **CHAT)),
        ({}, {"iterations": 3}, IdeaBeam(3, **CHAT)),
        (SAMPLED, {"avoid": ["Kenya"]}, IdeaBeam(avoid=["Kenya"], **CHAT)),
        ({}, {"iterations": 3, "beam_size": 2}, IterativeBeam(2, iterations=3, **CHAT)),
    ],
)
def test_with_no_strategy_a_chat_model_follows_its_config(tmp_path, stated, flags, expected):
    assert strategies_for(chat_model(tmp_path, **stated), [], flags) == {expected.name: expected}


def test_the_configs_sampling_settings_are_for_sampling_alone(tmp_path):
    model = chat_model(tmp_path, min_p=0.01, **SAMPLED)
    assert strategy_for(model, Sample(top_k=0)) == Sample(15, 0.6, 0, 0.95, min_p=0.01, **CHAT)
    assert strategy_for(model, "phrase-beam") == PhraseBeam(**CHAT)
    with pytest.raises(JaxdialError, match=r"Correct top_p in its generation_config\.json"):
        strategy_for(chat_model(tmp_path, top_p="high"), "sample")


def test_settings_follow_the_name():
    text = "sample:temperature=1, top-k=5,stop=well, then,stop=a=b"
    assert parse_strategy(text) == Sample(top_k=5, stop=["well, then", "a=b"])
    assert parse_strategy(text).given == {"temperature", "top_k", "stop"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bean", "'bean' is unknown"),
        ("beam:3", "must be key=value"),
        ("beam:width=3", "beam has no setting width"),
        ("beam:beam_size=wide", "beam_size must be a number"),
        ("beam:beam_size=2.5", "beam_size must be a whole number"),
        ("beam:beam_size=2,3", "must be a number"),
        ("beam:beam_size=2,beam_size=3", "given twice"),
        ("sample:temperature=nan", "temperature must be from"),
        ("nowhere.py:Mine", "is missing"),
    ],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(JaxdialError, match=cause):
        check_strategies([text], {})


def test_a_strategy_from_a_file(chat, tmp_path):
    code = (
        "from dataclasses import dataclass\nimport jaxdial\n"
        "def same(logits, tokens, length): return logits\n"
        "steered = jaxdial.Beam(processors=[same])\n"
        "@dataclass(frozen=True)\nclass Short(jaxdial.Greedy):\n    max_length: int = 7\n"
    )
    (tmp_path / "mine.py").write_text(code)
    found = strategy_for(chat, "mine.py:steered:n_best=2", folder=tmp_path)
    assert found.settings == Beam(n_best=2, **CHAT).settings
    stated = signature_part(found)["beam"]
    assert (stated["processors"], stated["source"][:16]) == ("same", "mine.py:steered@")
    assert strategy_for(chat, "mine.py:Short", folder=tmp_path).max_length == 7
    assert strategy_for(chat, "mine.py:Short", {"max_length": 9}, tmp_path).max_length == 9
    with pytest.raises(JaxdialError, match="must be a strategy"):
        parse_strategy("mine.py:same", tmp_path)


def test_each_of_a_sweep_has_its_own_label(chat):
    sweep = ["greedy", "GREEDY", "beam:beam_size=2", Sample(seed=1), Sample(seed=2)]
    found = strategies_for(chat, sweep, {"beam_size": 4})
    assert list(found) == ["greedy", "beam:beam_size=2", "sample:seed=1", "sample:seed=2"]
    assert found["beam:beam_size=2"].beam_size == 2


def test_a_mistake_in_a_files_processor_is_named_with_its_line(cli, tiny_model, tmp_path):
    code = (
        "import jaxdial\ndef early(logits, tokens, length):\n    return logits if length else 0\n"
    )
    (tmp_path / "mine.py").write_text(code + "mine = jaxdial.Greedy(processors=[early])\n")
    ran = cli("decode", "--model", tiny_model, "--strategy", f"{tmp_path}/mine.py:mine", "hi")
    assert_refused(ran, "mine.py, line 3: TracerBoolConversionError")
