"""No run of `compare` removes a reply, or a column that it did not write, unasked."""

import csv
import json
from pathlib import Path

import pytest

import jaxdial
from jaxdial.replies import read_replies
from tests.api.helpers import shout, write_prompts
from tests.helpers import assert_refused, json_lines
from tests.replies.reply_helpers import write_json_lines
from tests.systems.mock_endpoint import completion

OUTPUTS = ["out.jsonl", "out.csv"]


class Counted:
    """A system that is interrupted once it has given `most` replies."""

    def __init__(self):
        self.replies, self.most = 0, None

    def answer(self, messages):
        if self.replies == self.most:
            self.most = None
            raise KeyboardInterrupt
        self.replies += 1
        return messages[-1]["content"].upper()


@pytest.fixture
def counted():
    return Counted()


@pytest.fixture
def compare(counted, tmp_path):
    data = write_prompts(tmp_path / "prompts.jsonl", 10)
    return lambda **flags: jaxdial.compare(data=data, systems={"a": counted.answer}, **flags)


def interrupt(compare, counted, at, **flags):
    counted.most = at
    with pytest.raises(KeyboardInterrupt):
        compare(**flags)


def rows_in(name):
    if name.endswith(".jsonl"):
        return json_lines(Path(name))
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(name, rows):
    if name.endswith(".jsonl"):
        write_json_lines(Path(name), rows)
        return
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def test_replies_are_kept_without_an_output_and_the_result_says_where(compare, counted):
    interrupt(compare, counted, at=4)
    first = compare()
    assert counted.replies == 10
    assert f"The replies are in {first.output}." in str(first)
    assert len(read_replies(first["output"]).replies["a"]) == 10
    # The system may have changed behind its name, so only a named file is taken over.
    assert (compare().output != first.output, counted.replies) == (True, 20)
    assert (compare(output=first.output).output, counted.replies) == (first.output, 20)


def test_a_smaller_run_leaves_an_interrupted_ones_replies(compare, counted):
    interrupt(compare, counted, at=8, output="out.jsonl")
    assert compare(output="out.jsonl", limit=2)["items"] == 2
    assert compare(output="out.jsonl")["items"] == counted.replies == 10
    assert not list(Path().glob("*.unfinished"))


def test_overwrite_begins_again_but_goes_on_with_its_own_run(compare, counted):
    interrupt(compare, counted, at=3, output="out.jsonl")
    interrupt(compare, counted, at=3 + 5, output="out.jsonl", overwrite=True)
    compare(output="out.jsonl", overwrite=True)
    assert counted.replies == 3 + 10


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_users_own_columns_stay(compare, counted, output):
    compare(output=output, limit=3)
    own = [{"my score": score, "reference": "=gold"} for score in ("-1", "=A1+1", "")]
    save(output, [row | added for row, added in zip(rows_in(output), own, strict=True)])
    for flags in ({"limit": 3}, {"limit": 5}, {"overwrite": True, "resume": True}):
        compare(output=output, **flags)
        assert [row["my score"] for row in rows_in(output)[:3]] == ["-1", "=A1+1", ""]
        assert read_replies(output).items["q0"].references == ("=gold",)
    assert counted.replies == len(rows_in(output)) == 10
    compare(output=output, overwrite=True)
    assert "my score" not in rows_in(output)[0]


def test_an_empty_output_and_a_capitalised_header_go_on(compare, counted):
    Path("out.csv").touch()
    compare(output="out.csv", limit=3)
    save("out.csv", [{name.title(): x for name, x in row.items()} for row in rows_in("out.csv")])
    compare(output="out.csv")
    assert len(read_replies("out.csv").replies["a"]) == counted.replies == 10


def test_a_score_does_not_pass_to_another_reply(run, endpoint):
    a, b = endpoint.table("a"), endpoint.table("b")
    run([a, b])
    save("out.jsonl", [row | {"score": 4} for row in rows_in("out.jsonl")])
    run([a, b | {"prompt": "Rhyme."}], "--overwrite", "--resume")
    assert {(row["system"], row.get("score")) for row in rows_in("out.jsonl")} == {
        ("a", 4),
        ("b", None),
    }


@pytest.mark.parametrize(("output", "line"), [("out.jsonl", 10), ("out.csv", 11)])
@pytest.mark.parametrize("lost", [5, 20])
def test_a_cut_output_names_its_line_and_keeps_the_rest(compare, counted, output, line, lost):
    compare(output=output)
    whole = Path(output).read_bytes()
    Path(output).write_bytes(whole[:-lost])
    with pytest.raises(jaxdial.JaxdialError, match=f"line {line}.*keeps the 9 rows"):
        compare(output=output)
    compare(output=output, overwrite=True, resume=True)
    assert (counted.replies, Path(output).read_bytes()) == (11, whole)


def test_damage_in_the_middle_is_named_and_nothing_is_asked_again(compare, counted):
    compare(output="out.jsonl")
    Path("out.jsonl").write_text(Path("out.jsonl").read_text().replace('"SAY 3"', '"SAY 3'))
    with pytest.raises(jaxdial.JaxdialError, match=r"line 4.*left as it is"):
        compare(output="out.jsonl", overwrite=True, resume=True)
    assert counted.replies == 10


@pytest.mark.parametrize("output", OUTPUTS)
def test_replies_of_two_served_models_are_not_mixed(run, endpoint, output):
    def serve(model):
        endpoint.answer = lambda request: completion(shout(request)) | {"model": model}

    serve("first")
    run([endpoint.table("a")], "--limit", 1, output=output)
    before = Path(output).read_bytes()
    serve("second")
    assert_refused(run([endpoint.table("a")], output=output)[0], "'first'", "'second'")
    assert Path(output).read_bytes() == before
    serve("first")
    assert json.loads(run([endpoint.table("a")], output=output)[0].out)["items"] == 3
    assert {row["served_by"] for row in rows_in(output)} == {"first"}


def test_an_output_in_another_encoding_gets_advice_that_helps(compare):
    compare(output="out.csv")
    saved = Path("out.csv").read_text("utf-8-sig").replace("SAY 3", "caf\xe9").encode("cp1252")
    Path("out.csv").write_bytes(saved)
    with pytest.raises(jaxdial.JaxdialError, match=r"line 5.*Save it as UTF-8") as refusal:
        compare(output="out.csv")
    assert "--encoding" not in str(refusal.value)
    assert Path("out.csv").read_bytes() == saved
