"""Messages keep their text, their thoughts and their places, and the right side replies."""

import json
import logging
import pickle
import random

import pytest

import jaxdial
from jaxdial import JaxdialError
from jaxdial.conversation.dialogues import Dialogue, chat_messages, turns_from
from jaxdial.conversation.text import SILENCE
from jaxdial.dialogues import read_dataset, read_dialogues
from jaxdial.replies import ReplySet, SystemReply, read_replies, write_replies
from jaxdial.replies.item_files import read_items
from tests.dialogues.test_chat_data import assistant, user


def system(content):
    return {"role": "system", "content": content}


@pytest.fixture
def read(tmp_path):
    def read(*records, name="d.jsonl"):
        lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
        (tmp_path / name).write_text("\n".join(lines), "utf-8")
        return read_dialogues(tmp_path / name)

    return read


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize("seed", range(5))
def test_each_reply_has_exactly_the_messages_before_it(read, tmp_path, seed, name):
    rng, messages, contexts = random.Random(seed), [], []
    for number in range(8):
        messages += [system(f"Before {number}.")] * (rng.random() < 0.4)
        messages += [user(rng.choice(["", "    ", "\t"]) + f"q{number}\n  more")]
        messages += [system(f"After {number}.")] * (rng.random() < 0.4)
        contexts.append(list(messages))
        messages += [assistant(rng.choice(["", "    "]) + f"a{number}")]
    (dialogue,) = read({"messages": messages})
    assert [chat_messages(*example.context) for example in dialogue.examples()] == contexts
    assert pickle.loads(pickle.dumps(dialogue)) == dialogue
    items = read_items(tmp_path / "d.jsonl")
    replies = ReplySet({x.id: x for x in items}, {"a": {x.id: SystemReply("") for x in items}})
    write_replies(tmp_path / name, replies)
    assert [item.messages for item in read_replies(tmp_path / name).items.values()] == contexts


def test_a_late_system_message_tells_contexts_apart_and_outlasts_its_turn(read, tmp_path):
    plain = [user("a"), assistant("b"), user("c"), assistant("d"), user("e"), assistant("f")]
    late = [*plain[:2], system("In French."), *plain[2:]]
    one, other = read({"messages": plain}, {"messages": late})
    assert one != other
    assert len(read_items(tmp_path / "d.jsonl")) == 5
    last = turns_from(other.turns[:-1], 4)
    assert chat_messages(last, ["Be kind."]) == [system("Be kind.\n\nIn French."), user("e")]


@pytest.mark.parametrize(
    ("reply", "text", "reasoning"),
    [
        ([assistant("\n    y = 2\n    return y\n")], "    y = 2\n    return y", ""),
        ([assistant("Run:"), assistant("```sh\nls\n```")], "Run:\n\n```sh\nls\n```", ""),
        ([assistant("<think>\nhm\n</think>\n\n42.")], "42.", "hm"),
        ([assistant("42.", reasoning_content="hm")], "42.", "hm"),
        ([assistant(None, reasoning="hm"), assistant("42.")], "42.", "hm"),
        ([assistant([{"type": "thinking", "thinking": "hm"}, {"text": "42."}])], "42.", "hm"),
        ([assistant("The tag </think> closes them.")], "The tag </think> closes them.", ""),
        ([assistant("cut \ud83d")], "cut \ufffd", ""),
    ],
)
def test_a_reply_as_it_was_written(read, reply, text, reasoning):
    (example,) = read({"messages": [user("q"), *reply]})[0].examples()
    assert (example.reply, example.reasoning) == (text, reasoning)


def test_thoughts_without_an_answer_are_no_reply(read, caplog):
    caplog.set_level(logging.INFO, "jaxdial")
    chat = [user("a"), assistant("b"), user("c"), assistant("<think>\nLet me")]
    assert read({"messages": chat}) == [Dialogue((), ("a", "b"))]
    assert "only thoughts skipped: 1" in caplog.text


def dialog(*speakers):
    return {"dialog": [{"speaker": name, "text": f"t{n}"} for n, name in enumerate(speakers)]}


@pytest.mark.parametrize(
    ("speakers", "turns"),
    [
        (["0_Wizard", "1_Apprentice", "0_Wizard", "1_Apprentice"], (SILENCE, "t0", "t1", "t2")),
        (["0_Apprentice", "1_Wizard"], ("t0", "t1")),
        (["SYSTEM", "USER", "SYSTEM"], (SILENCE, "t0", "t1", "t2")),
        (["Ada", "customer", "Ada"], (SILENCE, "t0", "t1", "t2")),
        (["A", "A", "B"], ("t0\n\nt1", "t2")),
    ],
)
def test_speakers_tell_which_side_replies(read, speakers, turns):
    assert read(dialog(*speakers)) == [Dialogue((), turns)]


def test_unknown_sides_that_take_turns_to_open_are_refused(read):
    with pytest.raises(JaxdialError, match=r"line 2: is opened by .doctor.*assistant"):
        read(dialog("patient", "doctor"), dialog("doctor", "patient"))


def test_a_table_with_an_utterance_in_each_row(read, tmp_path, caplog):
    caplog.set_level(logging.INFO, "jaxdial")
    header = "conv_id,utterance_idx,prompt,speaker_idx,utterance"
    rows = ["c,1,Pets,7,hi_comma_ you", "d,1,Tea,3,x", "c,10,Pets,4,d", "c,2,Pets,4,b"]
    found = read(header, *rows, "d,2,Tea,7,y", "c,3,Pets,7,c", name="d.csv")
    assert found == [Dialogue((), ("hi, you", "b", "c", "d")), Dialogue((), ("x", "y"))]
    assert "'conv_id' as the dialogue_id" in caplog.messages[0]
    assert [item.references for item in read_items(tmp_path / "d.csv")] == [("b",), ("d",), ("y",)]
    logged = ["chat_id,role,content", "1,system,p", "1,assistant,a", "1,user,b", "1,assistant,c"]
    assert read(*logged, name="d.csv") == [Dialogue(("p",), (SILENCE, "a", "b", "c"))]
    with pytest.raises(JaxdialError, match='line 2: is one utterance, and has no "dialogue_id"'):
        read("role,content", "user,a", "assistant,b", name="d.csv")


def test_two_columns_that_could_be_the_completion_are_refused(read):
    with pytest.raises(JaxdialError, match=r"'response', 'reference'.* could be the completion"):
        read({"prompt": "a", "response": "b", "reference": "c"})


@pytest.mark.parametrize("replies", [["4", "007"], ["None", "NA"]])
def test_a_csv_as_a_data_set_keeps_its_cells_as_text(read, tmp_path, replies):
    expected = read("prompt,completion", *(f"q,{one}" for one in replies), name="train.csv")
    assert [dialogue.turns[1] for dialogue in expected] == replies
    assert read_dataset(str(tmp_path / "train.csv")).train == expected
    assert read_dataset(str(tmp_path)).train == expected
    assert jaxdial.read_dialogues(tmp_path / "train.csv", split="train[1:]") == expected[1:]
