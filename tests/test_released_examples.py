"""The programs in the released docs run, and give the values that they gave.

Where one needs a step, or its figures were corrected, `CHANGELOG.md` must say so.
"""

import re
import shlex

import pandas as pd
import pytest
import typer

from jaxdial.cli import application
from tests.helpers import ROOT
from tests.test_docs import (
    CODE,
    DECIMAL,
    MONTE_CARLO_ERROR,
    ON_THE_HUB,
    PYTHON_EXAMPLE,
    _in_a_scratch_clone,  # noqa: F401
    assert_shows,
)

RELEASED = "".join(
    path.read_text("utf-8") for path in sorted(ROOT.glob("tests/stored/*/examples.md"))
)
CHANGELOG = (ROOT / "CHANGELOG.md").read_text("utf-8")

# What a released program has, what it must have now, and the changelog's words for that step.
STEPS = [
    ('simulated_ratings.csv")', 'simulated_ratings.csv", method="paper")', 'method="paper"'),
    ('calibrate("ratings.csv")', 'calibrate("ratings.csv", method="paper")', 'method="paper"'),
    ("simulated_ratings.csv\n", "simulated_ratings.csv --method paper\n", "--method paper"),
    ("--max-steps 50", "--max-steps 50 --tokenizer words", "--tokenizer words"),
]
# Part of a program, what was corrected in its output, and the changelog's words for that.
CORRECTED = [
    ("jaxdial compare", r"\[[^]]*\]", "are a little wider"),
    ("jaxdial plan", r"(?s).+", "It plans for one method"),
]
ROUNDING = 1e-3


def upgraded(program):
    for old, new, _ in STEPS:
        program = program.replace(old, new)
    return program


def examples(pattern):
    """Each once. Those that sample from a posterior are slow."""
    found = dict.fromkeys(re.findall(pattern, upgraded(RELEASED)))
    return [
        pytest.param(one, id=f"{number}", marks=pytest.mark.slow if samples(str(one)) else ())
        for number, one in enumerate(found)
        if ON_THE_HUB not in str(one)
    ]


def blocks(language):
    return re.compile(rf"```{language}\n({CODE})```", re.DOTALL)


def samples(program):
    return bool(re.search(r"jaxdial[ .](calibrate|plan)", program))


def assert_gives_its_values(program, shown, output):
    """A sampled table may be laid out anew and gain columns, so it need only hold its figures."""
    for part, corrected, _ in CORRECTED:
        if part in program:
            shown, output = re.sub(corrected, "", shown), re.sub(corrected, "", output)
    if samples(program) and DECIMAL.search(shown):
        printed = map(float, DECIMAL.findall(output))
        for figure in map(float, DECIMAL.findall(shown)):
            assert any(abs(figure - one) <= MONTE_CARLO_ERROR for one in printed), (figure, output)
    else:
        assert_shows(shown, output, ROUNDING)


def test_the_changelog_has_every_step_and_correction():
    for old, _, words in [*STEPS, *CORRECTED]:
        assert old in RELEASED
        assert words in CHANGELOG


@pytest.mark.parametrize("example", examples(PYTHON_EXAMPLE))
def test_python_examples(example, capsys):
    code, shown = example
    with pd.option_context("display.max_columns", None, "display.width", 1000):
        exec(code, {"__name__": __name__})
    assert_gives_its_values(code, shown, capsys.readouterr().out)


@pytest.mark.slow  # today's manual shows nearly the same commands, which every run has
@pytest.mark.parametrize("block", examples(blocks("console")))
def test_commands(block, cli):
    for command in re.split(r"^\$ (?=jaxdial )", block, flags=re.MULTILINE)[1:]:
        line, _, shown = command.partition("\n")
        done = cli(*shlex.split(line)[1:])
        assert done.code == 0, done.err
        assert_gives_its_values(line, shown, done.out)


def test_commands_on_the_readers_own_files_are_understood():
    top = typer.main.get_command(application())
    for line in "".join(blocks("sh").findall(upgraded(RELEASED))).splitlines():
        command, words = top, shlex.split(line, comments=True)[1:]
        while hasattr(command, "commands"):
            command, words = command.commands[words[0]], words[1:]
        with command.make_context("jaxdial", words) as context:
            assert context.args == [], line
