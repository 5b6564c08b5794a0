import json
import random

import pytest

import jaxdial
from jaxdial.conversation.dialogues import InstructedTurn
from jaxdial.conversation.text import RESERVED, SILENT
from jaxdial.models.lstm.folder import TrainedModel
from jaxdial.models.lstm.subwords import Subwords
from jaxdial.models.lstm.text import encode_context
from tests.helpers import TINY

REPLIES = {
    "zh": "我喜欢小狗，也喜欢小猫。",
    "hi": "मैं ठीक हूँ, मैंने खाया।",
    "th": "ฉันชอบกินข้าวผัด",
    "ar": "كَيْفَ حَالُكَ؟",
    "en": "It's $3.50, OK?\n  - Yes 👩‍💻",
}
VOCABULARY = Subwords.from_texts(list(REPLIES.values()) * 3)


def test_any_text_comes_back_as_written():
    rng = random.Random(0)
    parts = [
        *"".join(REPLIES.values()),
        *RESERVED,
        "<0x41>",
        " ",
        "\r\n",
        "\t",
        "é",
        "龘",
        "🦊",
        "\0",
    ]
    spellings = VOCABULARY.spellings()
    for text in ["", *("a" + "".join(rng.choices(parts, k=12)) for _ in range(300))]:
        ids = VOCABULARY.encode(text)
        assert VOCABULARY.decode(ids) == b"".join(spellings[i] for i in ids).decode() == text
        assert all(index >= len(RESERVED) for index in ids)


def test_a_word_keeps_its_marks_and_a_han_character_stands_alone():
    def pieces(text):
        return [VOCABULARY.tokens[index] for index in VOCABULARY.encode(text)]

    assert pieces("मैं ठीक") == ["मैं", " ठीक"]
    assert pieces("我喜欢小猫") == list("我喜欢小猫")
    assert VOCABULARY.encode("__SILENCE__") == [SILENT]
    assert VOCABULARY.decode(VOCABULARY.encode("cut \ud83d")) == "cut ?"


def test_the_same_texts_give_the_same_vocabulary_within_its_limit():
    first, again = (Subwords.from_texts(REPLIES.values(), 30) for _ in range(2))
    assert (first.tokens, len(first)) == (again.tokens, 30 + 256)
    assert first.decode(first.encode(REPLIES["th"])) == REPLIES["th"]


@pytest.mark.parametrize(("text", "expected"), [("hi there", True), ("Hi", False), ("你好", False)])
def test_only_a_model_without_capitals_needs_a_studys_common_spelling(text, expected):
    assert TrainedModel(None, Subwords.from_texts([text]), None, "").lacks_capitals == expected


def test_a_late_system_message_joins_the_persona_from_its_turn_on():
    history = ["It's", "OK", InstructedTurn("Yes", before="मैं")]
    expected = encode_context(VOCABULARY, ["It's", "OK", "Yes"], ["मैं"], 64)
    assert encode_context(VOCABULARY, history, [], 64) == expected


@pytest.fixture(scope="module")
def bot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    rows = [
        {"prompt": f"{code} {n}", "completion": text}
        for code, text in REPLIES.items()
        for n in range(4)
    ]
    (data := folder / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    named = zip(TINY[2::2], TINY[3::2], strict=True)  # all but the tokenizer
    settings = {flag[2:].replace("-", "_"): value for flag, value in named}
    settings |= {"learning_rate": 0.02, "max_steps": 150, "checkpoint_every": 150}
    return jaxdial.load(jaxdial.train(data, valid=data, out=folder / "model", **settings))


def test_a_new_model_replies_as_its_data_is_written(bot):
    found = bot.reply_batch([f"{code} 1" for code in REPLIES], strategy="greedy")
    assert [reply.text for reply in found] == list(REPLIES.values())
    (best,) = found[0].candidates
    sense, nonsense = bot.log_prob([best.text, "猫小欢喜也，狗小欢喜我。"], "zh 1")
    assert sense == pytest.approx(best.log_prob, abs=1e-3)
    assert nonsense < sense - 20


def test_stop_strings_and_banned_words_are_found_in_any_script(bot):
    asked = [f"{code} 1" for code in REPLIES]
    strategy = jaxdial.Greedy(stop=["小猫", "ठीक", ", OK"], banned_words=["ข้าว", "حَالُكَ"])
    chinese, hindi, thai, arabic, english = bot.reply_batch(asked, strategy=strategy)
    assert [chinese.text, hindi.text, english.text] == ["我喜欢小狗，也喜欢", "मैं", "It's $3.50"]
    assert "ข้าว" not in thai.text
    assert "حَالُكَ" not in arabic.text
    # A vowel sign ends no word, so these are only parts of words.
    assert bot.reply("hi 1", strategy=jaxdial.Greedy(banned_words=["ने", "क"])).text == REPLIES["hi"]
