"""A program written against the first release keeps working.

`interface.json` lists that release's public names, flags and routes, and its docs' examples.
"""

import inspect
import json
import shlex
import shutil
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

from jaxdial.cli import application
from jaxdial.study.owner.routes import owner_routes
from jaxdial.study.web import annotator_routes
from tests.helpers import ROOT

RELEASED = json.loads((ROOT / "tests/stored/version-1/interface.json").read_text("utf-8"))
DOCS = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])


@pytest.fixture(scope="module")
def jaxdial_command():
    return typer.main.get_command(application())


def subcommand(command, words):
    while words and hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def test_public_names_are_there():
    for name in RELEASED["names"]:
        owner, _, attribute = name.rpartition(".")
        fields = getattr(resolve_name(owner), "__dataclass_fields__", ()) if ":" in owner else ()
        # A dataclass's field with no default is no attribute of the class.
        if attribute not in fields:
            resolve_name(name)


@pytest.mark.parametrize("name", [name for name, taken in RELEASED["names"].items() if taken])
def test_calls_mean_what_they_meant(name):
    signature, released = inspect.signature(resolve_name(name)), RELEASED["names"][name]
    today = [parameter for parameter in signature.parameters.values() if parameter.name != "self"]
    signature = signature.replace(parameters=today)
    positional = [old["name"] for old in released if old["kind"] == "POSITIONAL_OR_KEYWORD"]
    by_position = signature.bind_partial(*positional).arguments
    assert by_position == {name: name for name in positional}
    signature.bind_partial(**{old["name"]: None for old in released})
    signature.bind(**{old["name"]: None for old in released if old["required"]})
    for old in released:
        if "default" in old:
            assert signature.parameters[old["name"]].default == old["default"], old["name"]


@pytest.mark.parametrize("words", RELEASED["flags"])
def test_flags_take_what_they_took(jaxdial_command, words):
    command, _ = subcommand(jaxdial_command, words.split())
    today = {flag: one for one in command.params for flag in one.opts + one.secondary_opts}
    for flag, old in RELEASED["flags"][words].items():
        assert (0 if today[flag].is_flag else today[flag].nargs) == old["values"], flag
        assert today[flag].multiple or not old["repeatable"], flag


def test_routes_are_there():
    routes = [*annotator_routes.router.routes, *owner_routes(Path(), None, "token").routes]
    today = {f"{method} {route.path}" for route in routes for method in route.methods}
    assert set(RELEASED["routes"]) <= today


def test_the_released_commands_are_understood(jaxdial_command):
    for line in RELEASED["commands"]:
        command, arguments = subcommand(jaxdial_command, shlex.split(line))
        with command.make_context("jaxdial", arguments) as context:
            assert context.args == [], line


# `test_docs.py` runs those that the docs still show.
@pytest.mark.parametrize(
    "example",
    [example for example in RELEASED["python"] if f"```python\n{example['code']}```" not in DOCS],
    ids=lambda example: example["page"],
)
def test_the_released_python_examples_run(example, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec(example["code"], {"__name__": __name__})
    assert capsys.readouterr().out.strip()
