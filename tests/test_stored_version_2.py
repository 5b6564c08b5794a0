"""What release 8d91b5d wrote still opens. The files in `stored/` are never written again.

All ratings and verdicts in them are simulated. The checkpoints name their data by relative paths.
"""

import json
import re
import shutil
from pathlib import Path

import httpx2
import pandas as pd
import pytest

import jaxdial
from tests.helpers import ROOT, json_lines
from tests.judging.helpers import by_number
from tests.study.conftest import serve  # noqa: F401
from tests.systems.mock_endpoint import MockEndpoint

STORED = ROOT / "tests/stored/version-2"
STUDIES = ["chat-study", "rate-study", "compare-study"]
DECODE = ["decode", "--model", "lstm", "--data", "dialogues.txt", "--limit", 6, "--batch-size", 1]
DECODE += ["--strategy", "beam", "--n-best", 3, "--max-length", 8]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.fixture
def endpoint(monkeypatch):
    """A mock that gets the requests for the address that the stored files have pinned."""

    def answer(request):
        return by_number(request) if request.body["model"] == "m" else "New."

    with MockEndpoint(answer) as mock:
        send = httpx2.AsyncHTTPTransport.handle_async_request

        async def redirected(transport, request):
            request.url = request.url.copy_with(port=mock.server_port)
            return await send(transport, request)

        monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", redirected)
        yield mock


def figures(name):
    return json.loads((STORED / f"{name}.figures.json").read_text())


def said(path):
    replies = jaxdial.compare(path).replies
    return sorted(zip(replies["system"], replies["item"], replies["reply"], strict=True))


@pytest.mark.parametrize("name", ["lstm", "tuned", "lora"])
def test_a_model_scores_and_resumes_as_it_did(name):
    then = figures("models")[name]
    log_prob = jaxdial.load(name).log_prob("yes, one.", ["a cat?"])
    assert log_prob == pytest.approx(then["log_prob"], abs=1e-3)
    jaxdial.train(out=name, resume=True, max_steps=then["resumed"]["step"])
    last = json_lines(Path(name, "metrics.jsonl"))[-1]
    assert last["step"] == then["resumed"]["step"]
    assert last["valid_loss"] == pytest.approx(then["resumed"]["valid_loss"], rel=0.01)


def test_the_adapter_alone_is_the_tuned_model():
    log_prob = jaxdial.load("lora/adapter").log_prob("yes, one.", ["a cat?"])
    assert log_prob == pytest.approx(figures("models")["lora"]["log_prob"], abs=1e-3)


def assert_the_stored_figures(outcome):
    assert outcome.code == 0, outcome.err
    (now,) = json.loads(outcome.out)["strategies"].values()
    then = figures("candidates")["strategies"]["beam"]
    for name in ("log_prob_mean", "distinct_pre", "distinct_post", "f1", "mean_length"):
        assert now[name] == pytest.approx(then[name], abs=1e-4), name


def test_candidates_give_the_figures_that_they_gave(cli):
    assert_the_stored_figures(cli("select", "candidates.jsonl", "--json"))


def test_an_interrupted_decode_goes_on(cli):
    done = cli(*DECODE, "--output", "interrupted-decode.jsonl", "--resume", "--json")
    assert_the_stored_figures(done)
    assert re.search(r"resuming with 4 replies", done.err)
    assert said("interrupted-decode.jsonl") == said("candidates.jsonl")


@pytest.mark.parametrize("name", ["replies.jsonl", "replies.csv"])
def test_replies_give_their_figures_and_are_not_asked_for_again(cli, endpoint, name):
    before = said(name)
    flags = ["--data", "prompts.jsonl", "--systems", "systems.toml", "--output", name, "--json"]
    done = cli("compare", *flags)
    assert done.code == 0, done.err
    assert endpoint.requests == []
    assert said(name) == before
    for system, then in figures("replies")["systems"].items():
        now = json.loads(done.out)["systems"][system]
        for figure in ("items", "truncated", "mean_characters", "distinct_2", "chrf"):
            assert now[figure] == pytest.approx(then[figure]), figure


def test_an_interrupted_comparison_asks_only_for_the_rest(cli, endpoint):
    output = "interrupted-compare.jsonl"
    done = cli("compare", "--data", "prompts.jsonl", "--systems", "remote.toml", "--output", output)
    assert done.code == 0, done.err
    assert len(endpoint.requests) == 2
    assert [reply.startswith("You said") for *_, reply in said(output)].count(True) == 4


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_exports_what_it_did(cli, study):
    """An export may gain fields, and loses none."""
    assert cli("study", "export", study, "--out", "now").code == 0
    for then in Path(study, "export").iterdir():
        now = Path("now", then.name)
        if then.suffix == ".csv":
            old = pd.read_csv(then)
            pd.testing.assert_frame_equal(pd.read_csv(now)[old.columns], old)
            continue
        for old, new in zip(json_lines(then), json_lines(now), strict=True):
            del old["format_version"]
            assert {key: new[key] for key in old} == old


@pytest.mark.parametrize("study", STUDIES)
def test_no_verdict_is_asked_for_again(cli, endpoint, study):
    verdicts = Path(study, "verdicts/mock.jsonl")
    before = verdicts.read_bytes()
    done = cli("judge", study)
    assert done.code == 0, done.err
    assert endpoint.requests == []
    assert verdicts.read_bytes() == before


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_is_served_again_with_what_it_pinned(serve, study):  # noqa: F811
    assert httpx2.get(f"{serve(Path(study)).url}api/study").json()["consent"]
