import random

import pytest

from jaxdial import JaxdialError, read_dialogues
from jaxdial.replies import read_replies
from jaxdial.replies.item_files import read_items
from tests.helpers import ROOT
from tests.replies.reply_helpers import write_json_lines


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "1 plus 1?\n\nName a tree.\n1 plus 1?\n"),
        ("p.csv", "\ufeffMy prompts\nQuestion\n1 plus 1?\nName a tree.\n"),
        ("p.json", '{"train": [], "test": [{"prompt": "1 plus 1?"}, {"prompt": "Name a tree."}]}'),
        ("p.csv", "system;prompt;reply\na;1 plus 1?;2\nb;1 plus 1?;3\na;Name a tree.;Oak\n"),
    ],
)
def test_prompts_in_any_form_are_the_same_items(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    items = read_items(tmp_path / name)
    assert [item.context for item in items] == [(("1 plus 1?",), ()), (("Name a tree.",), ())]
    assert [item.id for item in items] == [item.digest for item in items]


def test_prompts_keep_their_ids_system_messages_and_answers(tmp_path):
    rows = [
        {"question_id": 5, "system": "Be brief.", "question": "Why?", "answer": "So."},
        {"prompt": "Hi", "completion": "Hello."},
        {"prompt": "Hi", "references": ["Hey.", "Hello."]},
    ]
    first, second = read_items(write_json_lines(tmp_path / "p.jsonl", rows))
    assert (first.id, first.context.persona, first.references) == ("5", ("Be brief.",), ("So.",))
    assert second.references == ("Hello.", "Hey.")
    with pytest.raises(JaxdialError, match="line 2: gives the item '5' another context"):
        read_items(write_json_lines(tmp_path / "p.jsonl", [rows[0], rows[1] | {"id": 5}]))


def test_the_turns_of_dialogues_are_the_items_of_decode():
    stored = ROOT / "tests/stored/version-1"
    expected = list(read_replies(stored / "candidates.jsonl").items.values())
    assert (
        read_items(stored / "dialogues.txt") == expected == read_items(stored / "candidates.jsonl")
    )


def test_each_recorded_reply_of_a_chat_is_a_reference(tmp_path):
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"{n}"} for n in range(4)]
    items = read_items(write_json_lines(tmp_path / "p.jsonl", [{"messages": messages}]))
    assert [(item.messages, item.references, item.episode) for item in items] == [
        (messages[:1], ("1",), "0"),
        (messages[:3], ("3",), "0"),
    ]


@pytest.mark.parametrize("first", ["[INST] Hi [/INST]", "[1] Cite it.", "{name} says hi", "[[x]]"])
def test_a_prompt_may_begin_with_a_bracket(tmp_path, first):
    (tmp_path / "p.txt").write_text(f"{first}\nQuestion\nInput, output\n    indented\twith a tab\n")
    prompts = [item.prompt for item in read_items(tmp_path / "p.txt")]
    assert prompts == [first, "Question", "Input, output", "    indented\twith a tab"]
    assert [dialogue.turns[0] for dialogue in read_dialogues(tmp_path / "p.txt")] == prompts


@pytest.mark.parametrize("header", ["question\tanswer", "Quiz\n\nPrompt\tGold", "prompt,reference"])
def test_a_txt_with_a_header_is_a_table(tmp_path, header):
    row = "2+2?,4" if "," in header else "2+2?\t4"
    (tmp_path / "p.txt").write_text(f"{header}\n{row}\n")
    assert [(x.prompt, x.references) for x in read_items(tmp_path / "p.txt")] == [("2+2?", ("4",))]


@pytest.mark.parametrize("seed", range(5))
def test_a_limit_gives_the_first_items_with_all_their_references(tmp_path, seed):
    rng = random.Random(seed)
    chats = [
        [{"role": ("user", "assistant")[n % 2], "content": rng.choice("ab")} for n in range(6)]
        for _ in range(12)
    ]
    path = write_json_lines(tmp_path / "p.jsonl", [{"messages": chat} for chat in chats])
    items = read_items(path)
    assert max(len(item.references) for item in items) == 2
    for limit in (1, 2, 5, 100):
        assert read_items(path, limit=limit) == items[:limit]
