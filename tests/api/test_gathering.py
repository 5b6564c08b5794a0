import asyncio
import json
import subprocess
import sys
import threading

import pytest

import jaxdial
from jaxdial.replies import read_replies
from tests.api.helpers import shout, write_prompts, write_systems
from tests.helpers import ROOT, assert_refused, json_lines
from tests.replies.reply_helpers import write_json_lines
from tests.systems.mock_endpoint import completion


def test_contexts_are_sent_as_they_are(run, endpoint, tmp_path):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "x\n\ny"}]
    write_json_lines(tmp_path / "prompts.jsonl", [{"messages": messages, "reference": "X Y"}] * 2)
    endpoint.answer = lambda request: completion(shout(request), "length")
    done, _ = run([endpoint.table("plain"), endpoint.table("told", prompt="Rhyme.")])
    sent = {request.body["model"]: request.messages for request in endpoint.requests}
    told = [{"role": "system", "content": "Rhyme.\nBe brief."}, messages[1]]
    assert (sent, len(endpoint.requests)) == ({"plain": messages, "told": told}, 2)
    own = json.loads(done.out)["systems"]["plain"]
    assert (own["f1"], own["truncated"]) == (1, 1)
    assert [row["messages"] for row in json_lines(tmp_path / "out.jsonl")] == [messages] * 2


def test_endpoints_are_asked_at_once_within_their_limits(run, endpoint):
    together = threading.Barrier(6, timeout=60)
    endpoint.answer = lambda request: f"{together.wait()}"
    done, asked = run([endpoint.table(name, concurrency=3) for name in "ab"])
    assert (done.code, len(asked)) == (0, 6)


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_only_failures_new_items_and_new_systems_are_asked_again(run, endpoint, tmp_path, output):
    endpoint.answer = lambda request: 400 if shout(request) == "SAY 1" else shout(request)
    done, _ = run([endpoint.table("a")], output=output)
    assert "'a' failed on q1 (say 1): HTTP 400" in done.err
    assert json.loads(done.out)["systems"]["a"]["missing"] == ["q1"]
    endpoint.answer = shout
    assert run([endpoint.table("a")], output=output)[1] == [("a", "say 1")]
    assert run([endpoint.table("a", retries=0)], output=output)[1] == []
    write_prompts(tmp_path / "prompts.jsonl", 4)
    _, asked = run([endpoint.table("a"), endpoint.table("b")], output=output)
    assert asked == [("a", "say 3"), *(("b", f"say {n}") for n in range(4))]
    for own in read_replies(output).replies.values():
        assert {name: one.text for name, one in own.items()} == {
            f"q{n}": f"SAY {n}" for n in range(4)
        }
    assert not list(tmp_path.glob("*.unfinished*"))


def test_replies_under_other_settings_are_neither_used_nor_lost(run, endpoint, tmp_path):
    a, b = endpoint.table("a"), endpoint.table("b")
    hot = b | {"options": {"temperature": 2}}
    run([a, b])
    before = (tmp_path / "out.jsonl").read_bytes()
    for tables, flags, cause in [
        ([a, hot], [], "under other settings"),
        ([a], [], "not one of its systems"),
        ([a, b], ["--limit", 2], "other items"),
    ]:
        done, asked = run(tables, *flags)
        assert_refused(done, "would drop", cause)
        assert (asked, (tmp_path / "out.jsonl").read_bytes()) == ([], before)
    assert [model for model, _ in run([a, hot], "--overwrite", "--resume")[1]] == ["b"] * 3
    assert len(run([a, hot], "--overwrite")[1]) == 6


