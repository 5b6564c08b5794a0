import re
import shutil

from tests.helpers import ROOT
from tests.study.helpers import write_study
from tests.systems.mock_endpoint import completion


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def without_times(output):
    return re.sub(r"\d+\.\d s", "TIME", output)


def test_each_system_is_asked_once_and_its_reply_is_shown_as_written(cli, endpoint, tmp_path):
    endpoint.script += [completion("<think>so</think>**Plan**\n\n1. Ask NASA\x1b", "length"), "ok"]
    systems = [endpoint.table("a"), {"name": "people", "kind": "human"}, endpoint.table("b")]
    before = files(write_study(tmp_path, systems))
    code, out, _ = cli("study", "check", tmp_path, "--message", "Well?")
    assert (code, files(tmp_path)) == (0, before)
    assert without_times(out) == (
        "a (TIME, its thoughts are not shown, cut off at its limit of length)\n"
        "  **Plan**\n\n  1. Ask NASA\\x1b\n\nb (TIME)\n  ok\n\n"
    )
    assert [request.messages[-1]["content"] for request in endpoint.requests] == ["Well?"] * 2


def test_a_failure_has_its_cause_and_stops_no_other_system(cli, endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "made-up-key")
    monkeypatch.delenv("UNSET", raising=False)
    endpoint.script += [401]
    keyed = [endpoint.table(name, api_key_env=name.upper()) for name in ("unset", "key")]
    code, out, err = cli("study", "check", write_study(tmp_path, [*keyed, endpoint.table("fine")]))
    assert (code, err) == (1, "error: No reply from unset, key.\n")
    assert "unset FAILED\n  The system 'unset' needs a key." in out
    assert "key FAILED\n  HTTP 401: failed for Bearer [hidden]" in out
    assert "fine (TIME)\n  Hello." in without_times(out)


def test_a_study_with_ratings_shows_its_own_spelling_and_is_left_as_it_is(cli, endpoint, tmp_path):
    endpoint.script += ["i ' m here"]
    shutil.copy(ROOT / "tests/stored/version-1/mixed-study/study.sqlite", tmp_path)
    before = files(write_study(tmp_path, [endpoint.table("new")]))
    assert "  I'm here\n" in cli("study", "check", tmp_path).out
    assert files(tmp_path).items() >= before.items()  # SQLite may add an empty log


def test_a_model_that_lower_cases_brings_the_common_spelling(cli, endpoint, tiny_model, tmp_path):
    endpoint.script += ["i ' m here"]
    model = {"name": "tiny", "model": str(tiny_model), "strategy": "greedy"}
    code, out, _ = cli("study", "check", write_study(tmp_path, [model, endpoint.table()]))
    assert code == 0
    assert re.fullmatch(r"tiny \(.*\)\n  [A-Z].*\n\nmock \(.*\)\n  I'm here\n\n", out)
