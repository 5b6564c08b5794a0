"""What all commands share."""

import signal

import pytest
import typer

from jaxdial import JaxdialError
from jaxdial.cli import application
from jaxdial.study.store import exports
from jaxdial.support.files import atomic_write
from tests.helpers import assert_refused


def commands(command):
    if not hasattr(command, "commands"):
        return [command]
    return [one for part in command.commands.values() for one in commands(part)]


@pytest.mark.parametrize(
    "command", commands(typer.main.get_command(application())), ids=lambda command: command.name
)
def test_no_flag_drops_a_value(command, monkeypatch):
    # Only the repetition is under test, so any value will do.
    monkeypatch.setattr(typer.core.TyperCommand, "parse_args", lambda *arguments: [])
    for option in command.params:
        if option.param_type_name != "option" or option.is_flag:
            continue
        first, second = ([option.opts[0], *[value] * option.nargs] for value in "12")
        command.make_context("jaxdial", first + first)
        if option.multiple:
            command.make_context("jaxdial", first + second)
        else:
            with pytest.raises(JaxdialError, match=f"{option.opts[0]} is given more than once"):
                command.make_context("jaxdial", first + second)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["decode", "hi", "--beam-size=2", "--beam-size", 3], "--beam-size is given more"),
        (["study", "export", "x", "--out", "a", "--out", "b"], "'a', 'b'"),
        (["calibrate", "x.csv", "--scale", 1, 5, "--scale", 0, 5], "'1 5', '0 5'"),
        # Neither a flag's value nor a message is a flag.
        (["decode", "--model", "--model", "--", "--model", "x"], "--model: is not a model folder"),
    ],
)
def test_a_second_value_is_a_users_mistake(cli, arguments, message):
    assert_refused(cli(*arguments), message)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_stopped_command_cleans_up(cli, tmp_path, monkeypatch, sent, status):
    def export(folder, out, overwrite):
        with atomic_write(folder / "scores.csv"):
            # Without a handler, the signal would end the tests themselves.
            assert callable(signal.getsignal(sent))
            signal.raise_signal(sent)

    monkeypatch.setattr(exports, "export", export)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert cli("study", "export", tmp_path) == (status, "", "")
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert list(tmp_path.iterdir()) == []
