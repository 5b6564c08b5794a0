import pytest

from jaxdial import JaxdialError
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
