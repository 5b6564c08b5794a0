import json

import pytest

from jaxdial import JaxdialError
from jaxdial.cli.search_flags import search_settings
from jaxdial.conversation.replies import Candidate, Reply
from jaxdial.replies.earlier_answers import read_earlier_answers
from jaxdial.reporting.decoding import DecodedMessage

TEXTS = ["Kenya, 1963", "42"]
CANDIDATES = [Candidate(TEXTS[0], -12.5, -7.25, True, count=2), Candidate("42", -19, -8, False)]
DECODED = DecodedMessage({"idea-beam": Reply(TEXTS[0], tuple(CANDIDATES))}, "jaxdial:0", "text")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "\ufeffKenya, 1963\r\n\r\n 42 \r\n42"),
        ("list.json", json.dumps(TEXTS, indent=1)),
        ("printed.txt", str(DECODED)),
        ("printed.json", json.dumps(DECODED.to_dict())),
        ("replies.csv", 'prompt,reply\nWhere?,"Kenya, 1963"\nHow many?,42\n'),
        ("replies.jsonl", json.dumps({"prompt": "Go.", "reply": TEXTS[0], "candidates": TEXTS})),
    ],
)
def test_answers_are_read_however_they_were_kept(tmp_path, name, content):
    (tmp_path / name).write_text(content, "utf-8")
    assert read_earlier_answers(tmp_path / name) == TEXTS


def test_the_flag_joins_its_files_and_refuses_an_empty_one(tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for path, text in zip(paths, [*TEXTS, "\n"], strict=True):
        path.write_text(text)
    assert search_settings({"avoid": paths[:2], "min_p": None}) == {"avoid": TEXTS}
    with pytest.raises(JaxdialError, match="holds no answer"):
        search_settings({"avoid": paths})
