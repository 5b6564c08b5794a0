"""The examples in the README and the docs do what they show."""

import re
import shlex
import shutil

import pytest

from jaxdial.corpus import read_dialogues
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DECIMAL = re.compile(r"-?\d+\.\d+")


def blocks(language):
    found = [
        pytest.param(block, id=page.name)
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ]
    assert found
    return found


@pytest.fixture(autouse=True)
def _in_a_scratch_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def words_and_figures(line):
    return DECIMAL.sub("#", line).split(), [float(figure) for figure in DECIMAL.findall(line)]


@pytest.mark.parametrize("block", blocks("console"))
def test_commands_print_what_is_shown(block, cli):
    for line in block.splitlines():
        if line.startswith("$ jaxdial "):
            done = cli(*shlex.split(line)[2:])
            assert done.code == 0, done.err
            printed = [words_and_figures(line) for line in done.out.splitlines()]
        elif line not in ("", "..."):
            words, figures = words_and_figures(line)
            assert (words, pytest.approx(figures, abs=0.025)) in printed


@pytest.mark.parametrize("block", blocks("python"))
def test_python_examples_run(block, capsys):
    exec(block, {"__name__": __name__})
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("block", blocks("json"))
def test_sample_dialogues_can_be_read(block, tmp_path):
    (tmp_path / "sample.json").write_text(block)
    (dialogue,) = read_dialogues(tmp_path / "sample.json")
    assert dialogue.turns == ("hi!", "hello.")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