def test_a_killed_run_goes_on_and_imports_no_jax(run, endpoint, tmp_path):
    table = endpoint.table("a", concurrency=1)
    write_systems(tmp_path / "systems.toml", table)
    flags = ["--data", "prompts.jsonl", "--systems", "systems.toml", "--output", "out.jsonl"]
    program = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); sys.modules['jax'] = None; "
        "from jaxdial.cli import main; main()"
    )

    def kill_at_the_third(request):
        if len(endpoint.requests) == 3:
            process.kill()
        return shout(request)

    endpoint.answer = kill_at_the_third
    process = subprocess.Popen([sys.executable, "-c", program, "compare", *flags])
    assert process.wait(120) == -9
    endpoint.answer = shout
    journal = (tmp_path / "out.jsonl.unfinished").read_bytes()
    assert run([table])[1] == [("a", "say 2")]
    assert [row["reply"] for row in json_lines(tmp_path / "out.jsonl")] == [
        "SAY 0",
        "SAY 1",
        "SAY 2",
    ]
    (tmp_path / "other.jsonl.unfinished").write_bytes(journal)
    done, asked = run([table | {"prompt": "Rhyme."}], output="other.jsonl")
    assert len(asked) == 3
    assert "2 replies of an unfinished run, which are for other settings" in done.err


def test_an_endpoint_that_always_fails_is_given_up(run, endpoint, tmp_path, monkeypatch):
    write_prompts(tmp_path / "prompts.jsonl", 20)
    monkeypatch.setenv("MY_KEY", "secret-key-123456")
    endpoint.answer = lambda request: 401 if request.body["model"] == "bad" else "Hi."
    bad = endpoint.table("bad", concurrency=1, api_key_env="MY_KEY")
    done, asked = run([endpoint.table("good"), bad])
    assert_refused(done, "'bad' gave no reply at all: HTTP 401", "kept in out.jsonl")
    assert "secret-key" not in done.err
    assert (len(asked), len(json_lines(tmp_path / "out.jsonl"))) == (20 + 12, 20)


def test_files_answer_beside_endpoints(run, endpoint, tmp_path):
    rows = [{"system": s, "prompt": f"say {n}", "reply": s} for s in "xy" for n in (0, 2, 9)]
    write_json_lines(tmp_path / "old.jsonl", rows)
    write_json_lines(tmp_path / "z.jsonl", [{"prompt": "say 1", "reply": "z"}])
    stored = {"name": "old", "kind": "file", "path": "old.jsonl"}
    assert_refused(run([stored])[0], "has no system 'old', but 'x', 'y'")
    assert_refused(run([stored], "--overwrite", output="old.jsonl")[0], "is the input")
    tables = [stored | {"system": "y"}, endpoint.table("a"), {"name": "me", "kind": "human"}]
    for requests in (3, 0):
        done, asked = run(tables, "z.jsonl")
        missing = {name: own["missing"] for name, own in json.loads(done.out)["systems"].items()}
        assert (missing, len(asked)) == ({"z": ["q0", "q2"], "old": ["q1"], "a": []}, requests)
    assert read_replies("out.jsonl").replies["old"]["q2"].text == "y"


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([], "lists no systems"),
        ([{"name": "a"}, {"name": "A"}], "two systems have the same name"),
        ([{"name": "a", "kind": "file"}], "number 1 file path"),
        ([{"name": "a", "beams": 2}], "has no setting beams"),
        ([{"name": "a", "kind": "human"}], "nothing that can reply"),
    ],
)
def test_a_faulty_list_of_systems_is_explained(run, tables, message):
    assert_refused(run(tables)[0], message)


def test_it_works_inside_a_running_event_loop(endpoint, tmp_path):
    async def as_in_a_notebook():
        return jaxdial.compare(
            data=write_prompts(tmp_path / "p.jsonl", 2), systems=[endpoint.table()]
        )

    assert list(asyncio.run(as_in_a_notebook()).replies["reply"]) == ["SAY 0", "SAY 1"]


def test_a_model_replies_as_in_decode_from_a_studys_settings(cli, tmp_path):
    stored = ROOT / "tests/stored/version-1"
    table = f'[[systems]]\nname = "greedy"\nstrategy = "greedy"\nmodel = {json.dumps(str(stored))}'
    settings = (stored / "study/study.toml").read_text().partition("\n[[systems]]")[0]
    (tmp_path / "study.toml").write_text(f"{settings}\n{table}")
    data, decoded = stored / "dialogues.txt", tmp_path / "decoded.jsonl"
    cli("decode", "--model", stored, "--strategy", "greedy", "--data", data, "--output", decoded)
    result = jaxdial.compare(data=data, systems=tmp_path / "study.toml")
    columns = ["system", "item", "reply", "reference", "signature"]
    assert result.replies[columns].equals(jaxdial.compare(decoded).replies[columns])
