import pytest

from tests.api.helpers import shout, write_prompts, write_systems
from tests.systems.mock_endpoint import MockEndpoint


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def endpoint():
    with MockEndpoint(shout) as endpoint:
        yield endpoint


@pytest.fixture
def run(cli, tmp_path, endpoint):
    """Compare `tables` on prompts.jsonl into out.jsonl. Returns the outcome and what was asked."""
    write_prompts(tmp_path / "prompts.jsonl", 3)

    def run(tables, *flags, output="out.jsonl"):
        endpoint.requests.clear()
        systems = write_systems(tmp_path / "systems.toml", *tables)
        files = ("--data", "prompts.jsonl", "--systems", systems, "--output", output)
        done = cli("compare", *files, "--json", *flags)
        return done, sorted((r.body["model"], r.messages[-1]["content"]) for r in endpoint.requests)

    return run
